"""`smore pretrain`: from a folder of isotropic scans to a weights file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from pydantic import ConfigDict, ValidationError, field_validator
from tqdm import tqdm

from smore_bids import weights
from smore_bids._support.files import require_free, sha256, write_bytes
from smore_bids._support.record import Record
from smore_bids.errors import BadDataError, UsageError, about
from smore_bids.image import nifti
from smore_bids.image.intensity import IntensityScale, fill_missing
from smore_bids.networks.device import choose_device, device_name, reproducible
from smore_bids.networks.unet import Architecture
from smore_bids.networks.weights_file import (
    Header,
    build_network,
    load_network,
    prefixed,
    read_header,
    serialise,
    under,
)
from smore_bids.scan.collection import isotropic_scans, subjects_of
from smore_bids.settings import Settings
from smore_bids.training.pretraining import Stage, pretrain
from smore_bids.training.recipes import RECIPES
from smore_bids.version import __version__

logger = logging.getLogger(__name__)

POOL_VOXELS = 600_000_000
"""The most voxels on the device at once. A larger collection is streamed in pools of this size."""


def _volumes(paths: Sequence[Path], device: torch.device) -> list[torch.Tensor]:
    volumes = []
    for path in paths:
        with about(path):
            voxels = nifti.read_voxels(nifti.open_image(path))
            fill_missing(voxels)
            voxels = np.ascontiguousarray(IntensityScale.of(voxels).normalise(voxels))
        volumes.append(torch.from_numpy(voxels).to(device))
    return volumes


def _pools(paths: Sequence[Path]) -> list[list[Path]]:
    """The sampler pads each volume of a pool to the largest cross-section."""
    pools: list[list[Path]] = []
    depth = height = width = 0
    for path in paths:
        own = nifti.volume_shape(nifti.open_image(path))
        depth, height, width = depth + own[0], max(height, own[1]), max(width, own[2])
        if not pools or depth * height * width > POOL_VOXELS:
            pools.append([])
            depth, height, width = own
        pools[-1].append(path)
    return pools


def _split(paths: list[Path], seed: int) -> tuple[list[Path], list[Path]]:
    """(training, validation), with a tenth of the subjects in the second."""
    subjects = subjects_of(paths)
    names = sorted(set(subjects))
    held_out = set(np.random.default_rng(seed).permutation(names)[: max(len(names) // 10, 1)])
    validation = [path for path, subject in zip(paths, subjects, strict=True) if subject in held_out]
    return [path for path in paths if path not in validation], validation


class _Length(Record):
    model_config = ConfigDict(alias_generator=None)

    steps: int
    batch_size: int
    learning_rate: float


class _RunPlan(Record):
    """What decides a run. Scans are given by their hashes, as a file name can identify a patient."""

    version: str
    seed: int
    warm_start: bool
    width: int = 32
    recipes: dict[str, _Length]
    training: list[str]
    validation: list[str]

    @field_validator("training", "validation", mode="before")
    @classmethod
    def _hashes(cls, scans: list[str] | dict[str, str]) -> list[str]:
        return list(scans.values()) if isinstance(scans, dict) else scans  # by name, in a stored 0.3.0 run

    def same_work(self, other: "_RunPlan") -> bool:
        facts = [
            (p.seed, p.warm_start, p.width, p.recipes, sorted([*p.training, *p.validation]))
            for p in (self, other)
        ]
        return facts[0] == facts[1]


class _RunHeader(Header):
    plan: _RunPlan
    curves: dict[str, list[dict[str, float]]]
    device: str


def _resumed(path: Path, plan: _RunPlan) -> tuple[_RunPlan, dict[str, Stage]]:
    """The plan to go on with, which keeps an interrupted run's split, and each network's last stage."""
    if not path.exists():
        return plan, {}
    weights.networks_in(path)
    try:
        header = _RunHeader.model_validate_json(read_header(path))
    except ValidationError:
        raise UsageError(f"{path}: is not the state of a pre-training run; move it away") from None
    if not header.plan.same_work(plan):
        raise UsageError(f"{path}: is from a run with other data or settings; delete it to start afresh")
    tensors = safetensors.torch.load_file(path)
    return header.plan.model_copy(update={"version": __version__}), {
        name: Stage(under(f"{name}.weights", tensors), under(f"{name}.optimiser", tensors), curve)
        for name, curve in header.curves.items()
    }


def pretrain_folder(
    folder: Path,
    output: Path,
    settings: Settings,
    *,
    networks: Sequence[str] = tuple(RECIPES),
    warm_start: bool = False,
    width: int = 32,
    overwrite: bool = False,
) -> None:
    """Train `networks` and write them to one file. Run it again to resume after an interruption."""
    require_free([output], [], overwrite)
    if settings.steps == 0:
        raise UsageError("pre-training needs at least one step")
    architecture = Architecture(widths=(width, 2 * width, 3 * width))
    if warm_start and architecture.widths != Architecture().widths:
        raise UsageError("--warm-start goes on from the shipped networks, so it cannot take another --width")
    paths = isotropic_scans(folder)
    if len(set(subjects_of(paths))) < 2:
        raise BadDataError(
            f"{folder}: needs scans of two or more subjects, as one is held out for validation"
        )
    given = {name: value for name in _Length.model_fields if (value := getattr(settings, name))}
    recipes, seed = {name: replace(RECIPES[name], **given) for name in networks}, settings.seed
    digests = {path: sha256(path) for path in paths}
    training, validation = ([digests[path] for path in group] for group in _split(paths, seed))
    lengths = {
        name: _Length(steps=r.steps, batch_size=r.batch_size, learning_rate=r.learning_rate)
        for name, r in recipes.items()
    }
    plan = _RunPlan(
        version=__version__,
        seed=seed,
        warm_start=warm_start,
        width=width,
        recipes=lengths,
        training=training,
        validation=validation,
    )
    resume, target = output.with_name(f"{output.name}.resume"), choose_device(settings.device)
    plan, stages = _resumed(resume, plan)
    architectures = dict.fromkeys(RECIPES["cascade"].networks if "cascade" in recipes else (), architecture)

    def save(path: Path, tensors: dict[str, torch.Tensor]) -> None:
        curves = {name: stage.curve for name, stage in stages.items()}
        header = _RunHeader(architectures=architectures, plan=plan, curves=curves, device=device_name(target))
        write_bytes(path, serialise(tensors, header))

    def starting(name: str) -> torch.nn.Module:
        return load_network(name, weights.locate(name)) if warm_start else build_network(name, architecture)

    by_digest = {digest: path for path, digest in digests.items()}
    pools, (held_out, *_) = (
        _pools([by_digest[digest] for digest in group]) for group in (plan.training, plan.validation)
    )
    loaders, validating = [partial(_volumes, pool, target) for pool in pools], _volumes(held_out, target)
    for name, recipe in recipes.items():
        start = stages.get(name) or Stage()
        with (
            reproducible(target, seed, settings.threads),
            tqdm(desc=name, total=recipe.steps, initial=start.step, disable=None) as bar,
        ):
            for stage in pretrain(
                recipe,
                loaders,
                validating,
                network=recipe.build(starting),
                seed=seed,
                start=start,
                advance=bar.update,
            ):
                stages[name] = stage
                logger.info(
                    "%s step %d: training loss %.5f, validation loss %.5f", name, *stage.curve[-1].values()
                )
                state: dict[str, torch.Tensor] = {}
                for key, saved in stages.items():
                    state |= prefixed(f"{key}.weights", saved.weights) | prefixed(
                        f"{key}.optimiser", saved.optimiser
                    )
                save(resume, state)
    trained: dict[str, torch.Tensor] = {}
    for name, stage in stages.items():
        trained |= stage.weights if len(recipes[name].networks) > 1 else prefixed(name, stage.weights)
    save(output, trained)
    resume.unlink()

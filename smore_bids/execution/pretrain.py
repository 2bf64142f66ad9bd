"""`smore pretrain`: from a folder of isotropic scans to a weights file."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from tqdm import tqdm

from smore_bids import weights
from smore_bids._support.files import require_writable, sha256, write_bytes
from smore_bids.errors import BadDataError, OutputError, UsageError, about
from smore_bids.image import nifti
from smore_bids.image.intensity import IntensityScale, fill_missing
from smore_bids.networks.device import choose_device, device_name, reproducible
from smore_bids.networks.weights_file import load_into, prefixed, serialise, under
from smore_bids.scan.collection import isotropic_scans, subjects_of
from smore_bids.settings import Settings
from smore_bids.training.pretraining import Stage, pretrain
from smore_bids.training.recipes import RECIPES, PretrainingRecipe
from smore_bids.version import __version__

logger = logging.getLogger(__name__)

MAX_TRAINING_VOXELS = 2_000_000_000


def _volume(path: Path, device: torch.device) -> torch.Tensor:
    with about(path):
        voxels = nifti.read_voxels(nifti.open_image(path))
        fill_missing(voxels)
        return torch.from_numpy(np.ascontiguousarray(IntensityScale.of(voxels).normalise(voxels))).to(device)


def _split(paths: list[Path], seed: int) -> tuple[list[Path], list[Path]]:
    """(training, validation), with a tenth of the subjects in the second."""
    subjects = subjects_of(paths)
    names = sorted(set(subjects))
    held_out = set(np.random.default_rng(seed).permutation(names)[: max(len(names) // 10, 1)])
    validation = [path for path, subject in zip(paths, subjects, strict=True) if subject in held_out]
    return [path for path in paths if path not in validation], validation


def _shipped_weights(name: str, recipe: PretrainingRecipe) -> dict[str, torch.Tensor]:
    network = recipe.build()
    for part, module in network.named_children() if name == "cascade" else [(name, network)]:
        load_into(module, part, weights.locate(part))
    return network.state_dict()


def _resumed(path: Path, plan: dict[str, Any]) -> dict[str, Stage]:
    if not path.exists():
        return {}
    weights.networks_in(path)
    with safetensors.safe_open(path, "pt") as file:
        record = json.loads(file.metadata()["smore"])
    if record["Plan"] | {"Version": __version__} != plan:
        raise UsageError(f"{path}: is from a run with other data or settings; delete it to start afresh")
    tensors = safetensors.torch.load_file(path)
    return {
        name: Stage(under(f"{name}.weights", tensors), under(f"{name}.optimiser", tensors), curve)
        for name, curve in record["Curves"].items()
    }


def pretrain_folder(
    folder: Path,
    output: Path,
    settings: Settings,
    *,
    networks: Sequence[str] = tuple(RECIPES),
    warm_start: bool = False,
    overwrite: bool = False,
) -> None:
    """Train `networks` and write them to one file. Run it again to resume after an interruption."""
    if output.exists() and not overwrite:
        raise OutputError(f"{output}: exists; pass --overwrite to replace it")
    if settings.steps == 0:
        raise UsageError("pre-training needs at least one step")
    paths = isotropic_scans(folder)
    if len(set(subjects_of(paths))) < 2:
        raise BadDataError(
            f"{folder}: needs scans of two or more subjects, as one is held out for validation"
        )
    shapes = np.array([nifti.open_image(path).shape[:3] for path in paths])
    if shapes[:, 0].sum() * shapes[:, 1].max() * shapes[:, 2].max() > MAX_TRAINING_VOXELS:
        raise BadDataError(f"{folder}: holds more than the limit of {MAX_TRAINING_VOXELS:,} voxels")
    require_writable(output.parent)
    given: dict[str, Any] = {
        name: getattr(settings, name) for name in ("steps", "batch_size", "learning_rate")
    }
    recipes = {name: replace(RECIPES[name], **{k: v for k, v in given.items() if v}) for name in networks}
    seed = settings.seed
    training, validation = _split(paths, seed)
    plan = {
        "Version": __version__,
        "Seed": seed,
        "WarmStart": warm_start,
        "Recipes": {name: {key: getattr(recipe, key) for key in given} for name, recipe in recipes.items()},
        "Training": {path.relative_to(folder).as_posix(): sha256(path) for path in training},
        "Validation": {path.relative_to(folder).as_posix(): sha256(path) for path in validation},
    }
    resume, target = output.with_name(f"{output.name}.resume"), choose_device(settings.device)
    stages = _resumed(resume, plan)

    def save(path: Path, tensors: dict[str, torch.Tensor]) -> None:
        curves = {name: stage.curve for name, stage in stages.items()}
        record = {"Plan": plan, "Curves": curves, "Device": device_name(target)}
        write_bytes(path, serialise(tensors, {"smore": json.dumps(record)}))

    volumes = [[_volume(path, target) for path in group] for group in (training, validation)]
    for name, recipe in recipes.items():
        start = stages.get(name) or Stage(_shipped_weights(name, recipe) if warm_start else {})
        with (
            reproducible(target, seed, settings.threads),
            tqdm(desc=name, total=recipe.steps, initial=start.step, disable=None) as bar,
        ):
            for stage in pretrain(recipe, *volumes, seed=seed, start=start, advance=bar.update):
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
        trained |= stage.weights if name == "cascade" else prefixed(name, stage.weights)
    save(output, trained)
    resume.unlink()

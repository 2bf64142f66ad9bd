"""`smore experiments`: every trial, each kept on disk so that a run can be resumed."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from smore_bids._support.files import require_writable, write_bytes, write_json
from smore_bids.errors import BadDataError, OutputError, UsageError, about
from smore_bids.evaluation.experiments.summary import Scored, write_summary
from smore_bids.evaluation.experiments.trials import ANIMAL, SLICES, SYSTEMS, THREE_VIEWS, TRUTH, Trial
from smore_bids.pipeline.origin import origin_of
from smore_bids.scan.collection import isotropic_scans
from smore_bids.scan.source import Source
from smore_bids.settings import Settings
from smore_bids.version import __version__

logger = logging.getLogger(__name__)


def list_trials(scans: Sequence[Path], animals: Sequence[Path], ks: Sequence[float]) -> list[Trial]:
    people = [scan for scan in scans if scan not in animals]
    designs = [(SLICES, people, ks), (ANIMAL, animals, [6.667]), (THREE_VIEWS, people, [6.0])]
    return [
        Trial(experiment, scan, k, system)
        for experiment, subjects, factors in designs
        for k in factors
        for scan in subjects
        for system in [*SYSTEMS, TRUTH]
    ]


def run_experiments(
    folder: Path,
    output: Path,
    settings: Settings,
    *,
    ks: Sequence[float],
    animal: str | None,
    crop: int | None,
) -> None:
    """`animal` is a pattern for the names of the small-animal scans."""
    scans = isotropic_scans(folder)
    if not scans:
        raise BadDataError(f"{folder}: holds no NIfTI scans")
    animals = [scan for scan in scans if animal and scan.match(animal)]
    if animal and not animals:
        raise UsageError(f"{folder}: no scan's name matches {animal!r}")
    require_writable(output)
    # Tables and figures are ours only in a folder where trials have run.
    foreign = (
        []
        if (output / "trials").is_dir()
        else [p for p in output.iterdir() if p.suffix in (".tsv", ".png", ".json")]
    )
    if foreign:
        raise OutputError(
            f"{output}: holds {foreign[0].name}, which is not from these experiments; use a new folder"
        )
    trials, sources, scored = list_trials(scans, animals, ks), {scan: Source(scan) for scan in scans}, []
    for number, trial in enumerate(trials, 1):
        system = replace(settings, preset=SYSTEMS.get(trial.system, "bspline"))
        key = [
            origin_of([sources[trial.scan]], [], system).fingerprint,
            trial.experiment,
            trial.k,
            trial.system,
            crop,
        ]
        saved = output / "trials" / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:20]}.npz"
        row = trial.experiment, trial.scan.relative_to(folder).as_posix(), trial.k, trial.system
        if not saved.exists():
            logger.info("Trial %d of %d: %s, %s, k = %g, %s", number, len(trials), *row)
            with about(trial.scan):
                scores, plane = trial.run(settings, crop)
            write_bytes(saved, partial(np.savez, plane=plane, scores=json.dumps(scores)))
        with np.load(saved) as stored:
            scored.append(Scored(*row, json.loads(stored["scores"].item()), stored["plane"]))
    write_summary(scored, output)
    used = {
        system: replace(settings, preset=preset, n4=False).as_json() for system, preset in SYSTEMS.items()
    }
    write_json(output / "settings.json", {"Version": __version__, "Crop": crop, "Settings": used})
    logger.info("Tables and figures are in %s", output)

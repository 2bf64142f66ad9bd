"""Whether newly trained weights beat the shipped ones, on scans that neither has seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smore_bids._support.files import sha256
from smore_bids._support.tables import Cell, tsv
from smore_bids.errors import UsageError, about
from smore_bids.evaluation.cases import Case, in_voxel_units
from smore_bids.image import nifti
from smore_bids.scan.collection import isotropic_scans
from smore_bids.settings import Settings

MARGIN = 0.05
"""The dB that the new weights must gain on average, and that they may lose at most in any case."""

_ACQUISITIONS = ((3, "gaussian", 0.0), (5, "flat-top", 0.015))


def unseen_scans(folder: Path, training: Path) -> list[Path]:
    seen, scans = {sha256(path) for path in isotropic_scans(training)}, isotropic_scans(folder)
    for path in scans:
        if sha256(path) in seen:
            raise UsageError(f"{path}: is among the training scans, so it cannot score the weights")
    return scans


def compare_weights(weights: Path, scans: Sequence[Path], settings: Settings) -> str:
    """A table of each one's dB over B-spline with the preset fast, and the verdict."""
    rows: list[dict[str, Cell]] = []
    changes = []
    for path in scans:
        for k, profile, noise in _ACQUISITIONS:
            with about(path):
                case = Case.of(in_voxel_units(nifti.open_image(path)), k=k, profile=profile, noise=noise)
                old, new = (
                    case.gain(
                        case.enhanced(
                            Settings(
                                preset="fast", weights=file, device=settings.device, threads=settings.threads
                            )
                        )
                    )
                    for file in (None, weights)
                )
            rows.append({"scan": path.name, "k": k, "shipped_db": round(old, 2), "new_db": round(new, 2)})
            changes.append(new - old)
    better = np.mean(changes) >= MARGIN and min(changes) >= -MARGIN
    verdict = "Ship the new weights" if better else "Keep the shipped weights"
    return f"{tsv(rows)}{verdict}: {np.mean(changes):+.2f} dB on average, {min(changes):+.2f} dB at worst."

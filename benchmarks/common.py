"""What the benchmarks share: their cases and their command line."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from smore_bids import Settings
from smore_bids._support.tables import tsv
from smore_bids.evaluation.cases import Case, in_voxel_units
from smore_bids.image.nifti import open_image
from smore_bids.physics.bloch import bloch_profile

VOLUMES = ("clinical_T2w", "seg3d_T1w", "ms19_FLAIR", "inia19_T1w")

CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "T2w-2": ("clinical_T2w", {"k": 2}),
    "T2w-4": ("clinical_T2w", {"k": 4}),
    "T2w-6": ("clinical_T2w", {"k": 6}),
    "T1w-5": ("seg3d_T1w", {"k": 5, "width": 0.8, "axis": 1}),
    "FLAIR-4": ("ms19_FLAIR", {"k": 4}),
    "macaque": ("inia19_T1w", {"k": 6.667, "axis": 1}),
    "T2w-4-bloch-noisy": ("clinical_T2w", {"k": 4, "profile": "bloch", "noise": 0.02}),
}

PUBLISHED = ["T2w-4", "T1w-5", "FLAIR-4"]
"""The cases for which a full ECLARE run is on record."""

UNTUNED = Settings(preset="fast", steps=0)
"""For sweeps of many cases: the starting weights and one view."""


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder of benchmark volumes; see docs/benchmarks.md")
    return result


def volume(data: Path, name: str) -> nib.Nifti1Image:
    """From `data`, or with a participant in its name from the folder `multicontrast` beside it."""
    folder = data.parent / "multicontrast" if "/" in name else data
    return in_voxel_units(open_image(folder / f"{name}.nii.gz"))


def column(image: nib.Nifti1Image, side: int, axis: int = 2) -> nib.Nifti1Image:
    """side x side voxels beside the centre, through the whole thick axis."""
    box = [slice(start := max(size // 2 - side * 3 // 4, 0), start + side) for size in image.shape]
    box[axis] = slice(None)
    return nib.Nifti1Image(np.asarray(image.dataobj)[tuple(box)], image.affine)


@contextmanager
def told_the_profile(case: Case, settings: Settings) -> Iterator[Settings]:
    """With the flags that give the profile that was simulated."""
    sidecar = case.simulation.sidecar
    shape, thickness = sidecar["Simulation"]["SliceProfile"], sidecar["SliceThickness"]
    if shape != "bloch":
        yield replace(settings, slice_profile=shape, slice_thickness=thickness)
        return
    profile = bloch_profile(thickness)
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        np.savetxt(
            file.name, np.c_[np.linspace(-profile.reach, profile.reach, len(profile.table)), profile.table]
        )
        yield replace(settings, slice_profile_file=Path(file.name))


def with_true_profile(case: Case, settings: Settings) -> np.ndarray:
    with told_the_profile(case, settings) as told:
        return case.enhanced(told)


class Table:
    """Prints TSV row by row, so that a long run shows its progress."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []

    def add(self, **row: Any) -> None:
        self.rows.append(
            {key: round(value, 3) if isinstance(value, float) else value for key, value in row.items()}
        )
        print(*tsv(self.rows[-1:]).splitlines()[len(self.rows) > 1 :], sep="\n", flush=True)

"""What the benchmarks share: their cases, their data and their command line."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from smore_bids import Settings
from smore_bids._support.tables import Cell, tsv
from smore_bids.evaluation.cases import Case, in_voxel_units
from smore_bids.image.geometry import Grid
from smore_bids.image.nifti import open_image, read_voxels
from smore_bids.image.resampling import resample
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
"""For sweeps of many cases: the starting weights and one estimate."""

_TINY = 56


@dataclass(frozen=True)
class Data:
    """The public scans. A `tiny` run takes small crops, the first of each list and two training steps."""

    folder: Path
    tiny: bool
    side: int | None = None

    def path(self, name: str) -> Path:
        """A file by its name without the extension, such as clinical_T2w or upenn00003/T2w."""
        return next(self.folder.glob(f"**/{name}.nii.gz"))

    def image(self, name: str) -> nib.Nifti1Image:
        """With its own geometry."""
        image = open_image(self.path(name))
        side = _TINY if self.tiny else self.side
        box = (slice(max(n - side, 0) // 2, (n + side) // 2) for n in image.shape) if side else ()
        return image.slicer[tuple(box)] if side else image

    def volume(self, name: str) -> nib.Nifti1Image:
        """In voxels of 1 mm, as the scores are defined."""
        return in_voxel_units(self.image(name))

    def voxels(self, name: str) -> np.ndarray:
        return read_voxels(self.image(name))

    def some(self, items: Any) -> list[Any]:
        return list(items)[:1] if self.tiny else list(items)

    def settings(self, **given: Any) -> Settings:
        short = self.tiny and given.get("preset") != "bspline" and given.get("steps") != 0
        return Settings(
            **given | ({"steps": 2, "patch_size": 8, "inference_rotations": [0]} if short else {})
        )


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None) -> None:
        super().__init__(description=description)
        self.add_argument(
            "folder", type=Path, metavar="DATA", help="the public scans; see docs/benchmarks.md"
        )
        self.add_argument("--tiny", action="store_true", help="only show that the script runs")
        self.add_argument("--side", type=int, metavar="N", help="crop each volume to its central N^3 voxels")

    def parse(self) -> tuple[argparse.Namespace, Data, "Table"]:
        given = self.parse_args()
        return given, Data(given.folder, given.tiny, given.side), Table()


def column(image: nib.Nifti1Image, side: int, axis: int = 2) -> nib.Nifti1Image:
    """side x side voxels beside the centre, through the whole thick axis."""
    box = [slice(start := max(size // 2 - side * 3 // 4, 0), start + side) for size in image.shape]
    box[axis] = slice(None)
    return nib.Nifti1Image(np.asarray(image.dataobj)[tuple(box)], image.affine)


def rigid(grid: Grid, degrees: Any, shift: Any) -> np.ndarray:
    """A motion of the world: a rotation vector about the grid's centre, and then a shift."""
    turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return nib.affines.from_matvec(turn, grid.centre - turn @ grid.centre + shift)


def moved(image: nib.Nifti1Image, motion: np.ndarray) -> nib.Nifti1Image:
    """The same grid, after the object has moved."""
    grid = Grid.of(image)
    voxels = resample(read_voxels(image), Grid(grid.shape, motion @ grid.affine), grid)
    return nib.Nifti1Image(voxels.clip(0), image.affine)


def mean_distance(first: np.ndarray, second: np.ndarray, image: nib.Nifti1Image) -> float:
    """How far apart two motions put the object's voxels, on average."""
    voxels = read_voxels(image)
    points = nib.affines.apply_affine(image.affine, np.argwhere(voxels > voxels.mean())[::50])
    return float(np.linalg.norm(points @ (first - second)[:3, :3].T + (first - second)[:3, 3], axis=1).mean())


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
    """Prints TSV row by row, so that a long run shows its progress. New columns start a new table."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Cell]] = []

    def add(self, **row: Any) -> None:
        same = bool(self.rows) and list(self.rows[-1]) == list(row)
        self.rows.append(
            {key: round(float(v), 3) if isinstance(v, float | np.floating) else v for key, v in row.items()}
        )
        print(*tsv(self.rows[-1:]).splitlines()[same:], sep="\n", flush=True)

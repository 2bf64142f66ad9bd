"""The grid of a `--reference` image, and how much of a scan it holds."""

from pathlib import Path

import nibabel as nib
import numpy as np

from smore_bids.errors import BadDataError, UnsuitableScanError, about
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.space import Space

WHOLE = 0.99
"""A reference that holds a smaller share of the object is flagged."""

_POINTS = np.indices((16, 16, 16)).reshape(3, -1).T / 16 + 1 / 32


def read_reference(path: Path) -> tuple[Grid, float]:
    """Its grid, and the millimetres in its unit of length. A fault in it is no reason to skip a scan."""
    with about(path):
        try:
            nifti.require_one_volume(image := nifti.open_image(path))
            return Grid.of(image).require_within_limit(), Space.of(image).unit_mm
        except UnsuitableScanError as error:
            raise BadDataError(f"cannot be the reference: it {error}") from None


def reference_grid(path: Path, scan: Grid, unit_mm: float) -> Grid:
    grid, unit = read_reference(path)
    if unit != unit_mm:
        raise BadDataError(f"{path}: the reference and the scan have different units of length")
    if not _overlap(scan, grid):
        raise BadDataError(f"{path}: the reference does not overlap the scan; register them first")
    return grid


def share_kept(tissue: np.ndarray, scan: Grid, reference: Grid, path: Path) -> float:
    """The share of the object that the reference holds.

    A slab or a box within the scan covers part of it on purpose. One that cuts the object off while it
    hangs out of the scan on the other side is misplaced, and is refused.
    """
    share = _share_within(np.argwhere(tissue[::2, ::2, ::2]) * 2, scan, reference)
    concentric = nib.affines.from_matvec(np.eye(3), scan.centre - reference.centre) @ reference.affine
    if share < 0.9 and (
        not share or _overlap(scan, reference) < 0.75 * _overlap(scan, Grid(reference.shape, concentric))
    ):
        raise BadDataError(
            f"{path}: the reference lies beside the scan, and would cut off {1 - share:.0%} of the object; "
            "register them first"
        )
    return share


def _overlap(scan: Grid, reference: Grid) -> float:
    """The share of the smaller field of view that lies in the other."""
    small, large = sorted([scan, reference], key=lambda grid: np.prod(grid.spacing * grid.shape))
    return _share_within(_POINTS * small.shape - 0.5, small, large)


def _share_within(indices: np.ndarray, source: Grid, target: Grid) -> float:
    at = nib.affines.apply_affine(np.linalg.solve(target.affine, source.affine), indices) + 0.5
    return float(((at >= 0) & (at <= target.shape)).all(1).sum() / max(len(at), 1))

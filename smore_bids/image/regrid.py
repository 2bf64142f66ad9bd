"""Move a volume to another grid in the same world."""

import nibabel as nib
import numpy as np
from scipy import ndimage

from smore_bids.image.geometry import Grid
from smore_bids.slice_profile import FWHM_PER_SIGMA


def _voxel_map(source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    """(matrix, offset) from the target's voxel indices to the source's."""
    return nib.affines.to_matvec(np.linalg.solve(source.affine, target.affine))


def regrid(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Cubic B-spline, after a blur to the target's voxel size along the axes where that is coarser."""
    matrix, offset = _voxel_map(source, target)
    if (
        np.allclose(matrix, matrix.round(), atol=1e-5)
        and np.allclose(offset, offset.round(), atol=1e-3)
        and np.allclose(np.abs(matrix).sum(1), 1, atol=1e-4)
    ):
        return ndimage.affine_transform(
            voxels, matrix.round(), offset.round(), target.shape, order=0, mode="reflect"
        )
    sigmas = np.sqrt(np.maximum(np.square(matrix).sum(1) - 1, 0)) / FWHM_PER_SIGMA
    smooth = ndimage.gaussian_filter(voxels, sigmas, mode="reflect")
    ndimage.spline_filter(smooth, output=smooth, mode="reflect")
    return ndimage.affine_transform(smooth, matrix, offset, target.shape, mode="reflect", prefilter=False)


def regrid_mask(mask: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Nearest neighbour; false beyond the source's field of view."""
    matrix, offset = _voxel_map(source, target)
    return ndimage.affine_transform(mask, matrix, offset, target.shape, order=0, mode="grid-constant")


def stretch(coarse: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """Linear interpolation of a smooth field at the given indices along each axis."""
    for axis, at in enumerate(positions):
        units = np.eye(coarse.shape[axis])
        matrix = np.stack([np.interp(at, np.arange(len(unit)), unit) for unit in units], 1).astype(np.float32)
        coarse = np.moveaxis(np.tensordot(matrix, coarse, (1, axis)), 0, axis)
    return coarse

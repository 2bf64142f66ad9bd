"""Move a volume to another grid in the same world."""

import math
from collections.abc import Sequence
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage

from smore_bids._support.threads import in_threads, slabs
from smore_bids.image.geometry import Grid

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))

_NEGLIGIBLE = 1e-3
"""A distance in voxels that is only the rounding of a header."""


def resample(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Cubic B-spline, after a blur to the target's voxel size along the axes where that is coarser."""
    matrix, offset = _voxel_map(source, target)
    sigmas = np.sqrt(np.maximum(np.square(matrix).sum(1) - 1, 0)) / FWHM_PER_SIGMA
    if not (lines := _lines(matrix, offset, target.shape)):
        coefficients = _spline_coefficients(voxels, sigmas)
        return _oblique(coefficients, matrix, offset, target.shape, mode="reflect", prefilter=False)
    for axis, at in enumerate(lines):
        size, whole = voxels.shape[axis], at.round().astype(int)
        if np.allclose(at, whole, rtol=0, atol=_NEGLIGIBLE) and sigmas[axis] < 0.01:
            voxels = voxels.take(np.minimum(whole % (2 * size), ~whole % (2 * size)), axis)
        else:
            units = (_spline_coefficients(unit, sigmas[axis]) for unit in np.eye(size))
            weights = [ndimage.map_coordinates(unit, [at], mode="reflect", prefilter=False) for unit in units]
            voxels = _along(axis, weights, voxels)
    return voxels.transpose(np.abs(matrix).argmax(0))


def resample_nearest(values: np.ndarray, source: Grid, target: Grid, *, extend: bool = False) -> np.ndarray:
    """Nearest neighbour. Beyond the source's field of view it is 0, or with `extend` the edge's value."""
    matrix, offset = _voxel_map(source, target)
    if not (lines := _lines(matrix, offset, target.shape)):
        mode = "nearest" if extend else "grid-constant"
        return _oblique(values, matrix, offset, target.shape, order=0, mode=mode)
    values = values if extend else np.pad(values, 1)
    for axis, at in enumerate(lines):
        values = values.take(np.floor(at + 0.5).astype(int) + (not extend), axis, mode="clip")
    return values.transpose(np.abs(matrix).argmax(0))


def stretch(coarse: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """Linear interpolation of a smooth field at the given indices along each axis."""
    for axis, at in enumerate(positions):
        units = np.eye(coarse.shape[axis])
        coarse = _along(axis, [np.interp(at, np.arange(len(unit)), unit) for unit in units], coarse)
    return coarse


def _voxel_map(source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    """(matrix, offset) from the target's voxel indices to the source's."""
    return nib.affines.to_matvec(np.linalg.solve(source.affine, target.affine))


def _lines(matrix: np.ndarray, offset: np.ndarray, shape: Sequence[int]) -> list[np.ndarray] | None:
    """The target's positions along each of the source's axes, if the two grids' axes are parallel.

    Each axis can then be resampled alone, which is many times faster.
    """
    runs = np.abs(matrix) * shape > _NEGLIGIBLE
    if (runs.sum(0) != 1).any() or (runs.sum(1) != 1).any():
        return None
    return [offset[i] + matrix[i, j] * np.arange(shape[j]) for i, j in np.argwhere(runs)]


def _spline_coefficients(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter(values, sigmas, mode="reflect")
    return ndimage.spline_filter(smooth, output=smooth, mode="reflect")


def _along(axis: int, weights: Sequence[np.ndarray], voxels: np.ndarray) -> np.ndarray:
    """`weights` holds what each sample along `axis` adds to the new samples."""
    matrix = np.stack(weights, 1).round(9).astype(np.float32)  # denormal tails would slow the product
    return np.moveaxis(np.tensordot(matrix, voxels, (1, axis)), 0, axis)


def _oblique(
    values: np.ndarray, matrix: np.ndarray, offset: np.ndarray, shape: Sequence[int], **options: Any
) -> np.ndarray:
    values, result = np.ascontiguousarray(values), np.empty(shape, values.dtype)

    def fill(slab: slice) -> None:
        start = offset + matrix[:, 0] * slab.start
        ndimage.affine_transform(values, matrix, start, output=result[slab], **options)

    in_threads(fill, slabs(shape[0]))
    return result

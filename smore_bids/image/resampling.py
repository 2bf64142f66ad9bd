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

Matrices = list[np.ndarray | None]
"""For each axis, the matrix from its old samples to its new ones, or None if they are the same."""


def resample(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Cubic B-spline interpolation, after a blur to the target's voxel size where that is coarser."""
    matrix, offset = _voxel_map(source, target)
    if (matrices := spline_matrices(source, target)) is None:
        coefficients = _spline_coefficients(voxels, _antialiasing(matrix))
        return _oblique(coefficients, matrix, offset, target.shape, mode="reflect", prefilter=False)
    return along_axes(voxels, matrices).transpose(axis_order(source, target))


def spline_matrices(source: Grid, target: Grid) -> Matrices | None:
    """What `resample` does along each of the source's axes, if the two grids' axes are parallel."""
    matrix, offset = _voxel_map(source, target)
    if not (lines := _lines(matrix, offset, target.shape)):
        return None
    matrices: Matrices = []
    for at, size, sigma in zip(lines, source.shape, _antialiasing(matrix), strict=True):
        whole = at.round().astype(int)
        if not (np.allclose(at, whole, rtol=0, atol=_NEGLIGIBLE) and sigma < 0.01):
            units = (_spline_coefficients(unit, sigma) for unit in np.eye(size))
            matrices.append(
                np.stack(
                    [ndimage.map_coordinates(u, [at], mode="reflect", prefilter=False) for u in units], 1
                )
            )
        elif np.array_equal(whole, np.arange(size)):
            matrices.append(None)
        else:
            matrices.append(np.eye(size)[np.minimum(whole % (2 * size), ~whole % (2 * size))])
    return matrices


def axis_order(source: Grid, target: Grid) -> tuple[int, ...]:
    """For each axis of the target, the source's axis that runs along it."""
    return tuple(np.abs(_voxel_map(source, target)[0]).argmax(0).tolist())


def along_axes(voxels: np.ndarray, matrices: Sequence[np.ndarray | None]) -> np.ndarray:
    """A new array, with each axis multiplied by its matrix. The axes that grow most go last."""
    given = {axis: matrix for axis, matrix in enumerate(matrices) if matrix is not None}
    for axis in sorted(given, key=lambda axis: given[axis].shape[0] / given[axis].shape[1]):
        weights = given[axis].round(9).astype(np.float32)  # denormal tails would slow the product
        voxels = np.moveaxis(np.tensordot(weights, voxels, (1, axis)), 0, axis)
    return voxels if given else voxels.copy(order="K")


def cosine_matrix(size: int, count: int) -> np.ndarray:
    """(count, size): from `size` samples to `count` over the same extent, through their cosine series."""
    orders = np.arange(min(size, count))
    source, target = (np.cos(np.pi / n * (np.arange(n)[:, None] + 0.5) * orders) for n in (size, count))
    return (target * np.where(orders == 0, 1, 2) @ source.T / size).astype(np.float32)


def resized(voxels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The same field of view in another number of voxels, with no frequency lost that both can hold."""
    sizes = zip(voxels.shape, shape, strict=True)
    return along_axes(voxels, [None if old == new else cosine_matrix(old, new) for old, new in sizes])


def resample_nearest(values: np.ndarray, source: Grid, target: Grid, *, extend: bool = False) -> np.ndarray:
    """Nearest neighbour. Beyond the source's field of view it is 0, or with `extend` the edge's value."""
    matrix, offset = _voxel_map(source, target)
    if not (lines := _lines(matrix, offset, target.shape)):
        mode = "nearest" if extend else "grid-constant"
        return _oblique(values, matrix, offset, target.shape, order=0, mode=mode)
    values = values if extend else np.pad(values, 1)
    for axis in sorted(range(3), key=lambda axis: len(lines[axis]) / values.shape[axis]):
        indices = np.floor(lines[axis] + 0.5).astype(int) + (not extend)
        values = np.moveaxis(np.moveaxis(values, axis, 0).take(indices, 0, mode="clip"), 0, axis)
    return values.transpose(axis_order(source, target))


def resample_linear(values: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Linear interpolation of a smooth field, with the edge's value beyond it."""
    matrix, offset = _voxel_map(source, target)
    if not (lines := _lines(matrix, offset, target.shape)):
        return _oblique(values, matrix, offset, target.shape, order=1, mode="nearest")
    return stretch(values, lines).transpose(axis_order(source, target))


def stretch(coarse: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """Linear interpolation at the given indices along each axis."""
    sizes = zip(positions, coarse.shape, strict=True)
    return along_axes(
        coarse, [(1 - np.abs(np.arange(n) - at.clip(0, n - 1)[:, None])).clip(0) for at, n in sizes]
    )


def _voxel_map(source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    """(matrix, offset) from the target's voxel indices to the source's."""
    return nib.affines.to_matvec(np.linalg.solve(source.affine, target.affine))


def _antialiasing(matrix: np.ndarray) -> np.ndarray:
    """The sigma, in voxels along each of the source's axes, that widens them to the target's."""
    return np.sqrt(np.maximum(np.square(matrix).sum(1) - 1, 0)) / FWHM_PER_SIGMA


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


def _oblique(
    values: np.ndarray, matrix: np.ndarray, offset: np.ndarray, shape: Sequence[int], **options: Any
) -> np.ndarray:
    values, result = np.ascontiguousarray(values), np.empty(shape, values.dtype)

    def fill(slab: slice) -> None:
        start = offset + matrix[:, 0] * slab.start
        ndimage.affine_transform(values, matrix, start, output=result[slab], **options)

    in_threads(fill, slabs(shape[0]))
    return result

"""A ball deep inside the scanned object. Pictures show nothing outside it, which keeps a face out of them.

The largest ball that fits in a head lies in the cranium. It is found from the voxels alone, so
neither a wrong orientation in the header nor the size of the head can mislead it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from smore_bids.image.geometry import SliceGeometry
from smore_bids.image.intensity import IntensityScale

_CELLS = 56
_SHARE_OF_DEPTH = 0.85
_SHARE_OF_VIEW = 0.3  # where noise as bright as tissue hides the outline, only this bounds the ball


@dataclass(frozen=True, eq=False)
class Ball:
    """`centre` is in the scan's voxel indices, and `radius` in the units of its affine."""

    centre: np.ndarray
    radius: float


def inner_ball(voxels: np.ndarray, geometry: SliceGeometry) -> Ball:
    extent = geometry.grid.spacing * geometry.grid.shape
    view = np.delete(extent, geometry.axis).max()
    strides = np.maximum(np.rint(view / _CELLS / geometry.grid.spacing), 1).astype(int)
    coarse = voxels
    for axis, stride in enumerate(strides):
        coarse = ndimage.uniform_filter1d(coarse, stride, axis)
        coarse = coarse.take(range(min(stride, voxels.shape[axis]) // 2, voxels.shape[axis], stride), axis)
    cell = strides * geometry.grid.spacing
    depth = geometry.from_stack(
        _depth(
            geometry.to_stack(IntensityScale.of(coarse).normalise(coarse)),
            [cell[geometry.axis], *np.delete(cell, geometry.axis)],
        )
    )
    # In a slab many points are about as deep, and what the scan was aimed at lies near its middle.
    offsets = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in depth.shape), indexing="ij")
    appeal = depth * np.exp(-0.5 * np.square(offsets).sum(0))
    chosen = np.array(np.unravel_index(appeal.argmax(), depth.shape))
    radius = min(_SHARE_OF_DEPTH * depth[tuple(chosen)], _SHARE_OF_VIEW * view)
    return Ball(chosen * strides + np.minimum(strides, voxels.shape) // 2, float(radius))


def _depth(stack: np.ndarray, cell: list[float]) -> np.ndarray:
    """Distance to the air around the object. Beyond the end slices lies more of the object, not air."""
    in_plane = ndimage.generate_binary_structure(2, 1)[None]
    tissue = np.pad(stack > np.clip(stack.mean(), 0.1, 0.25), [(0, 0), (2, 2), (2, 2)])
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(tissue, in_plane), in_plane)
    return ndimage.distance_transform_edt(solid, cell)[:, 2:-2, 2:-2]

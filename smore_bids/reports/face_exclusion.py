"""The part of a scan that a report may show: in a head, the whole brain and no face.

It is found from the voxels alone, so neither a wrong orientation in the header nor the size of the head
can mislead it. Every length is a share of the depth of the object's deepest point.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import IntensityScale
from smore_bids.image.resampling import resample, resample_linear

_CELLS = 64
_BALL, _BRIDGES, _SULCI, _ROUNDNESS, _SKIN = 0.8, 0.12, 0.2, 0.45, 0.06
_SHARE_OF_VIEW = 0.36  # where noise as bright as tissue hides the outline, only this bounds the depth
_REACH = 1.8


@dataclass(frozen=True, eq=False)
class Region:
    """`inside` lies on a coarse `grid`, with the thick axis first."""

    inside: np.ndarray
    grid: Grid

    def on(self, grid: Grid) -> np.ndarray:
        return resample_linear(self.inside.astype(np.float32), self.grid, grid) > 0.5


def showable_region(stack: np.ndarray, grid: Grid) -> Region:
    """Tissue that is like the middle of the object and joined to it, kept well under the skin.

    The largest ball that fits in a head lies in the cranium. The brain grows from it as far as the
    skull. Should that leak, the region still holds only what a large ball under the skin can reach,
    which rules out the nose, the lips and the ears.
    """
    view = (grid.spacing * grid.shape)[1:].max()
    cells = grid.with_spacing(np.maximum(grid.spacing, view / _CELLS))
    coarse, size = resample(stack, grid, cells), cells.spacing
    coarse = IntensityScale.of(coarse).normalise(coarse)

    def distance(outside: np.ndarray) -> np.ndarray:
        """From each cell to the nearest one that is not `outside`."""
        return (
            np.full(outside.shape, np.inf) if outside.all() else ndimage.distance_transform_edt(outside, size)
        )

    depth = _depth(coarse, size)
    # In a slab many points are about as deep, and what the scan was aimed at lies near its middle.
    offsets = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in depth.shape), indexing="ij")
    middle = np.unravel_index((depth * np.exp(-0.5 * np.square(offsets).sum(0))).argmax(), depth.shape)
    unit = min(depth[middle], _SHARE_OF_VIEW * view)
    away = np.linalg.norm((np.moveaxis(np.indices(depth.shape), 0, -1) - middle) * size, axis=-1)
    ball = away <= _BALL * unit
    low, typical, high = np.percentile(coarse[away <= 0.6 * unit], [10, 50, 99])
    alike = (coarse > min(0.52 * typical, low)) & (coarse < high + 0.15 * typical)
    cores, _ = ndimage.label(distance(alike | (away <= 0.6 * unit)) > _BRIDGES * unit)
    grown = distance(cores != cores[middle]) <= (1.55 * _BRIDGES + _SULCI) * unit
    brain = ndimage.binary_fill_holes(distance(grown) > _SULCI * unit)
    round_part = distance(depth < _ROUNDNESS * unit) <= (_ROUNDNESS - _SKIN) * unit
    return Region(
        ball | (brain & round_part & (depth > 1.5 * size[1:].max()) & (away <= _REACH * unit)), cells
    )


def _depth(stack: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Distance to the air around the object. Beyond the end slices lies more of the object, not air."""
    cross = ndimage.generate_binary_structure(2, 1)
    tissue = np.pad(stack > np.clip(0.5 * stack.mean(), 0.07, 0.25), [(0, 0), (2, 2), (2, 2)])
    solid = ndimage.binary_closing(tissue, cross[None])
    for axis in range(3):  # a sinus or a dark marrow is enclosed in one plane at least
        solid = ndimage.binary_fill_holes(solid, np.expand_dims(cross, axis))
    return ndimage.distance_transform_edt(solid, cell)[:, 2:-2, 2:-2]

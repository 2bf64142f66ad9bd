"""Resampling a volume at another position: the operator for a rigid pose."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from smore_bids._support.threads import in_threads
from smore_bids.physics.operator import Operator

_BLOCK = 96
_TRILINEAR, _BORDER = 0, 1


@dataclass(frozen=True, eq=False)
class Pose(Operator):
    """(P x)[i] = x(M i), by trilinear interpolation, with the edge's value beyond the volume.

    M is `placement`, a 4x4 map from the samples of `shape` to the voxels of a volume of `source_shape`.
    Both sides have a leading batch axis of 1. The work goes block by block, so that it needs little
    memory and can use every core.
    """

    placement: np.ndarray
    shape: tuple[int, ...]
    source_shape: tuple[int, ...]

    def __call__(self, x: Tensor) -> Tensor:
        y = x.new_empty(1, *self.shape)

        def fill(block: tuple[slice, ...]) -> None:
            box, grid = self._lookup(block, x.device)
            y[:, *block] = F.grid_sample(x[None, :, *box], grid, padding_mode="border", align_corners=False)[
                0
            ]

        in_threads(fill, self._blocks())
        return y

    def adjoint(self, y: Tensor) -> Tensor:
        x, blocks = y.new_zeros(1, *self.source_shape), self._blocks()

        def spread(block: tuple[slice, ...]) -> tuple[tuple[slice, ...], Tensor]:
            box, grid = self._lookup(block, y.device)
            wanted = [True, False]  # the volume's gradient, and not the grid's
            backward = torch.ops.aten.grid_sampler_3d_backward
            return box, backward(
                y[None, :, *block], x[None, :, *box], grid, _TRILINEAR, _BORDER, False, wanted
            )[0][0]

        for start in range(0, len(blocks), 16):  # in a fixed order, so that the sums are reproducible
            for box, part in in_threads(spread, blocks[start : start + 16]):
                x[:, *box] += part
        return x

    def _blocks(self) -> list[tuple[slice, ...]]:
        sides = [
            [slice(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]
            for size in self.shape
        ]
        return list(itertools.product(*sides))

    def _lookup(self, block: tuple[slice, ...], device: torch.device) -> tuple[tuple[slice, ...], Tensor]:
        """The box of the volume that a block reads, and its samples' positions for `grid_sample`."""
        matrix, offset, last = self.placement[:3, :3], self.placement[:3, 3], np.array(self.source_shape) - 1
        corners = (
            np.array(list(itertools.product(*((side.start, side.stop - 1) for side in block)))) @ matrix.T
        )
        low = np.floor(corners.min(0) + offset).clip(0, last).astype(int)
        sizes = np.ceil(corners.max(0) + offset).clip(0, last).astype(int) + 1 - low
        z, y, x = (
            np.arange(side.start, side.stop)[:, None] * step
            for side, step in zip(block, 2 * matrix.T / sizes, strict=True)
        )
        z, y, x = (
            torch.from_numpy(part[:, ::-1].astype(np.float32)).to(device)
            for part in (z + (2 * (offset - low) + 1) / sizes - 1, y, x)
        )
        return tuple(map(slice, low, low + sizes)), ((z[:, None] + y)[:, :, None] + x)[None]

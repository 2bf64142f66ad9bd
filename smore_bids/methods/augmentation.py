"""Turned, flipped and magnified copies of a stack, whose estimates are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from smore_bids.image.resampling import cosine_matrix

_ZOOM = 1.2


@dataclass(frozen=True)
class Augmentation:
    quarter_turns: int
    through_plane: bool
    in_plane: bool
    zoom: float

    @property
    def flips(self) -> list[str]:
        return ["through-plane"] * self.through_plane + ["in-plane"] * self.in_plane

    def apply(self, slices: Tensor) -> Tensor:
        """On (..., z, h, w)."""
        zoomed = _resized(slices, [round(size * self.zoom) for size in slices.shape[-2:]])
        flipped = zoomed.flip([-3] * self.through_plane + [-1] * self.in_plane)
        return flipped.rot90(self.quarter_turns, (-2, -1))

    def undo(self, sub_slices: Tensor) -> Tensor:
        """On (..., sub-slices, z, h, w). Reversing the slices also reversed the order within each."""
        turned = sub_slices.rot90(-self.quarter_turns, (-2, -1))
        flipped = turned.flip([-4, -3] * self.through_plane + [-1] * self.in_plane)
        return _resized(flipped, [round(size / self.zoom) for size in flipped.shape[-2:]])


def _resized(planes: Tensor, shape: list[int]) -> Tensor:
    if list(planes.shape[-2:]) == shape:
        return planes
    rows, columns = (
        torch.from_numpy(cosine_matrix(planes.shape[axis], shape[axis])).to(planes.device)
        for axis in (-2, -1)
    )
    return rows @ planes.float() @ columns.T


def augmentations(rotations: Sequence[float]) -> list[Augmentation]:
    """Every other view reverses the slices, every other four are mirrored and every other eight magnified,
    so that even a few differ much.
    """
    return [
        Augmentation(
            round(degrees / 90),
            through_plane=(i + i // 4 + i // 8) % 2 == 1,
            in_plane=i // 4 % 2 == 1,
            zoom=_ZOOM if i // 8 % 2 else 1.0,
        )
        for i, degrees in enumerate(rotations)
    ]

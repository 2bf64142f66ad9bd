"""Turned and flipped copies of a stack, whose estimates are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class View:
    quarter_turns: int
    through_plane: bool
    in_plane: bool

    @property
    def flips(self) -> list[str]:
        return ["through-plane"] * self.through_plane + ["in-plane"] * self.in_plane

    def apply(self, slices: Tensor) -> Tensor:
        """On (..., z, h, w)."""
        return slices.flip([-3] * self.through_plane + [-1] * self.in_plane).rot90(
            self.quarter_turns, (-2, -1)
        )

    def undo(self, sub_slices: Tensor) -> Tensor:
        """On (..., sub-slices, z, h, w). Reversing the slices also reversed the order within each."""
        turned = sub_slices.rot90(-self.quarter_turns, (-2, -1))
        return turned.flip([-4, -3] * self.through_plane + [-1] * self.in_plane)


def views(rotations: Sequence[float]) -> list[View]:
    """Every other view reverses the slices, and every other four are mirrored, so that few differ much."""
    return [
        View(round(degrees / 90), through_plane=(i + i // 4) % 2 == 1, in_plane=i // 4 % 2 == 1)
        for i, degrees in enumerate(rotations)
    ]

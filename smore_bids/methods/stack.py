"""A scan as the methods see it, and the interface that they share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor, nn

from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.presets import Preset
from smore_bids.training.early_stopping import FIRST_ROUND, Tuning
from smore_bids.training.sampling import in_plane_axes
from smore_bids.training.trainer import Trainer

Advance = Callable[[float], object]
"""Told each further share of a task that is done; the shares add up to 1."""

_MARGIN = 6


@dataclass(frozen=True)
class Stack:
    """Slices (z, h, w) scaled to about 0..1. `pixel` is their pixel size, in units of the fine samples."""

    slices: Tensor
    acquisition: SliceSelection
    pixel: tuple[float, float] = (1.0, 1.0)

    def interpolated(self) -> Tensor:
        return self.acquisition.interpolate(self.slices[None])[0]

    def object_box(self) -> tuple[slice, slice]:
        """The in-plane box around everything brighter than air. Networks spend no time outside it."""
        bright = nn.functional.avg_pool2d(self.slices, 3, 1, 1).amax(0) > 0.07
        found = [bright.any(1 - axis).nonzero() for axis in (0, 1)]
        rows, columns = (
            slice(max(int(at[0]) - _MARGIN, 0), int(at[-1]) + 1 + _MARGIN) if len(at) else slice(None)
            for at in found
        )
        return rows, columns

    def within(self, rows: slice, columns: slice) -> "Stack":
        return Stack(self.slices[:, rows, columns], self.acquisition, self.pixel)

    def halves(self) -> tuple["Stack", "Stack"]:
        """The even slices, and the odd ones that lie between two of them."""
        even, odd = self.acquisition.every(2), self.acquisition.every(2, 1)
        if odd.slices == even.slices:
            odd = replace(odd, slices=odd.slices - 1, shift=odd.shift - odd.k / 2)
        return Stack(self.slices[::2], even, self.pixel), Stack(
            self.slices[1::2][: odd.slices], odd, self.pixel
        )

    def centre(self, height: int, width: int) -> "Stack":
        """At most this many pixels, from the middle of the object."""
        inner = self.within(*self.object_box())
        top, left = (
            max((inner.slices.shape[1] - height) // 2, 0),
            max((inner.slices.shape[2] - width) // 2, 0),
        )
        return inner.within(slice(top, top + height), slice(left, left + width))

    def share_of_tuning(self, recipe: Preset, patch_voxels: float) -> float:
        """The share of the time that fine-tuning takes: a training voxel costs about four predicted ones."""
        tuning = 4 * (FIRST_ROUND if recipe.stops_early else recipe.steps) * recipe.batch_size * patch_voxels
        return tuning / (
            tuning + self.within(*self.object_box()).slices.numel() * len(recipe.inference_rotations)
        )

    def patch_steps(self, recipe: Preset) -> Callable[[], Tensor]:
        """Draws the axes of a batch of training patches, as steps in voxels that are equal in length."""
        device = self.slices.device
        degrees = torch.tensor(recipe.training_rotations, device=device)
        voxel = torch.tensor([1.0, *self.pixel], device=device)
        return lambda: in_plane_axes(degrees, recipe.batch_size) / voxel


class Method(Protocol):
    """One way from a stack to a volume. `networks` are fine-tuned in place, and named by role."""

    networks: dict[str, nn.Module]

    def fine_tune(self, stack: Stack, advance: Advance) -> Tuning: ...

    def predict(self, stack: Stack, advance: Advance) -> Tensor: ...

    def preview(self, stack: Stack) -> Tensor:
        """The quickest estimate that the method can give."""

    def share_of_tuning(self, stack: Stack) -> float:
        """The share of the time that `fine_tune` takes, for the progress bar."""

    def variations(self) -> list[tuple[list[str], float]]:
        """For each inference rotation, the directions that are also reversed, and the in-plane zoom."""


def training_curve(
    network: nn.Module, loss: Callable[[], Tensor], recipe: Preset, advance: Advance
) -> Iterator[float]:
    for steps, mean in Trainer(network, loss, rate=recipe.learning_rate, steps=recipe.steps).run():
        advance(steps / recipe.steps)
        yield mean

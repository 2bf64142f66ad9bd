"""How good a result is, judged with no ground truth."""

from collections.abc import Callable

import torch
from torch import Tensor

from smore_bids.image.intensity import foreground
from smore_bids.methods.stack import Stack
from smore_bids.physics.interpolation import along, bspline

MAX_DOUBLED_K, MIN_SLICES = 17.0, 9
_STRIP = 48


def _decibels(estimate: Tensor, slices: Tensor) -> float:
    """Over the foreground, with the brightest tissue as the peak; at most 100."""
    inside = foreground(slices)
    return (
        -10
        * (((estimate - slices).square() * inside).sum() / inside.sum().clamp(min=1) + 1e-10).log10().item()
    )


def reacquisition_psnr(volume: Tensor, stack: Stack) -> float:
    """How well acquiring the result again gives the slices that it came from."""
    return _decibels(stack.acquisition(volume[None])[0], stack.slices)


def dropped_slice_obstacle(stack: Stack) -> str | None:
    """Why `dropped_slice_gain` does not apply, if it does not."""
    if stack.acquisition.truncated:
        return "a 3-D acquisition has no slices to drop"
    if 2 * stack.acquisition.k.item() > MAX_DOUBLED_K:
        return f"dropping slices would take k above {MAX_DOUBLED_K:g}"
    if stack.acquisition.slices < MIN_SLICES:
        return f"it needs {MIN_SLICES} slices"
    return None


def dropped_slice_gain(predict: Callable[[Stack], Tensor], stack: Stack) -> float:
    """dB by which a method that has not seen the odd slices predicts them better than B-spline does.

    It is the mean over two strips that cross the object at right angles.
    """
    height, width = stack.slices.shape[1:]
    return (_gain(predict, stack.centre(_STRIP, width)) + _gain(predict, stack.centre(height, _STRIP))) / 2


def _gain(predict: Callable[[Stack], Tensor], stack: Stack) -> float:
    kept, acquisition = stack.slices[::2], stack.acquisition
    dropped = stack.slices[1::2][: len(kept) - 1]
    volume = predict(Stack(kept, acquisition.every(2), stack.pixel))
    predicted = acquisition.every(2, 1)(volume[None])[0, : len(dropped)]
    between = torch.arange(len(dropped), device=kept.device) + 0.5
    interpolated = along(bspline(between[None], len(kept)), kept[None])[0]
    return _decibels(predicted, dropped) - _decibels(interpolated, dropped)

"""How good a result is, judged with no ground truth."""

from collections.abc import Callable

import torch
from torch import Tensor

from smore_bids.image.intensity import foreground
from smore_bids.methods.stack import Stack
from smore_bids.physics.interpolation import along, bspline, linear

MIN_SLICES = 7
_STRIP = 48


def decibels(estimate: Tensor, slices: Tensor) -> float:
    """PSNR over the foreground, with the brightest tissue as the peak; at most 100."""
    inside = foreground(slices)
    mean_square = ((estimate - slices).square() * inside).sum() / inside.sum().clamp(min=1)
    return -10 * (mean_square + 1e-10).log10().item()


def reacquisition_psnr(volume: Tensor, stack: Stack) -> float:
    """How well acquiring the result again gives the slices that it came from."""
    return decibels(stack.acquisition(volume[None])[0], stack.slices)


def dropped_slice_obstacle(stack: Stack) -> str | None:
    """Why `dropped_slice_gains` does not apply, if it does not."""
    if stack.acquisition.truncated:
        return "a 3-D acquisition has no slices to drop"
    if stack.acquisition.slices < MIN_SLICES:
        return f"it needs {MIN_SLICES} slices"
    return None


def dropped_slice_gains(predict: Callable[[Stack], Tensor], stack: Stack) -> tuple[float, float]:
    """dB by which the odd slices are predicted from the even ones better than by cubic interpolation, and
    than by the better of cubic and linear. Linear often wins on noisy scans, because it averages.

    Each is the mean over two strips that cross the object at right angles.
    """
    height, width = stack.slices.shape[1:]
    scores = torch.tensor(
        [_scores(predict, strip) for strip in (stack.centre(_STRIP, width), stack.centre(height, _STRIP))]
    )
    own, cubic, straight = scores.mean(0).tolist()
    return own - cubic, own - max(cubic, straight)


def _scores(predict: Callable[[Stack], Tensor], stack: Stack) -> list[float]:
    kept, dropped = stack.halves()
    between = torch.arange(len(dropped.slices), device=stack.slices.device)[None] + 0.5
    interpolated = (along(kind(between, len(kept.slices)), kept.slices[None]) for kind in (bspline, linear))
    return [
        decibels(slices[0], dropped.slices)
        for slices in (dropped.acquisition(predict(kept)[None]), *interpolated)
    ]

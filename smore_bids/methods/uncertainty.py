"""Where the result is a guess: the expected absolute error of each voxel, from the scan's own structure."""

from collections.abc import Iterator

import torch
from torch import Tensor

from smore_bids.methods.stack import Stack
from smore_bids.physics.filters import gaussian

WEIGHTS = (-1.326, 0.559, -0.093, 0.172, 0.106, 0.258, -0.292, 0.149, 0.373)
"""Of `log_features`. `benchmarks/uncertainty.py --fit` finds them on the pre-training volumes."""


def log_features(volume: Tensor, stack: Stack) -> Iterator[Tensor]:
    """What the networks added, how the volume bends along each direction, and the place between slices."""
    selection = stack.acquisition

    def sizes(values: Tensor, *scales: tuple[float, ...]) -> Iterator[Tensor]:
        values.square_()
        return (gaussian(values, sigmas).add_(1e-7).log_().div_(2) for sigmas in scales)

    k = selection.k.item()
    yield volume.new_ones(())
    yield selection.k.log()[0]
    yield torch.cos(2 * torch.pi * selection.positions[0])[:, None, None]
    yield from sizes(volume - stack.interpolated(), (0.8, 0.8, 0.8), (0.5 * k, 1.5, 1.5))
    yield from sizes(torch.gradient(volume, dim=0)[0], (0.6, 0.6, 0.6), (0.4 * k, 1, 1))
    yield from sizes(volume - gaussian(volume, (0, 0.8, 0.8)), (0.3 * k, 1, 1), (k, 5, 5))


@torch.no_grad()
def expected_error(volume: Tensor, stack: Stack) -> Tensor:
    """exp(sum of WEIGHTS x features), on the scale of the slices."""
    total = torch.zeros_like(volume)
    for weight, feature in zip(WEIGHTS, log_features(volume, stack), strict=True):
        total.add_(feature, alpha=weight)
    return total.exp_()

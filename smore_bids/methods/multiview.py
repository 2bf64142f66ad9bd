"""One volume from several differently oriented stacks, in the manner of Woo et al. (2012)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from smore_bids._support.threads import in_threads
from smore_bids.physics.slice_selection import SliceSelection

PRIOR, SMOOTHNESS, EDGE = 0.04, 5e-5, 0.03
_ITERATIONS = 8


@dataclass(frozen=True)
class Observation:
    """What one stack says about a starting volume.

    `placement` (3, 4) takes the stack's fine samples to that volume's voxels, `residual` is the
    acquired slices less those of that volume, and `trust` weighs each of their pixels from 0 to 1.
    """

    acquisition: SliceSelection
    placement: Tensor
    residual: Tensor
    trust: Tensor

    def grid(self, shape: Sequence[int]) -> Tensor:
        """The fine samples' positions in a volume of `shape`, as `grid_sample` takes them."""
        sizes = (self.acquisition.samples, *self.residual.shape[1:])
        *steps, origin = (2 * self.placement.T / torch.tensor(shape)).flip(-1)
        z, y, x = (torch.arange(size)[:, None] * step for size, step in zip(sizes, steps, strict=True))
        return (origin + 1 / torch.tensor(shape).flip(0) - 1 + z[:, None, None] + y[:, None] + x)[None]

    def pull(self, change: Tensor, grid: Tensor, wanted: Tensor) -> Tensor:
        """k A^T trust (A change - wanted): half the gradient of this stack's misfit."""
        with torch.enable_grad():
            change = change.detach().requires_grad_()
            moved = F.grid_sample(change[None, None], grid, padding_mode="border", align_corners=False)
            slices = self.acquisition(moved[0])[0]
        misfit = self.acquisition.k * self.trust * (slices.detach() - wanted)
        return torch.autograd.grad(slices, change, misfit)[0]


def _stiffness(volume: Tensor) -> Tensor:
    """The weights of the quadratic penalty on the gradient that touches the edge-preserving one here."""
    squares = torch.full_like(volume, EDGE**2)
    for axis, size in enumerate(volume.shape):
        squares.narrow(axis, 0, size - 1).add_(volume.diff(dim=axis).square_())
    return squares.rsqrt_().mul_(SMOOTHNESS / EDGE / 2)


def _add_tension(total: Tensor, volume: Tensor, stiffness: Tensor) -> Tensor:
    """total += D^T stiffness D volume, with D the forward differences."""
    for axis, size in enumerate(volume.shape):
        tension = volume.diff(dim=axis).mul_(stiffness.narrow(axis, 0, size - 1))
        total.narrow(axis, 0, size - 1).sub_(tension)
        total.narrow(axis, 1, size - 1).add_(tension)
    return total


@torch.no_grad()
def solve(start: Tensor, observations: Sequence[Observation]) -> Tensor:
    """Minimise sum_s k_s |y_s - A_s x|^2 + PRIOR |x - start|^2 + SMOOTHNESS sum phi(|grad x| / EDGE).

    phi(t) = sqrt(1 + t^2) preserves edges. Taking the edges from `start` makes the problem linear, for
    conjugate gradients. The unknown is the small change x - start, so the blur of resampling it
    linearly does not matter.
    """
    stacks, stiffness = [(seen, seen.grid(start.shape)) for seen in observations], _stiffness(start)

    def pull(change: Tensor, data: float) -> Tensor:
        """On the CPU, `grid_sample` uses one core for a volume, so each stack gets a thread."""
        pulls = in_threads(lambda stack: stack[0].pull(change, stack[1], data * stack[0].residual), stacks)
        return reduce(Tensor.add_, pulls)

    change = torch.zeros_like(start)
    gradient = _add_tension(pull(change, data=1), start, stiffness)
    direction, size = -gradient, gradient.square().sum()
    for _ in range(_ITERATIONS):
        curvature = _add_tension(pull(direction, data=0).add_(direction, alpha=PRIOR), direction, stiffness)
        length = size / ((direction * curvature).sum() + 1e-30)
        change.addcmul_(direction, length)
        size, before = gradient.addcmul_(curvature, length).square().sum(), size
        direction.mul_(size / (before + 1e-30)).sub_(gradient)
    return change.add_(start)

"""One volume from several differently oriented stacks, in the manner of Woo et al. (2012)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from smore_bids.method.acquisition import Acquisition

PRIOR, SMOOTHNESS, EDGE = 0.04, 5e-5, 0.03
_ITERATIONS = 12


@dataclass(frozen=True)
class Observation:
    """What one stack says about a starting volume.

    `placement` (3, 4) takes the stack's fine samples to that volume's voxels, `residual` is the
    acquired slices less those of that volume, and `trust` weighs each of their pixels from 0 to 1.
    """

    acquisition: Acquisition
    placement: Tensor
    residual: Tensor
    trust: Tensor

    def grid(self, shape: Sequence[int]) -> Tensor:
        """The fine samples' positions in a volume of `shape`, as `grid_sample` takes them."""
        sizes = (self.acquisition.samples, *self.residual.shape[1:])
        indices = torch.stack(torch.meshgrid(*(torch.arange(n).float() for n in sizes), indexing="ij"), -1)
        points = indices @ self.placement[:, :3].T + self.placement[:, 3]
        return ((2 * points + 1) / torch.tensor(shape) - 1).flip(-1)[None]


def solve(start: Tensor, observations: Sequence[Observation]) -> Tensor:
    """Minimise sum_s k_s |y_s - A_s x|^2 + PRIOR |x - start|^2 + SMOOTHNESS sum phi(|grad x| / EDGE).

    phi(t) = sqrt(1 + t^2) preserves edges. The unknown is the small change x - start, so the blur of
    resampling it linearly does not matter.
    """
    grids = [observation.grid(start.shape) for observation in observations]
    change = torch.zeros_like(start, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [change], max_iter=_ITERATIONS, history_size=5, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        change.grad = None
        x = start + change
        a, b, c = (x.diff(dim=axis, append=x.narrow(axis, -1, 1)) / EDGE for axis in range(3))
        total = PRIOR * change.square().sum() + SMOOTHNESS * ((1 + a * a + b * b + c * c).sqrt() - 1).sum()
        total.backward()
        total = total.detach()
        for seen, grid in zip(observations, grids, strict=True):  # one stack's graph at a time
            moved = F.grid_sample(change[None, None], grid, padding_mode="border", align_corners=False)[0]
            misfit = (
                seen.acquisition.k[0]
                * (seen.trust * (seen.acquisition(moved)[0] - seen.residual).square()).sum()
            )
            misfit.backward()
            total += misfit.detach()
        return total

    with torch.enable_grad():
        optimiser.step(objective)
    return start + change.detach()

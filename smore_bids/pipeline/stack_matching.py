"""Bring a second stack's enhanced volume to the first one's position and intensities."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.resampling import resample_nearest
from smore_bids.methods.fine_registration import Oversampled
from smore_bids.methods.multiview import misfit
from smore_bids.physics.filters import gaussian
from smore_bids.physics.pose import Pose
from smore_bids.physics.solver import Term
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.registration import register
from smore_bids.pipeline.working_scan import WorkingScan

_TOLERATED = 0.06
"""The local difference, as a share of the brightest tissue, at which a stack is trusted by half."""


@dataclass(frozen=True, eq=False)
class Match:
    """`motion` takes the first stack's world to this one's. The tensors lie on the first's fine grid.

    `change` is this stack's volume, with the first's intensities, less the first's. `discord` is its
    local mean square at the scale that both resolve. `trust` falls from 1 to 0 where the two show
    different anatomy, and `agreement` is its mean over the foreground that they share.
    """

    scan: WorkingScan
    motion: np.ndarray
    change: Tensor
    gain: Tensor
    discord: Tensor
    trust: Tensor
    agreement: float

    @classmethod
    def of(cls, first: WorkingScan, other: Estimate, blur: np.ndarray, preparer: Preparer) -> "Match":
        """At `blur`, the sigmas in voxels, both stacks resolve the anatomy."""
        grid, volume = first.geometry.fine_grid, other.as_volume
        found = register(first.target, volume, preparer, other.prepared.plan.settings.seed, least=0)
        own, moved = first.estimate, found.placed(grid)
        seen = resample_nearest(volume.support, volume.acquired.before(found.motion), grid)
        seen = seen & resample_nearest(first.target.volume.support, first.target.volume.acquired, grid)
        covered = torch.from_numpy(np.ascontiguousarray(seen))
        # Each stack had its own N4, so the gain between them varies slowly.
        above, below = (gaussian(v * covered, [max(grid.shape) / 12] * 3) for v in (own, moved))
        gain = (above + 0.02 * above.sum() / below.sum()) / (below + 0.02)
        change = moved.mul_(gain).sub_(own).mul_(covered)
        discord = gaussian(gaussian(change, blur.tolist()).square_(), (2, 2, 2))
        trust = covered / (1 + (discord / _TOLERATED**2).square())
        scan = WorkingScan.of(other, grid.spacing.min(), own.device)
        return cls(
            scan, found.motion, change, gain, discord, trust, trust[covered & foreground(own)].mean().item()
        )

    def misfit(self, start: Tensor, grid: Grid) -> Term:
        """This stack's term in the fit of a change to `start`."""
        stack, fine = self.scan.stack, self.scan.geometry.fine_grid
        placement = np.linalg.solve(grid.affine, fine.before(self.motion).affine)
        operator = stack.acquisition @ Pose(placement, fine.shape, grid.shape)
        sharp = Oversampled.of(start.numpy(), np.ones(3), start.device).sample(placement, fine.shape)
        residual = stack.slices * operator(self.gain[None]) - stack.acquisition(sharp[None])
        # A slice that reaches beyond the volume, or into a disagreement, saw what the volume does not hold.
        inner = torch.nn.functional.pad(self.trust[None, 1:-1, 1:-1, 1:-1], (1,) * 6)
        return misfit(stack, operator, residual, operator(inner).clamp(0, 1) ** 8, self.discord)

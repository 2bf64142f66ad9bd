"""From slices whose packets lay in different poses to the slices of a subject who kept still."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from smore_bids.image.intensity import foreground
from smore_bids.methods.fine_registration import centring
from smore_bids.methods.packet_poses import PacketPoses, positions
from smore_bids.methods.stack import Stack
from smore_bids.physics.filters import gaussian
from smore_bids.physics.operator import Difference, Identity, Operator
from smore_bids.physics.pose import Pose
from smore_bids.physics.solver import Term, least_squares

_PRIOR, _SMOOTHNESS, _ITERATIONS = 0.01, 0.005, 10

_ROUNDS = (0.03, 0.1, 0.18, 0.25)
"""Each offset across the slices, in slice spacings, from which one more round of the networks pays."""

Predict = Callable[[Stack], Tensor]


@dataclass(frozen=True, eq=False)
class MovedStack:
    """`stack` is back in place within its planes. Its packets still lie at their own heights and tilts.

    `heights` is how far each pixel lies from its nominal plane, in slice spacings.
    """

    stack: Stack
    poses: PacketPoses
    heights: Tensor

    @classmethod
    def of(cls, stack: Stack, poses: PacketPoses) -> "MovedStack":
        k = stack.acquisition.k.item()
        slices, z, seen = poses.realign(stack.slices, k, stack.pixel)
        # What left the field of view in one packet is taken from the slices beside it.
        known, density = gaussian(torch.stack([slices * seen, seen.float()]), (0.7, 0, 0))
        slices = slices.where(seen | (density < 0.05), known / density)
        return cls(replace(stack, slices=slices), poses, (z - positions(slices, k, stack.pixel)[0]) / k)

    @cached_property
    def operators(self) -> list[Operator]:
        """For each packet, from the fine volume at the mean pose to its slices."""
        selection, count = self.stack.acquisition, len(self.poses.matrices)
        shape, k = self.stack.slices.shape, selection.k.item()
        to_positions = centring(shape, np.array([k, *self.stack.pixel]))[:3]
        blur, operators = selection.everywhere(), []
        for packet, mapping in enumerate(self.poses.of_slices(count)):
            placement = np.eye(4)
            placement[0] = mapping[0, :3] @ to_positions + [
                0,
                0,
                0,
                mapping[0, 3] + (selection.samples - 1) / 2,
            ]
            placement[0, 3] += packet * placement[0, 0]
            placement[0, 0] *= count
            own = len(range(packet, shape[0], count))
            pose = Pose(placement, (own, *shape[1:]), (selection.samples, *shape[1:]))
            operators.append(pose @ blur)
        return operators

    @torch.no_grad()
    def still(self, predict: Predict) -> Stack:
        """The slices that the mean pose would have given, as near as the networks and the fit can tell.

        Each round estimates the volume from the present slices, fits that to what was acquired, and
        acquires it again on the nominal planes.
        """
        inside = foreground(self.stack.slices)
        offset = ((self.heights.square() * inside).sum() / (inside.sum() + 1)).sqrt().item()
        rounds, stack = sum(offset > least for least in _ROUNDS), self.stack
        for estimate in [Stack.interpolated, *[predict] * rounds] if rounds else []:
            stack = self._levelled(estimate(stack)[None])
        return stack

    def _levelled(self, volume: Tensor) -> Stack:
        """What the fit leaves of a slice stays with it, so one that did not move keeps its detail."""
        operators, selection = self.operators, self.stack.acquisition
        packets, k = (
            [slice(start, None, len(operators)) for start in range(len(operators))],
            selection.k.item(),
        )
        slices = self.stack.slices[None].clone()
        terms = [
            Term(operator, k, slices[:, own] - operator(volume))
            for own, operator in zip(packets, operators, strict=True)
        ]
        terms += [Term(Identity(), _PRIOR), Term(Difference(1), _SMOOTHNESS * k**2)]
        volume = least_squares(terms, _ITERATIONS).add_(volume)
        for own, operator in zip(packets, operators, strict=True):
            slices[:, own] -= operator(volume)
        return replace(self.stack, slices=slices.add_(selection(volume))[0])


@torch.no_grad()
def refill(stack: Stack, bad: list[int], predict: Predict) -> Stack:
    """Each bad slice between two good ones, predicted from the slices that alternate with it."""
    slices = stack.slices.clone()
    for parity in (0, 1):
        alone = [
            z for z in bad if z % 2 != parity and 0 < z < len(slices) - 1 and not {z - 1, z + 1} & {*bad}
        ]
        if alone:
            kept = replace(
                stack, slices=stack.slices[parity::2], acquisition=stack.acquisition.every(2, parity)
            )
            slices[alone] = stack.acquisition(predict(kept)[None])[0, alone]
    return replace(stack, slices=slices)

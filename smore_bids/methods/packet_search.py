"""The search for the packets' poses, by how well each slice fits its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smore_bids.image.intensity import foreground
from smore_bids.methods.fine_registration import rigid_matrix
from smore_bids.methods.packet_poses import PacketPoses, positions
from smore_bids.methods.stack import Stack
from smore_bids.physics.filters import gaussian

MIN_SLICES = 10

_LEVELS = ((36, 8), (110, 6))
"""For each level of the search, about how many pixels lie across the object, and the most steps."""

_LEAST_GAIN, _LEAST_CONSISTENCY, _LEAST_SIGNIFICANCE = 0.05, 0.6, 3
_MOST_TILT = np.radians(9)
_BLOCK, _LEAST_MISFIT = 3, 0.01
_STRIDE = 0.85  # the smoothed gradients make each step too long

_FREEDOMS = np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0], [0, 1, 1, 1, 0, 0]])
"""Of a shift and a rotation vector: all, all but the tilts, and only what keeps a slice in its plane."""


@torch.no_grad()
def find_packet_poses(stack: Stack, usable: Tensor, counts: Sequence[int]) -> PacketPoses | None:
    """The best of the given numbers of packets, or None if the scan is still.

    `usable` is 1 for the pixels that were measured. A motion counts only if it makes the slices agree
    better, and if what some slices say of it holds for the others too.
    """
    counts = [count for count in counts if len(stack.slices) >= max(MIN_SLICES, 4 * count)]
    levels = [_Level.of(stack, usable, across) for across, _ in _LEVELS] if counts else []
    rough = [_rough_poses(levels[0], count) for count in counts]
    gains, best = [levels[0].gain(poses) for poses, _ in rough], None
    for (start, free), rough_gain in zip(rough, gains, strict=True):
        if rough_gain < 0.6 * max(gains):
            continue
        poses, equations = levels[1].improved(start, _LEVELS[1][1], free)
        gain, least = levels[1].gain(poses), 1.15 * best.gain if best else _LEAST_GAIN
        proven = (
            equations.consistency(poses) > _LEAST_CONSISTENCY
            and levels[1].significance(poses) > _LEAST_SIGNIFICANCE
        )
        if gain > least and proven:
            best = PacketPoses(poses.matrices, gain)
    return best


def _rough_poses(level: "_Level", count: int) -> tuple[PacketPoses, np.ndarray]:
    """The poses, and the freedoms that this object can show.

    Slices of a ball or a rod agree better whichever way they are pushed together. So motion out of the
    plane is believed only if the opposite motion makes them agree worse.
    """
    still = PacketPoses.of_vectors(np.zeros((count, 6)))
    for free, fewer in pairwise(_FREEDOMS):
        poses, _ = level.improved(still, _LEVELS[0][1], free)
        found, without, opposite = (
            level.gain(PacketPoses.of_vectors(poses.vectors * np.where(fewer, 1, sign)))
            for sign in (1, 0, -1)
        )
        if (
            without - opposite > 0.5 * (found - without)
            and np.ptp(poses.vectors[:, 4:], axis=0).max() < _MOST_TILT
        ):
            return poses, free
    return level.improved(still, _LEVELS[0][1], _FREEDOMS[-1])[0], _FREEDOMS[-1]


@dataclass(frozen=True, eq=False)
class _Equations:
    """The normal equations of each inner slice, in its pose against the mean of its neighbours' poses."""

    normal: np.ndarray
    pull: np.ndarray
    damping: np.ndarray

    def _design(self, count: int) -> np.ndarray:
        """(slices, 6, packets x 6)."""
        unit = np.eye(count)[np.arange(len(self.pull) + 2) % count]
        return np.kron((unit[1:-1] - (unit[:-2] + unit[2:]) / 2)[:, None], np.eye(6))

    def _summed(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        design = self._design(count)
        return design.swapaxes(1, 2) @ self.normal @ design, np.einsum("sij,si->sj", design, self.pull)

    def _solve(self, normal: np.ndarray, pull: np.ndarray) -> np.ndarray:
        return np.linalg.solve(normal + np.diag(np.tile(self.damping, len(pull) // 6)), pull)

    def step(self, count: int) -> np.ndarray:
        normal, pull = self._summed(count)
        return self._solve(normal.sum(0), pull.sum(0)).reshape(count, 6)

    def consistency(self, poses: PacketPoses) -> float:
        """The share of the poses' benefit that is left when each block of slices is fitted by the rest."""
        found, (normal, pull) = poses.vectors.ravel(), self._summed(len(poses.matrices))
        pull, benefit = pull + normal @ found, 0.0
        for s in range(len(pull)):
            others = np.abs(np.arange(len(pull)) - s) >= min(_BLOCK, len(pull) // 3)
            fitted = self._solve(normal[others].sum(0), pull[others].sum(0))
            benefit += 2 * pull[s] @ fitted - fitted @ normal[s] @ fitted
        return float(benefit / (found @ normal.sum(0) @ found + 1e-12))


def _evened(slices: Tensor) -> Tensor:
    """Smoothed across the slices, so that nothing is left that alternates."""
    padded = torch.cat([slices[1:2], slices, slices[-2:-1]])
    return (padded[:-2] + 2 * slices + padded[2:]) / 4


class _Fit(NamedTuple):
    """Each inner slice less the line through its neighbours, with its weight, its gradient and its z."""

    misfit: Tensor
    weight: Tensor
    gradient: Tensor
    z: Tensor


@dataclass(frozen=True, eq=False)
class _Level:
    """The slices at one resolution of the search."""

    slices: Tensor
    usable: Tensor
    k: float
    pixel: tuple[float, ...]

    @classmethod
    def of(cls, stack: Stack, usable: Tensor, across: int) -> "_Level":
        pixels = max(foreground(stack.slices).sum((1, 2)).max().item(), 0.25 * stack.slices[0].numel())
        area = pixels * stack.pixel[0] * stack.pixel[1]
        strides = [max(round(area**0.5 / across / size), 1) for size in stack.pixel]
        slices, usable = (
            gaussian(values, (0, *(0.8 * stride for stride in strides)), (1, *strides))
            for values in (stack.slices.clamp(-1, 1.5), usable)
        )
        sizes = np.array(stack.pixel) * stack.slices.shape[1:] / slices.shape[1:]
        return cls(slices, usable, stack.acquisition.k.item(), tuple(sizes))

    def _fit(self, poses: PacketPoses) -> _Fit:
        slices, z, seen = poses.realign(self.slices, self.k, self.pixel)
        usable = seen & (poses.realign(self.usable, self.k, self.pixel)[0] > 0.8)
        span = (z[2:] - z[:-2]).clamp(min=0.5 * self.k)
        share = ((z[1:-1] - z[:-2]) / span).clamp(-0.1, 1.1)
        own, between = slices[1:-1], torch.lerp(slices[:-2], slices[2:], share)
        # Gradients that alternated with the packets would tilt those of any round object against each other.
        slope = (slices[2:] - slices[:-2]) / span
        gradient = torch.stack(
            [_evened(slope), *torch.gradient(_evened(slices)[1:-1], spacing=list(self.pixel), dim=(1, 2))]
        )
        counts = usable[:-2] & usable[1:-1] & usable[2:] & foreground(own.maximum(between))
        steps = gaussian(slices.diff(dim=0).square(), (0, 4, 4))
        return _Fit(
            own - between,
            counts / (steps[1:] + steps[:-1] + _LEAST_MISFIT**2),
            gradient,
            z[1:-1],
        )

    @cached_property
    def _as_acquired(self) -> _Fit:
        return self._fit(PacketPoses(np.eye(4)[None]))

    def _costs(self, poses: PacketPoses) -> np.ndarray:
        """(2, slices): each slice's weighted misfit, as acquired and with the poses."""
        fits = self._as_acquired, self._fit(poses)
        weight = (fits[0].weight * fits[1].weight).sqrt()
        return np.array([(fit.misfit.square() * weight).sum((1, 2)).tolist() for fit in fits])

    def gain(self, poses: PacketPoses) -> float:
        before, after = self._costs(poses).sum(1) + 1e-6
        return float(10 * np.log10(before / after))

    def significance(self, poses: PacketPoses) -> float:
        """Student's t of the slices' benefits. Motion helps them all, and a quirk of anatomy a few."""
        benefits = np.subtract(*self._costs(poses))
        return float(benefits.mean() / (benefits.std(ddof=1) + 1e-12) * len(benefits) ** 0.5)

    def improved(self, poses: PacketPoses, steps: int, free: np.ndarray) -> tuple[PacketPoses, _Equations]:
        """Gauss-Newton steps, weighted towards the places where neighbours predict each other well."""
        _, y, x = positions(self.slices, self.k, self.pixel)
        radius = max(y.max().item(), x.max().item()) / 2
        lengths = np.repeat([1, radius], 3)
        for left in reversed(range(steps)):
            misfit, weight, gradient, z = self._fit(poses)
            points = torch.stack(torch.broadcast_tensors(z, y, x))
            jacobian = (
                torch.cat([gradient, torch.linalg.cross(points, gradient, dim=0)]).flatten(2).transpose(0, 1)
            )
            weighted = jacobian * weight.flatten(1)[:, None]
            normal, pull = (
                (weighted @ part).double().cpu().numpy()
                for part in (jacobian.mT, misfit.flatten(1)[..., None])
            )
            scale = np.trace(normal.sum(0)[:3, :3])
            equations = _Equations(
                normal, pull[..., 0], (scale + 1e-6) * lengths**2 * np.where(free, 1e-3, 1e6)
            )
            step = equations.step(len(poses.matrices))
            if not left or np.abs(step * lengths).max() < 0.005 * min(self.pixel):
                break
            poses = PacketPoses.about_their_mean(
                np.array(list(map(rigid_matrix, _STRIDE * step))) @ poses.matrices
            )
        return poses, equations

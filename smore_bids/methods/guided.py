"""The guided method: learn on the session itself how a guide's fine structure carries over to the scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import nnls
from torch import Tensor, nn

from smore_bids.image.intensity import foreground
from smore_bids.methods.checks import decibels
from smore_bids.methods.stack import Advance, Stack
from smore_bids.networks.guidance import HALO, STRIDE, decoys, guide_features
from smore_bids.networks.tiling import TILE_VOXELS, tiled
from smore_bids.physics.filters import gaussian
from smore_bids.physics.interpolation import along, linear
from smore_bids.training.sampling import BlockSampler
from smore_bids.training.trainer import Trainer

LEAST_WORTH = 0.05
"""The dB that a guide must gain on withheld slices."""

Cascade = Callable[[Stack], Tensor]
Box = tuple[slice, slice]

_BATCH, _PATCH, _RATE = 4, 16, 5e-3
_PROOF = (32, 160)
_ALLOWED = 1.5
"""The most that a correction's local size may be, as a multiple of the scan's own local structure."""


@dataclass(frozen=True, eq=False)
class PlacedGuide:
    """A guide on a stack's fine grid. `covered` is 1 for each pixel of the slices that it can speak for.

    `sharp_axes` are the in-plane axes along which it was measured sharp.
    """

    volume: Tensor
    covered: Tensor
    sharp_axes: tuple[int, ...]

    def within(self, rows: slice, columns: slice) -> "PlacedGuide":
        return PlacedGuide(self.volume[:, rows, columns], self.covered[:, rows, columns], self.sharp_axes)

    def spread(self, stack: Stack) -> Tensor:
        """`covered` on the fine grid."""
        return along(linear(stack.acquisition.positions, len(self.covered)), self.covered[None])[0]


def proof_box(stack: Stack, guides: Sequence[PlacedGuide]) -> Box:
    """A strip through the middle of what the guides cover. No training patch is scored there."""
    weight = (sum(guide.covered for guide in guides) * foreground(stack.slices)).sum(0)
    sizes = [min(_PROOF[0], weight.shape[0] // 3), _PROOF[1]]
    return _around(weight, 0, sizes[0]), _around(weight, 1, sizes[1])


def _around(weight: Tensor, axis: int, size: int, at: float = 0.5) -> slice:
    """`size` samples along an axis, centred where the share `at` of the weight lies before."""
    mass = weight.movedim(axis, 0).flatten(1).sum(1).cumsum(0)
    start = min(max(int(torch.searchsorted(mass, at * mass[-1])) - size // 2, 0), max(len(mass) - size, 0))
    return slice(start, start + size)


class Guidance:
    """One guide's correction of one stack's `estimate`. `cascade` is the quick estimate of any stack."""

    def __init__(
        self, network: nn.Module, cascade: Cascade, stack: Stack, estimate: Tensor, guide: PlacedGuide
    ) -> None:
        self.network, self._cascade, self._stack, self._estimate, self.guide = (
            network,
            cascade,
            stack,
            estimate,
            guide,
        )
        self._guide_estimate = self._estimate_of(guide.volume, stack)

    def train(self, steps: int, withheld: Box, advance: Advance) -> list[float]:
        """Acquire the estimates again along a direction that was measured sharp, and learn the way back.

        The guide's estimate stands in for the guide, so that both sides are equally smooth along the
        true thick axis. Returns the training curve.
        """
        weight = self.guide.spread(self._stack) * foreground(self._estimate)
        weight[:, *withheld] = 0
        side = round(17 * min(max(steps, 16), 1000) ** 0.25)  # a short run sees little, so little is prepared
        blocks = [self._training_block(axis, side, weight) for axis in self.guide.sharp_axes]
        sampler = BlockSampler(blocks, _PATCH, transpose=len(blocks) > 1)

        def loss() -> Tensor:
            patches = sampler(_BATCH)
            error = self.network(patches[:, :-2])[:, 0] - patches[:, -2]
            return ((error.square() * patches[:, -1]).sum() / (patches[:, -1].sum() + 1) + 1e-6).sqrt()

        curve = []
        for count, mean in Trainer(self.network, loss, rate=_RATE, steps=steps).run():
            curve.append(mean)
            advance(count / steps)
        return curve

    @torch.no_grad()
    def _training_block(self, axis: int, side: int, weight: Tensor) -> Tensor:
        """Channels of features, of the wanted correction and of its weight, with `axis` as the thick one."""
        box = [
            _around(weight, i, 2 * side if i == axis else side, 0.3 if i == 3 - axis else 0.5)
            for i in range(3)
        ]
        truth, guide, weight = (
            v[*box].transpose(0, axis)[None] for v in (self._estimate, self._guide_estimate, weight)
        )
        truth = truth + 0.7 * decoys(truth, 2.4) * foreground(truth)
        guide = guide + decoys(guide, 2.3) * foreground(guide)
        own = self._stack.acquisition
        count = max(int(truth.shape[1] / own.k.item()), 2)
        acquisition = replace(own, slices=count, samples=truth.shape[1], shift=torch.zeros_like(own.shift))
        stack = Stack(acquisition(truth)[0], acquisition)
        estimate = self._cascade(stack)
        features = guide_features(
            stack.slices[None], estimate[None], guide, self._estimate_of(guide[0], stack)[None], acquisition
        )
        return torch.cat([features[0], truth - estimate, weight])

    def correction(self) -> Tensor:
        return self._correction(self._stack, self._estimate, self.guide, self._guide_estimate)

    def correction_without(self, kept: Stack, estimate: Tensor, box: Box) -> Tensor:
        """Within `box`, the correction to an `estimate` that was made from the even slices alone."""
        guide = self.guide.within(*box)
        guide = replace(guide, covered=guide.covered[::2])
        return self._correction(kept, estimate, guide, self._estimate_of(guide.volume, kept))

    def _estimate_of(self, volume: Tensor, like: Stack) -> Tensor:
        return self._cascade(replace(like, slices=like.acquisition(volume[None])[0]))

    @torch.no_grad()
    def _correction(
        self, stack: Stack, estimate: Tensor, guide: PlacedGuide, guide_estimate: Tensor
    ) -> Tensor:
        """Only what the acquired slices cannot see, and only where the scan itself has structure."""
        acquisition, shape = stack.acquisition, estimate.shape
        features = guide_features(
            stack.slices[None], estimate[None], guide.volume[None], guide_estimate[None], acquisition
        )

        def padded(tile: Tensor) -> Tensor:
            depth, height, width = tile.shape[2:]
            return self.network(F.pad(tile, (0, width % 2, 0, height % 2, 0, depth % 2)))[
                ..., :depth, :height, :width
            ]

        found = tiled(padded, [features], HALO, STRIDE, TILE_VOXELS, lambda _: None).view(1, *shape)
        del features
        found -= acquisition.pseudo_inverse(acquisition(found))
        return (
            found[0]
            .mul_(_support(found[0], estimate, guide_estimate, acquisition.k.item()))
            .mul_(guide.spread(stack))
        )


def _support(correction: Tensor, estimate: Tensor, guide_estimate: Tensor, k: float) -> Tensor:
    """From 0 to 1: how far the scan's own slices bear a correction out.

    It is 0 where the scan is uniform, and where the guide has far more structure than the scan usually
    does beside it. So nothing can come from the guide alone.
    """
    window = (0.35 * k, 1.2, 1.2)
    tissue = foreground(estimate[::3, ::3, ::3])
    if not tissue.any():
        return torch.zeros_like(correction)

    def structure(volume: Tensor, reach: tuple[float, ...]) -> Tensor:
        return gaussian((volume - gaussian(volume, reach)).square_(), window)

    def quantile(values: Tensor, share: float) -> Tensor:
        return values[::3, ::3, ::3][tissue].quantile(share)

    own = structure(estimate, (0.5 * k, 1.5, 1.5))
    own = own.sub_(quantile(own, 0.1)).clamp_(min=0)  # noise is no structure
    support = (
        own.div_(gaussian(correction.square(), (0.7,) * 3).add_(1e-12)).sqrt_().mul_(_ALLOWED).clamp_(max=1)
    )
    own, excess = (structure(volume, (0.8 * k, 3, 3)) for volume in (estimate, guide_estimate))
    excess /= own.add_(quantile(own, 0.3) + 1e-12)
    return support.div_(excess.div_(2.5 * quantile(excess, 0.75) + 1e-12).pow_(3).add_(1))


@dataclass(frozen=True)
class Proof:
    """What withheld slices say of each guide: the dB that it gains alone, and the weight that it gets."""

    worths: list[float]
    weights: list[float]


@torch.no_grad()
def prove(guidances: Sequence[Guidance], cascade: Cascade, stack: Stack, box: Box) -> Proof:
    """Predict the odd slices in `box` from the even ones, and fit each correction's weight to them."""
    kept, withheld = stack.within(*box).halves()
    estimate = cascade(kept)
    plain = withheld.acquisition(estimate[None])[0]
    changes = [
        withheld.acquisition(each.correction_without(kept, estimate, box)[None])[0] for each in guidances
    ]
    inside = foreground(withheld.slices)
    columns, wanted = (
        torch.stack([change[inside] for change in changes], 1),
        (withheld.slices - plain)[inside],
    )
    normal, pull = (columns.T @ columns).double().cpu().numpy(), (columns.T @ wanted).double().cpu().numpy()
    alone = (pull / (normal.diagonal() + 1e-12)).clip(0, 1)
    worths = [
        decibels(plain + float(weight) * change, withheld.slices) - decibels(plain, withheld.slices)
        for weight, change in zip(alone, changes, strict=True)
    ]
    weights, useful = np.zeros(len(worths)), np.array(worths) >= LEAST_WORTH
    if useful.any():
        root = np.linalg.cholesky(normal[useful][:, useful] + 1e-6 * np.diag(normal.diagonal()[useful]))
        weights[useful] = nnls(root.T, np.linalg.solve(root, pull[useful]))[0].clip(max=1)
    return Proof(worths, weights.tolist())

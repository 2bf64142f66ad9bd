"""The guidance network: from what the cascade misses of a guide, to what it misses of the scan."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from smore_bids.networks.device import mixed_precision
from smore_bids.physics.filters import gaussian
from smore_bids.physics.interpolation import along, keys_cubic
from smore_bids.physics.slice_selection import SliceSelection

STRIDE, HALO = (2, 2, 2), (8, 8, 8)

_FEATURES, _CHANNELS, _GAIN = 10, 16, 8
_MISSED = slice(0, 3)


def guide_features(
    slices: Tensor,
    estimate: Tensor,
    guide: Tensor,
    guide_estimate: Tensor,
    acquisition: SliceSelection,
) -> Tensor:
    """(batch, features, z, h, w), from a scan's slices, their estimate, and a guide on the same fine grid.

    `guide_estimate` is the cascade's, from the guide acquired like the scan. What it misses of the guide is
    the key feature: alone, and scaled by two measures of the scan's local contrast to the guide's.
    """
    guide_slices = acquisition(guide)
    spread = keys_cubic(acquisition.positions, acquisition.slices)
    features = guide.new_empty(len(guide), _FEATURES, *guide.shape[1:])
    missed = _GAIN * (guide - guide_estimate)
    slope, share = (
        along(spread, part) for part in _regression(slices, guide_slices, (0, 1.5, 1.5), (0.7, 3, 3))
    )
    near, _ = _regression(estimate, guide_estimate, (2, 1.5, 1.5), (2, 1.2, 1.2))
    makers: list[Callable[[], Tensor]] = [
        lambda: missed,
        lambda: missed * slope,
        lambda: missed * near,
        lambda: slope,
        lambda: near,
        lambda: 2 * share - 1,
        lambda: 3 * estimate - 1.5,
        lambda: 3 * guide - 1.5,
        lambda: _GAIN * (estimate - along(spread, slices)),
        lambda: _GAIN * (guide_estimate - along(spread, guide_slices)),
    ]
    for index, make in enumerate(makers):  # one at a time, to spare memory
        features[:, index] = make()
    return features.clamp_(-6, 6)


def _regression(
    own: Tensor, other: Tensor, detail: tuple[float, ...], window: tuple[float, ...]
) -> tuple[Tensor, Tensor]:
    """The local slope of one volume's detail against the other's, and the share that this explains."""
    own, other = own - gaussian(own, detail), other - gaussian(other, detail)
    cross = gaussian(own * other, window)
    slope = cross / (gaussian(other * other, window) + 2e-4)
    return slope, slope * cross / (gaussian(own * own, window) + 1e-4)


class GuidanceNetwork(nn.Module):
    """A two-level 3-D U-Net from `guide_features` to a correction of the estimate, (batch, 1, z, h, w)."""

    def __init__(self) -> None:
        super().__init__()
        fine, coarse = _CHANNELS, 2 * _CHANNELS
        self.head, self.first = nn.Conv3d(_FEATURES, fine, 3, padding=1), nn.Conv3d(fine, fine, 3, padding=1)
        self.down, self.up = nn.Conv3d(fine, coarse, 2, 2), nn.ConvTranspose3d(coarse, fine, 2, 2)
        self.middle = nn.ModuleList(nn.Conv3d(coarse, coarse, 3, padding=1) for _ in range(2))
        self.last, self.tail = nn.Conv3d(fine, fine, 3, padding=1), nn.Conv3d(fine, 4, 1)
        self.tail.weight.data *= 0.1
        self.tail.get_parameter("bias").data.zero_()
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, features: Tensor) -> Tensor:
        with mixed_precision(features.device):
            x = self.head(features.contiguous(memory_format=torch.channels_last_3d))
            x = self.first(x.relu()).add_(x)
            low = self.down(x)
            for layer in self.middle:
                low = layer(low.relu()).add_(low)
            x = self.up(low.relu()).add_(x)
            out = self.tail(F.relu(self.last(x.relu()).add_(x))).float()
        return (out[:, :1] + (out[:, 1:] * features[:, _MISSED]).sum(1, keepdim=True)) / _GAIN


def decoys(like: Tensor, rarity: float) -> Tensor:
    """Random blobs of any shape and either sign, to add to one contrast only.

    They teach the network that what only the guide shows is not in the scan, and the reverse. The larger
    `rarity`, in standard deviations, the fewer there are.
    """

    def smooth_noise(sigma: float) -> Tensor:
        noise = gaussian(torch.randn_like(like), (sigma,) * 3)
        return noise / noise.std((1, 2, 3), keepdim=True)

    fine, wide, strength = smooth_noise(1.7), smooth_noise(4.5), smooth_noise(6)
    return (4 * (fine + 0.7 * wide - rarity)).clamp(0, 1) * 0.35 * strength.clamp(-1.8, 1.8)

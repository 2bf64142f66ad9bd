"""Read the width of the slice profile from the slices themselves.

Anatomy has much the same statistics in every direction, so how unlike neighbouring slices are,
beside how sharp each one is in plane, tells how much the profile blurred.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from smore_bids.networks.device import mixed_precision
from smore_bids.physics.slice_profile import LOG_WIDTHS
from smore_bids.training.sampling import busy_voxels

PATCH = (7, 24, 24)
LARGEST_K = 9.0
_PATCHES = 384
_STRAY = 0.01  # some patches, such as a wall along the thick axis, say nothing of the profile


class ProfileEstimator(nn.Module):
    """From patches of slices to a log-probability for each of `LOG_WIDTHS`."""

    log_widths: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv3d(6, 32, (1, 3, 3))
        self.second = nn.Conv3d(32, 48, 3, (1, 2, 2))
        self.third = nn.Conv3d(48, 48, (2, 3, 3))
        self.embed = nn.Linear(2, 32)
        self.head = nn.Sequential(
            nn.Linear(32 + 48 + 48 + 6 + 2, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, 2)
        )
        self.register_buffer("log_widths", torch.from_numpy(LOG_WIDTHS).float(), persistent=False)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, slices: Tensor, k: Tensor) -> Tensor:
        y = slices - slices.mean((1, 2, 3), keepdim=True)
        y = y / (y.std((1, 2, 3), keepdim=True) + 0.02)
        before, here, after = y[:, :-2], y[:, 1:-1], y[:, 2:]
        in_plane = [k.view(-1, 1, 1, 1) * here.diff(dim=d, append=here.narrow(d, -1, 1)) for d in (2, 3)]
        bend = before + after - 2 * here
        x = torch.stack([here, 2 * (before - here), 2 * (after - here), 2 * bend.abs(), *in_plane], 1)
        given = torch.stack([2 * (k.log() - 1.2), 4 / k - 1.4], 1)
        with mixed_precision(x.device):
            first = self.first(x.contiguous(memory_format=torch.channels_last_3d))
            first = F.relu(first * (1 + 0.3 * self.embed(given))[:, :, None, None, None])
            second = F.relu(self.second(first))
            third = F.relu(self.third(second))
        energies = [
            (layer.float().mean((2, 3, 4)) + 0.03).log() + 1.5 for layer in (x.abs(), first, second, third)
        ]
        centre, log_spread = self.head(torch.cat([*energies, given], 1))[:, :, None].unbind(1)
        # Normalising over the candidates lets a centre lie at their edge without a pull to the middle.
        return (-torch.sqrt(1 + ((self.log_widths - centre) * (2 - log_spread).exp()) ** 2)).log_softmax(1)

    def loss(self, slices: Tensor, k: Tensor, width: Tensor) -> Tensor:
        distance = (self.log_widths - width.log()[:, None]).abs() / (LOG_WIDTHS[1] - LOG_WIDTHS[0])
        return -(self(slices, k) * (1 - distance).clamp(min=0)).sum(1).mean()

    @torch.no_grad()
    def read(self, slices: Tensor, k: tuple[float, float]) -> np.ndarray | None:
        """Mean log-probability of each candidate over a scan, or None if it is smaller than a patch.

        `k` is the slice spacing over the pixel size, along each in-plane axis.
        """
        target = min(*k, LARGEST_K)
        strides = [max(round(ratio / target), math.ceil(ratio / LARGEST_K)) for ratio in k]
        slices = slices[:, :: strides[0], :: strides[1]]
        room = torch.tensor(slices.shape) - torch.tensor(PATCH)
        if (room < 0).any():
            return None
        corners = (busy_voxels(slices, _PATCHES).cpu() - torch.tensor(PATCH) // 2).clamp(min=0).minimum(room)
        windows = slices.unfold(0, PATCH[0], 1).unfold(1, PATCH[1], 1).unfold(2, PATCH[2], 1)
        patches = windows[corners.to(slices.device).unbind(1)]
        mean_k = math.sqrt(k[0] / strides[0] * k[1] / strides[1])
        readings = [self(part, part.new_full((len(part),), mean_k)) for part in patches.split(64)]
        return (torch.cat(readings).exp() + _STRAY).log().mean(0).cpu().numpy()

"""The network that reads the width of the slice profile from the slices themselves.

Anatomy has much the same statistics in every direction, so how unlike neighbouring slices are,
beside how sharp each one is in plane, tells how much the profile blurred.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from smore_bids.networks.device import mixed_precision
from smore_bids.physics.slice_profile import LOG_WIDTHS

PATCH = (7, 24, 24)
LARGEST_K = 9.0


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

"""The network behind both SAA and SSR: a small 3-D U-Net on the acquired slices."""

import itertools
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from smore_bids._support.record import Record

SUB_SLICES = 8
"""Samples that a network predicts within each acquired slice."""

STRIDE = (1, 4, 4)
"""An input's size and a tile's origin must be multiples of this. Pooling is in plane only."""

HALO, PLANAR_HALO = (8, 32, 32), (14, 32, 32)
"""How far an output voxel can see, at most."""

_EMBEDDING = 32
_Width = Annotated[int, Field(ge=8, le=768)]


class Architecture(Record):
    """The channels at each of a U-Net's three levels. A `planar` one sees one (z, w) plane at a time, so
    2-D slices alone can train it.
    """

    widths: tuple[_Width, _Width, _Width] = (32, 64, 96)
    planar: bool = False


def _convolution(inputs: int, outputs: int, kernel: tuple[int, int, int], bias: bool = True) -> nn.Conv3d:
    return nn.Conv3d(inputs, outputs, kernel, padding=(kernel[0] // 2, kernel[1] // 2, 1), bias=bias)


class Block(nn.Module):
    """x + across(gain(embedding) * relu(within(x))), within a slice and then across slices."""

    def __init__(self, channels: int, planar: bool) -> None:
        super().__init__()
        self.within = _convolution(channels, channels, (3, 1, 3) if planar else (1, 3, 3), bias=False)
        self.across = _convolution(channels, channels, (3, 1, 3) if planar else (3, 3, 3), bias=False)
        self.gain = nn.Linear(_EMBEDDING, channels)
        self.across.weight.data *= 0.2
        self.gain.weight.data *= 0.1

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        gain = 1 + self.gain(embedding)[:, :, None, None, None]
        # Unlike relu_, clamp_min_ lets autograd change its result in place too.
        return self.across(self.within(x).clamp_min_(0).mul_(gain)).add_(x)


class UNet(nn.Module):
    """A map from (batch, channels, z, h, w) and a (batch, 3) condition to (batch, SUB_SLICES, z, h, w)."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, widths, planar = architecture, architecture.widths, architecture.planar
        kernel, pool = ((3, 1, 3), (1, 1, 2)) if planar else ((3, 3, 3), (1, 2, 2))
        levels = list(itertools.pairwise(widths))
        self.embed = nn.Linear(3, _EMBEDDING)
        self.head = _convolution(channels, widths[0], kernel)
        self.encoder = nn.ModuleList(Block(fine, planar) for fine, _ in levels)
        self.down = nn.ModuleList(nn.Conv3d(fine, coarse, pool, pool) for fine, coarse in levels)
        self.middle = nn.ModuleList(Block(widths[-1], planar) for _ in range(2))
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(coarse, fine, pool, pool, bias=False) for fine, coarse in levels
        )
        self.decoder = nn.ModuleList(Block(fine, planar) for fine, _ in levels)
        self.tail = _convolution(widths[0], SUB_SLICES, kernel)
        self.tail.weight.data *= 0.05
        self.tail.get_parameter("bias").data.zero_()
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        embedding, skips = F.silu(self.embed(condition)), []
        x = self.head(x.contiguous(memory_format=torch.channels_last_3d))
        for block, down in zip(self.encoder, self.down, strict=True):
            skips.append(x := block(x, embedding))
            x = down(x)
        for block in self.middle:
            x = block(x, embedding)
        for block, up in zip(reversed(self.decoder), reversed(self.up), strict=True):
            x = up(x).add_(skips.pop())
            x = block(x, embedding)
        return self.tail(x)

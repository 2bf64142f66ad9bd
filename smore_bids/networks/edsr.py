"""EDSR (Lim et al. 2017) without its upsampler, and the training pairs that the SMORE paper gives it."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from smore_bids.networks.device import mixed_precision
from smore_bids.physics.interpolation import along, bspline, linear, normalised, offsets
from smore_bids.physics.slice_profile import SliceProfile, halvings
from smore_bids.physics.slice_selection import SliceSelection

Task = Literal["saa", "ssr", "truncation"]
"""What a network learns: aliased to blurred, aliased to sharp, or cut-off k-space to sharp."""

_CHANNELS, _BLOCKS = 32, 8


class EDSR(nn.Module):
    """(batch, z, w) interpolated images to their corrected versions. Axis 1 is the coarse one."""

    def __init__(self) -> None:
        super().__init__()

        def convolution(inputs: int = _CHANNELS, outputs: int = _CHANNELS, scale: float = 1) -> nn.Conv2d:
            layer = nn.Conv2d(inputs, outputs, 3, padding=1)
            layer.weight.data *= scale
            layer.get_parameter("bias").data.zero_()
            return layer

        self.head, self.join, self.tail = (
            convolution(inputs=1),
            convolution(),
            convolution(outputs=1, scale=0.1),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(convolution(), nn.ReLU(inplace=True), convolution(scale=0.5))
            for _ in range(_BLOCKS)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        with mixed_precision(images.device):
            x = first = self.head(4 * images[:, None] - 2).contiguous(memory_format=torch.channels_last)
            for block in self.blocks:
                x = block(x).add_(x)
            correction = self.tail(self.join(x).add_(first))
        return images + correction[:, 0].float() / 4


def paper_blur(k: float, samples: int) -> Tensor:
    """A Gaussian of FWHM k and length round(k). An even length halves its two end taps, to stay centred."""
    distance = offsets(torch.arange(samples).float(), samples).abs()
    return normalised(torch.exp2(-halvings(distance, k, 2)) * (round(k) / 2 + 0.5 - distance).clamp(0, 1))


def pair_matrices(task: Task, k: float, samples: int, shift: float) -> tuple[Tensor, Tensor]:
    """The matrices that turn a sharp line of `samples` into a network's input and its target."""
    acquisition = SliceSelection.of(SliceProfile.truncation(), k=k, slices=int(samples / k), samples=samples)
    acquisition.shift.fill_(shift)
    upsample, blur = bspline(acquisition.positions[0], acquisition.slices), paper_blur(k, samples)
    acquire = (
        acquisition.matrix[0] if task == "truncation" else linear(acquisition.centres[0], samples) @ blur
    )
    return upsample @ acquire, blur if task == "saa" else torch.eye(samples)


def pair_loss(
    network: nn.Module,
    task: Task,
    ks: Sequence[float],
    side: int,
    draw: Callable[[tuple[int, int, int]], Tensor],
) -> Callable[[], Tensor]:
    """L1 loss on side x side pairs. `draw` gives sharp patches of a shape; each gets one of `ks`."""
    margin = 2 * math.ceil(max(ks))
    samples, device = side + 2 * margin, next(network.parameters()).device
    pairs = [pair_matrices(task, k, samples, k * phase / 4) for k in ks for phase in range(-2, 2)]
    inputs, targets = (
        torch.stack(matrices)[:, margin:-margin].to(device) for matrices in zip(*pairs, strict=True)
    )

    def loss() -> Tensor:
        sharp = draw((samples, side, 1))[..., 0]
        chosen = torch.randint(len(inputs), (len(sharp),), device=device)
        return F.l1_loss(network(along(inputs[chosen], sharp)), along(targets[chosen], sharp))

    return loss

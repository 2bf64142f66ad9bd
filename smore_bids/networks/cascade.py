"""SAA feeding SSR: the default method's pair of networks, and what they are trained to do."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from smore_bids.networks.device import mixed_precision
from smore_bids.networks.unet import SUB_SLICES
from smore_bids.physics.interpolation import along, keys_cubic, normalised, offsets
from smore_bids.physics.slice_profile import halvings
from smore_bids.physics.slice_selection import SliceSelection

# The networks work on amplified corrections, which keeps their outputs near unit size.
_SAA_GAIN, _SSR_GAIN = 8, 4
_WIDEST, _SURROGATE_WIDTH = 2.0, 1.6


def interleaves(acquisition: SliceSelection) -> int:
    """Into how many interleaved stacks to split slices that overlap more than pre-training saw."""
    return min(math.ceil(acquisition.width.item() / _WIDEST - 1e-3), acquisition.slices // 2)


def as_pretrained(slices: Tensor, acquisition: SliceSelection) -> tuple[Tensor, SliceSelection]:
    """Slices with a profile that the networks know, which the sinc of a 3-D acquisition is not.

    A wide Gaussian passes next to nothing of what that sinc cuts off, so blurring the partitions
    gives the slices that such a profile would have acquired.
    """
    if not acquisition.truncated:
        return slices, acquisition
    width = _SURROGATE_WIDTH * acquisition.width
    distance = offsets(torch.arange(acquisition.slices, device=slices.device), acquisition.slices)
    blur = normalised(torch.exp2(-halvings(distance, width[:, None, None], 2).clamp(max=30)))
    gaussian = replace(acquisition, width=width, power=torch.full_like(width, 2), truncated=False)
    return along(blur, slices), gaussian


def features(slices: Tensor) -> Tensor:
    """The slices and their differences to both neighbours, which bfloat16 could not recover itself."""
    slices = slices.clamp(-1, 4)  # an outlier is left to interpolation
    padded = torch.cat([slices[:, :1], slices, slices[:, -1:]], 1)
    return torch.stack([slices, 4 * (padded[:, :-2] - slices), 4 * (padded[:, 2:] - slices)], 1)


def condition(acquisition: SliceSelection) -> Tensor:
    """(batch, 3): k, the profile's width and its shape, each scaled to about -1..1."""
    k, width = acquisition.k.clamp(max=16), acquisition.width.clamp(0.3, _WIDEST)
    return torch.stack([k.log() - 1.3, 3 * width.log(), 4 / acquisition.power - 1.3], 1)


def render(slices: Tensor, sub_slices: Tensor, acquisition: SliceSelection, gain: int = _SSR_GAIN) -> Tensor:
    """Cubic interpolation of the slices plus a network's correction, on the fine samples."""
    positions, count = acquisition.positions, acquisition.slices
    resample = keys_cubic((positions + 0.5) * SUB_SLICES - 0.5, count * SUB_SLICES) / gain
    correction = along(resample, sub_slices.float().transpose(1, 2).flatten(1, 2))
    return correction.add_(along(keys_cubic(positions, count), slices))


class Cascade(nn.Module):
    """SAA aims at the blurred, alias-free volume. SSR sees its output too, and aims at the sharp one."""

    def __init__(self, saa: nn.Module, ssr: nn.Module) -> None:
        super().__init__()
        self.saa, self.ssr = saa, ssr

    def loss(self, truth: Tensor, acquisition: SliceSelection, noise: Tensor | None = None) -> Tensor:
        """Acquire a batch of sharp patches, add `noise` to the slices, and score the way back."""
        slices = acquisition(truth)
        if noise is not None:
            slices = slices + noise
        inputs, given = features(slices), condition(acquisition)
        with mixed_precision(truth.device):
            smooth = self.saa(inputs, given)
            sharp = self.ssr(torch.cat([inputs, smooth], 1), given)
        covered = ((acquisition.positions + 0.5) / acquisition.slices - 0.5).abs() < 0.5

        def rms(error: Tensor) -> Tensor:
            return ((error.square().mean((2, 3)) * covered).sum(1) / covered.sum(1) + 1e-5).sqrt().mean()

        saa_error = render(slices, smooth, acquisition, _SAA_GAIN) - acquisition.blur(truth)
        return rms(render(slices, sharp, acquisition) - truth) + 0.5 * rms(saa_error)

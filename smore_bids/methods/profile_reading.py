"""The width of a scan's slice profile, as the profile estimator reads it from patches of the slices."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from smore_bids.networks.profile_estimator import LARGEST_K, PATCH
from smore_bids.training.sampling import busy_voxels

MIN_SIZE = f"{PATCH[0]} slices of {PATCH[1]} pixels"
_PATCHES = 384
_STRAY = 0.01  # some patches, such as a wall along the thick axis, say nothing of the profile


@torch.no_grad()
def read_profile_width(estimator: nn.Module, slices: Tensor, k: tuple[float, float]) -> np.ndarray | None:
    """The mean log-probability of each of `LOG_WIDTHS`, or None if the scan is smaller than a patch.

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
    readings = [estimator(part, part.new_full((len(part),), mean_k)) for part in patches.split(64)]
    return (torch.cat(readings).exp() + _STRAY).log().mean(0).cpu().numpy()

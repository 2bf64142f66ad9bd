"""Gaussian smoothing of tensors, as one small matrix for each axis."""

from collections.abc import Sequence

import torch
from torch import Tensor

from smore_bids.physics.interpolation import normalised, offsets


def gaussian(volumes: Tensor, sigmas: Sequence[float], strides: Sequence[int] = (1, 1, 1)) -> Tensor:
    """Over the last three axes, with sigmas in samples. With `strides`, only every so many are computed."""
    matrices = []
    for size, sigma, stride in zip(volumes.shape[-3:], sigmas, strides, strict=True):
        count = -(-size // stride)
        centres = (torch.arange(count, device=volumes.device) + 0.5) * size / count - 0.5
        distance = offsets(centres, size) / max(sigma, 1e-3)
        matrices.append(normalised(torch.exp(-(distance.square() / 2).clamp(max=20)) * (distance.abs() < 4)))
    across, rows, columns = matrices
    if sigmas[1] or sigmas[2]:
        volumes = rows @ (volumes @ columns.T)
    return (across @ volumes.flatten(-2)).unflatten(-1, volumes.shape[-2:]) if sigmas[0] else volumes

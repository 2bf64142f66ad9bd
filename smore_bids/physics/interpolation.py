"""Resampling along the thick axis, as small dense matrices."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor


def along(matrix: Tensor, volumes: Tensor) -> Tensor:
    """Apply (batch or 1, m, n) matrices to axis 1 of (batch, n, ...) volumes."""
    return (matrix @ volumes.flatten(2)).unflatten(2, volumes.shape[2:])


def offsets(positions: Tensor, size: int) -> Tensor:
    """(..., len(positions), size): how far each of `size` samples lies beyond each position."""
    return torch.arange(size, device=positions.device) - positions[..., None]


def normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)


def linear(positions: Tensor, size: int) -> Tensor:
    return (1 - offsets(positions.clamp(0, size - 1), size).abs()).clamp(min=0)


def keys_cubic(positions: Tensor, size: int) -> Tensor:
    """Keys' cubic convolution (a = -1/2), held constant beyond the ends."""
    d = offsets(positions.clamp(0, size - 1), size).abs()
    near, far = (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2
    return normalised(torch.where(d < 1, near, far) * (d < 2))


def bspline(positions: Tensor, size: int) -> Tensor:
    """Cubic B-spline interpolation with the end values repeated. It is built on the host."""
    points = positions.flatten().cpu().numpy()[None]
    columns = [ndimage.map_coordinates(unit, points, order=3, mode="nearest") for unit in np.eye(size)]
    return torch.from_numpy(np.stack(columns, -1)).to(positions).view(*positions.shape, size)

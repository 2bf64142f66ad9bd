"""The last fraction of a voxel of a registration, fitted to the acquired slices themselves.

Two contrasts of one anatomy are related, in any small window, by a slope and an offset. So the moving
volume is acquired like the slices, and Gauss-Newton steps minimise what that local fit leaves over.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from smore_bids.image.resampling import along_axes, cosine_matrix
from smore_bids.physics.filters import gaussian

_OVERSAMPLING = 1.7
_WINDOW = (0.6, 2.5, 2.5)
_RIGID_STEPS, _WARP_STEPS, _WARP_CELLS = 8, 3, 8
_LEAST_REACH = 14
"""The smallest sigma of a warp's windows, in pixels. In smaller ones it follows the contrast's own edges."""


@dataclass(frozen=True, eq=False)
class Oversampled:
    """A volume on a finer grid, on which trilinear look-ups are nearly as good as sinc interpolation."""

    values: Tensor
    shape: tuple[int, ...]

    @classmethod
    def of(cls, voxels: np.ndarray, factors: np.ndarray, device: torch.device) -> "Oversampled":
        """`factors` is the share of the frequencies along each axis that is of interest."""
        matrices = []
        for size, factor in zip(voxels.shape, factors, strict=True):
            kept = max(round(size * min(factor, 1)), 2)
            count, orders = round(kept * _OVERSAMPLING), np.arange(kept)
            series = np.cos(np.pi / kept * (orders[:, None] + 0.5) * orders)
            sharpened = (
                series / np.sinc(orders / count / 2) ** 2 @ np.linalg.inv(series)
            )  # undoes trilinear's blur
            matrices.append(cosine_matrix(kept, count) @ sharpened @ cosine_matrix(size, kept))
        return cls(
            torch.from_numpy(np.ascontiguousarray(along_axes(voxels, matrices))).to(device), voxels.shape
        )

    def sample(self, placement: np.ndarray, shape: tuple[int, ...], warp: Tensor | None = None) -> Tensor:
        """At `placement` (index + warp), for every index of `shape`; 0 beyond the volume.

        `placement` leads to the original voxels. `warp` is (3, ...) displacements on any coarser grid.
        """
        device, sizes = self.values.device, np.array(self.shape)
        steps = torch.tensor(
            (2 * placement[:3, :3].T / sizes)[:, ::-1].copy(), dtype=torch.float32, device=device
        )
        origin = steps.new_tensor(((2 * placement[:3, 3] + 1) / sizes - 1)[::-1].copy())
        z, y, x = (
            torch.arange(size, device=device)[:, None] * step for size, step in zip(shape, steps, strict=True)
        )
        plane, result = origin + y[:, None] + x, self.values.new_empty(shape)
        if warp is not None:
            moved = torch.einsum("a...,ab->b...", warp, steps)
            moved = F.interpolate(moved[None], (len(z), *moved.shape[2:]), mode="trilinear")[0].transpose(
                0, 1
            )
        for start in range(0, len(z), 16):  # a batch of planes spreads over the cores
            grid = plane + z[start : start + 16, None, None]
            if warp is not None:
                grid += F.interpolate(moved[start : start + 16], shape[1:], mode="bilinear").permute(
                    0, 2, 3, 1
                )
            volumes = self.values.expand(len(grid), 1, -1, -1, -1)
            result[start : start + 16] = F.grid_sample(volumes, grid[:, None], align_corners=False)[:, 0, 0]
        return result


@dataclass(frozen=True, eq=False)
class LocalFit:
    """The regression of slices on those of another contrast, in a window around every pixel."""

    slope: Tensor
    residual: Tensor
    weight: Tensor
    explained: float

    @classmethod
    def of(cls, slices: Tensor, other: Tensor, valid: Tensor) -> "LocalFit":
        """`explained` is the share of the slices' fine structure that the other contrast accounts for."""
        own, theirs = _high_pass(torch.stack([slices, other])) * valid
        power, cross, their_power = gaussian(torch.stack([own * own, own * theirs, theirs * theirs]), _WINDOW)
        slope = cross / (their_power + 1e-4)
        left = (power - slope * cross).clamp(min=0)
        weight = valid / (left + 0.1 * power + 1e-4)
        return cls(
            slope,
            own - slope * theirs,
            weight,
            1 - ((left * valid).sum() / ((power * valid).sum() + 1e-9)).item(),
        )


def _high_pass(slices: Tensor) -> Tensor:
    return slices - gaussian(slices, (0.7, 2, 2))


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a fine grid's samples lie in a moving volume: at `matrix` (index + `warp`)."""

    matrix: np.ndarray
    warp: Tensor | None
    explained: float


def refine(
    slices: Tensor,
    acquire: Callable[[Tensor], Tensor],
    valid: Tensor,
    moving: Oversampled,
    matrix: np.ndarray,
    shape: tuple[int, ...],
    sizes: np.ndarray,
    *,
    warp: bool,
) -> Placement:
    """Improve `matrix` rigidly, and then, if asked and if it fits better, by a smooth warp.

    `acquire` turns a batch of fine volumes of `shape` into slices, and `sizes` is their voxel size.
    """
    axes = [
        (torch.arange(n, device=slices.device) - (n - 1) / 2) * float(s)
        for n, s in zip(shape, sizes, strict=True)
    ]
    points = torch.stack(
        torch.broadcast_tensors(acquire(axes[0].view(1, -1, 1, 1))[0], axes[1][:, None], axes[2])
    )

    def linearised(matrix: np.ndarray, field: Tensor | None = None) -> tuple[LocalFit, Tensor]:
        """The fit, and how the fitted slices change with a displacement along each axis."""
        volume = moving.sample(matrix, shape, field)
        acquired, through = (acquire(v[None])[0] for v in (volume, torch.gradient(volume, dim=0)[0]))
        fit = LocalFit.of(slices, acquired, valid)
        return fit, fit.slope * _high_pass(torch.stack([through, *torch.gradient(acquired, dim=(1, 2))]))

    to_lengths = centring(shape, sizes)
    for _ in range(_RIGID_STEPS):
        fit, change = linearised(matrix)
        step = rigid_step(
            change / change.new_tensor(sizes).view(3, 1, 1, 1), points, fit.residual, fit.weight
        )
        matrix = matrix @ np.linalg.solve(to_lengths, rigid_matrix(step) @ to_lengths)
        if np.abs(step[:3]).max() + np.abs(step[3:]).max() * (sizes * shape).max() / 4 < 0.03 * sizes.min():
            break
    if not warp:
        return Placement(matrix, None, fit.explained)
    reach = max(float((sizes * shape).max()) / _WARP_CELLS / 2, _LEAST_REACH * sizes.min())
    sigmas, field = (reach / (sizes * shape / np.array(slices.shape))).tolist(), None
    for _ in range(_WARP_STEPS):
        shift = _local_shift(*linearised(matrix, field), sigmas)
        field = shift if field is None else field + shift
    # The agreement stays that of the rigid fit: a warp can make even two people's scans look alike.
    return Placement(
        matrix, field if linearised(matrix, field)[0].explained > fit.explained else None, fit.explained
    )


def centring(shape: tuple[int, ...], sizes: np.ndarray) -> np.ndarray:
    """The 4x4 map from a grid's indices to lengths from its middle."""
    return np.r_[np.c_[np.diag(sizes), -sizes * np.subtract(shape, 1) / 2], [[0, 0, 0, 1]]]


def rigid_step(change: Tensor, points: Tensor, residual: Tensor, weight: Tensor) -> np.ndarray:
    """The shift and the rotation vector that best explain `residual`, to first order.

    `change` is the derivative along each axis, and `points` each pixel's position; both are (3, ...).
    """
    jacobian = torch.cat([change, torch.linalg.cross(points, change, dim=0)]).flatten(1)
    weighted = jacobian * weight.flatten()
    normal, pull = ((weighted @ part).double().cpu().numpy() for part in (jacobian.T, residual.flatten()))
    return np.linalg.lstsq(normal, pull, rcond=1e-9)[0]


def rigid_matrix(step: np.ndarray) -> np.ndarray:
    """The 4x4 matrix of a shift and a rotation vector."""
    return np.r_[np.c_[Rotation.from_rotvec(step[3:]).as_matrix(), step[:3]], [[0, 0, 0, 1]]]


def _local_shift(fit: LocalFit, change: Tensor, sigmas: list[float]) -> Tensor:
    """The Lucas-Kanade displacement in wide Gaussian windows, on a grid about one window apart."""
    strides, weighted = [max(round(sigma), 1) for sigma in sigmas], change * fit.weight
    normal = torch.stack([gaussian(weighted * part, sigmas, strides) for part in change]).permute(
        2, 3, 4, 0, 1
    )
    pull = gaussian(weighted * fit.residual, sigmas, strides).permute(1, 2, 3, 0)
    damping = torch.diag(0.1 * normal.diagonal(dim1=-2, dim2=-1).mean((0, 1, 2)) + 1e-12)
    return torch.linalg.solve(normal + damping, pull).permute(3, 0, 1, 2)

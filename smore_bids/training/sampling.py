"""Oriented patches from a volume, drawn on its device."""

import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

_CENTRES = 50_000


class SplineVolume:
    """A volume that can be read anywhere by cubic B-spline interpolation, mirrored at its faces.

    The 64 taps of the spline fold into 8 trilinear look-ups (Sigg and Hadwiger 2005), so the
    volume is held once, at its own size.
    """

    def __init__(self, volume: Tensor) -> None:
        filtered = ndimage.spline_filter(volume.cpu().numpy(), 3, output="float32", mode="reflect")
        self._coefficients = torch.from_numpy(filtered).to(volume.device)[None, None]

    def __call__(self, points: Tensor) -> Tensor:
        """Values at (batch, a, b, c, 3) voxel coordinates."""
        taps = [
            self._two_taps(coordinate, size)
            for coordinate, size in zip(points.unbind(-1), self._coefficients.shape[2:], strict=True)
        ]
        coefficients = self._coefficients.expand(len(points), -1, -1, -1, -1)
        values = torch.zeros_like(points[..., 0])
        for (z, wz), (y, wy), (x, wx) in itertools.product(*taps):
            grid = torch.stack([x, y, z], -1)
            read = F.grid_sample(coefficients, grid, padding_mode="reflection", align_corners=False)
            values.addcmul_(read[:, 0], wz * wy * wx)
        return values

    @staticmethod
    def _two_taps(coordinate: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
        """(position in [-1, 1], weight) of the two linear look-ups along one axis."""
        cell = coordinate.floor()
        t = coordinate - cell
        second, fourth = (3 * t - 6) * t * t / 6 + 2 / 3, t * t * t / 6
        low = (1 - t) ** 3 / 6 + second
        pairs = [(cell - 1 + second / low, low), (cell + 1 + fourth / (1 - low), 1 - low)]
        return [((2 * position + 1) / size - 1, weight) for position, weight in pairs]


def busy_voxels(volume: Tensor, count: int) -> Tensor:
    """(count, 3) voxel indices, drawn in proportion to the local gradient magnitude."""
    strides = [math.ceil(size / 128) for size in volume.shape]
    coarse = volume[:: strides[0], :: strides[1], :: strides[2]].cpu()
    magnitude = torch.stack(torch.gradient(coarse)).square().sum(0).sqrt()
    activity = torch.from_numpy(ndimage.uniform_filter(magnitude.numpy(), 5)).clamp(min=1e-12)
    drawn = torch.multinomial(activity.flatten(), count, replacement=True)
    indices = torch.stack(torch.unravel_index(drawn, coarse.shape), 1) * torch.tensor(strides)
    return indices.to(volume.device)


class PatchSampler:
    """Patches centred where the volumes have structure, each volume as often as any other."""

    def __init__(self, volumes: Sequence[Tensor]) -> None:
        self.device = volumes[0].device
        height, width = (max(volume.shape[axis] for volume in volumes) for axis in (1, 2))
        gap = 48 if len(volumes) > 1 else 0  # air between volumes, so that a patch seldom meets two
        stacked, centres, start = [], [], 0
        for volume in volumes:
            centres.append(busy_voxels(volume, _CENTRES).float())
            centres[-1][:, 0] += start
            stacked.append(F.pad(volume, (0, width - volume.shape[2], 0, height - volume.shape[1], 0, gap)))
            start += len(stacked[-1])
        self._volume, self._centres = SplineVolume(torch.cat(stacked)), torch.cat(centres)

    def __call__(self, steps: Tensor, shape: tuple[int, int, int]) -> Tensor:
        """One patch for each (3, 3) of `steps`, whose row i is the step in voxels along patch axis i."""
        chosen = torch.randint(len(self._centres), (len(steps),), device=self.device)
        points = self._centres[chosen].view(-1, 1, 1, 1, 3)
        for axis, size in enumerate(shape):
            counts = torch.arange(size, device=self.device) - size // 2
            counts = counts.view([size if i == axis + 1 else 1 for i in range(5)])
            points = points + counts * steps[:, axis].view(-1, 1, 1, 1, 3)
        return self._volume(points)


class BlockSampler:
    """Mirrored cubes from blocks of (channels, z, h, w), centred where the last channel is large.

    With `transpose`, half of them also have their last two axes swapped.
    """

    def __init__(self, blocks: Sequence[Tensor], side: int, *, transpose: bool) -> None:
        device, corners, strides, start = blocks[0].device, [], [], 0
        self._transpose, side = (
            transpose,
            min(side, *(size // 2 * 2 for block in blocks for size in block.shape[1:])),
        )
        for block in blocks:
            depth, height, width = block.shape[1:]
            weight = block[-1, side // 2 :, side // 2 :, side // 2 :][
                : depth - side + 1, : height - side + 1, : width - side + 1
            ]
            drawn = torch.multinomial(weight.flatten().cpu().clamp(min=1e-9), 4096, replacement=True)
            stride = torch.tensor([height * width, width, 1])
            corners.append(start + (torch.stack(torch.unravel_index(drawn, weight.shape), 1) * stride).sum(1))
            strides.append(stride.expand(len(drawn), 3))
            start += block[0].numel()
        self._voxels = torch.cat([block.flatten(1).T for block in blocks])
        self._corners, self._strides = torch.cat(corners).to(device), torch.cat(strides).to(device)
        self._counts = torch.arange(side, device=device)

    def __call__(self, count: int) -> Tensor:
        device = self._voxels.device
        chosen = torch.randint(len(self._corners), (count,), device=device)
        counts = torch.where(
            chance(3 * count, 0.5, device).view(count, 3, 1), self._counts, self._counts.flip(0)
        )
        z, y, x = (counts * self._strides[chosen][..., None]).unbind(1)
        swap = chance(count, 0.5 * self._transpose, device)[:, None]
        y, x = y.where(~swap, x), x.where(~swap, y)
        at = (
            self._corners[chosen].view(-1, 1, 1, 1)
            + z[:, :, None, None]
            + y[:, None, :, None]
            + x[:, None, None]
        )
        return self._voxels[at].permute(0, 4, 1, 2, 3)


def uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    return torch.rand(count, device=device) * (high - low) + low


def log_uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    return uniform(count, math.log(low), math.log(high), device).exp()


def chance(count: int, share: float, device: torch.device) -> Tensor:
    return torch.rand(count, device=device) < share


def mirrored(axes: Tensor) -> Tensor:
    """Reverse each of the (batch, 3) patch axes with probability 1/2."""
    return torch.where(torch.rand_like(axes[..., :1]) < 0.5, -axes, axes)


def any_axes(count: int, device: torch.device) -> Tensor:
    """(count, 3, 3) orthonormal axes, uniform over all rotations and reflections."""
    first = F.normalize(torch.randn(count, 3, device=device), dim=1)
    second = F.normalize(torch.linalg.cross(first, torch.randn(count, 3, device=device)), dim=1)
    return mirrored(torch.stack([first, second, torch.linalg.cross(first, second)], 1))


def in_plane_axes(degrees: Tensor, count: int) -> Tensor:
    """(count, 3, 3) axes: two in the acquired plane, turned by one of `degrees`, then the slice normal."""
    angle = degrees[torch.randint(len(degrees), (count,), device=degrees.device)].deg2rad()
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    return mirrored(torch.stack([zero, cos, sin, zero, -sin, cos, zero + 1, zero, zero], 1).view(-1, 3, 3))

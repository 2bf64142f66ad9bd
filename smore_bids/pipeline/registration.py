"""Registration of one scan of a session to another: ANTs finds the place, and the slices refine it."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from smore_bids.errors import BadDataError
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.registration import coarse_pair, rigid_motion
from smore_bids.image.resampling import resample, resample_nearest
from smore_bids.methods.fine_registration import Oversampled, Placement, refine
from smore_bids.physics.operator import Operator
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.volume import Volume

LEAST_AGREEMENT = 0.14
"""The share of a scan's fine structure that another scan of the same anatomy explains, at the least."""

_OVERSAMPLED: WeakKeyDictionary[Volume, tuple[np.ndarray, Oversampled]] = WeakKeyDictionary()


class RegistrationError(BadDataError):
    """Two scans do not show the same anatomy in any position that was found."""


@dataclass(frozen=True, eq=False)
class Target:
    """The fixed side: a `volume`, and the `slices` that `acquisition` takes of the fine `grid`."""

    volume: Volume
    slices: Tensor
    acquisition: Operator
    grid: Grid

    @classmethod
    def of(cls, volume: Volume, device: torch.device) -> "Target":
        """A sharp volume, cut into slices two voxels thick, on at most about 200 voxels across."""
        size = max(
            volume.grid.spacing.min(), float(np.cbrt(np.prod(volume.grid.spacing * volume.grid.shape))) / 200
        )
        grid = volume.grid.with_spacing(np.maximum(volume.grid.spacing, size))
        fine = torch.from_numpy(np.ascontiguousarray(resample(volume.signal, volume.grid, grid))).to(device)
        profile = SliceProfile.named("gaussian", 1)
        selection = SliceSelection.of(profile, k=2, slices=len(fine) // 2, samples=len(fine), device=device)
        return cls(volume, selection(fine[None])[0], selection, grid)


@dataclass(frozen=True, eq=False)
class Registration:
    """`motion` takes a world point of the target to the same anatomy in the moving scan.

    `covered` is 1 for each pixel of the target's slices where the moving scan has data.
    """

    motion: np.ndarray
    placement: Placement
    moving: Oversampled
    covered: Tensor

    def placed(self, grid: Grid) -> Tensor:
        """The moving scan on the target's fine grid."""
        return self.moving.sample(self.placement.matrix, grid.shape, self.placement.warp)


def register(
    target: Target,
    moving: Volume,
    preparer: Preparer,
    seed: int,
    *,
    warp: bool = False,
    least: float = LEAST_AGREEMENT,
) -> Registration:
    """Rigidly, and if asked then by a smooth warp. An agreement under `least` raises `RegistrationError`."""
    slices, grid = target.slices, target.grid
    motion = preparer.call(
        rigid_motion, coarse_pair(target.volume.signal, target.volume.grid, moving.signal, moving.grid), seed
    )
    covered = _covered(target, moving, motion)
    tissue = torch.from_numpy(
        ndimage.binary_dilation(foreground(slices).cpu().numpy(), np.ones((1, 3, 3)))
    ).to(slices)
    if (covered * tissue).sum() < max(0.03 * tissue.sum().item(), 100):
        raise RegistrationError("the two hardly overlap")
    sampler = _oversampled(moving, grid.spacing.min(), slices.device)
    matrix = np.linalg.solve(moving.grid.affine, motion @ grid.affine)
    placement = refine(
        slices, target.acquisition, covered * tissue, sampler, matrix, grid.shape, grid.spacing, warp=warp
    )
    if placement.explained < least:
        raise RegistrationError(
            f"after registration they share only {placement.explained:.0%} of their fine structure, so they "
            "show another person or posture, or one of them is spoilt by motion"
        )
    motion = moving.grid.affine @ placement.matrix @ np.linalg.inv(grid.affine)
    return Registration(motion, placement, sampler, covered)


def degrees_and_distance(motion: np.ndarray, grid: Grid) -> tuple[float, float]:
    """How far a motion turns, and how far it moves the centre of `grid`."""
    moved = motion[:3] @ [*grid.centre, 1] - grid.centre
    return float(np.degrees(Rotation.from_matrix(motion[:3, :3]).magnitude())), float(np.linalg.norm(moved))


def _covered(target: Target, moving: Volume, motion: np.ndarray) -> Tensor:
    """All but where a slice reaches beyond the moving scan, or has tissue where that was blanked."""
    kinds = resample_nearest(
        moving.support.view(np.uint8) + np.uint8(1), moving.acquired.before(motion), target.grid
    )
    on_device = torch.from_numpy(np.ascontiguousarray(kinds)).to(target.slices.device)[None]
    beyond, blanked = (target.acquisition((on_device == kind).float())[0] for kind in (0, 1))
    lacking = (beyond > 0.05) | ((blanked > 0.6) & (target.slices > 0.2))
    return 1 - torch.nn.functional.max_pool2d(lacking.float(), 5, 1, 2)


def _oversampled(volume: Volume, pixel: float, device: torch.device) -> Oversampled:
    """It is kept, for as long as the volume is, for the next scan that needs the same detail."""
    factors = np.minimum(volume.grid.spacing / pixel, 1)
    if volume not in _OVERSAMPLED or not np.allclose(_OVERSAMPLED[volume][0], factors, rtol=1e-6):
        _OVERSAMPLED[volume] = factors, Oversampled.of(volume.signal, factors, device)
    return _OVERSAMPLED[volume][1]

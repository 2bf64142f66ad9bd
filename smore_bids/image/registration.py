"""Rigid registration of two volumes of any contrasts, by ANTs."""

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import linalg, ndimage

from smore_bids.image.ants_loader import load_ants
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.resampling import resample, resample_linear

_VOXELS_ACROSS = 47
"""The size at which ANTs sees the object. That finds the basin, and a finer fit then starts from it."""


Pair = list[tuple[np.ndarray, Grid]]


def coarse_pair(fixed: np.ndarray, fixed_grid: Grid, moving: np.ndarray, moving_grid: Grid) -> Pair:
    """Two volumes of about 0..1, as `rigid_motion` takes them."""
    volume = np.count_nonzero(foreground(fixed)) * abs(np.linalg.det(fixed_grid.affine))
    size = max(float(np.cbrt(volume)) / _VOXELS_ACROSS, fixed_grid.spacing.min())
    return [_coarse(fixed, fixed_grid, size), _coarse(moving, moving_grid, size)]


def rigid_motion(pair: Pair, seed: int) -> np.ndarray:
    """The 4x4 map from a world point of the fixed volume to the same anatomy in the moving one.

    The search starts from the headers. If the objects' centres lie far apart it also starts from where
    they coincide, and the best result wins. ANTs works in units of its own voxels, so neither the size
    of the animal nor a sheared header matters to it.
    """
    size = float(pair[0][1].spacing[0])
    centres = [
        nib.affines.apply_affine(grid.affine, ndimage.center_of_mass(foreground(v))) for v, grid in pair
    ]
    shifts = [np.zeros(3)]
    if np.linalg.norm(centres[1] - centres[0]) > 4 * size:
        shifts.append(centres[1] - centres[0])
    found = [*(_search(pair, size, centres[0], shift, seed) for shift in shifts), np.eye(4)]
    return max(found, key=lambda motion: _information(pair, motion))


def _coarse(voxels: np.ndarray, grid: Grid, size: float) -> tuple[np.ndarray, Grid]:
    """On cubes of `size`, with any shear taken out."""
    cubes = grid.with_spacing(np.full(3, size))
    voxels = resample(voxels, grid, cubes).clip(0, 1.2)
    turn = linalg.polar(cubes.affine[:3, :3])[0] * size
    square = Grid(
        cubes.shape, nib.affines.from_matvec(turn, cubes.centre - turn @ (np.array(cubes.shape) - 1) / 2)
    )
    return resample_linear(voxels, cubes, square), square


def _search(pair: Pair, size: float, centre: np.ndarray, shift: np.ndarray, seed: int) -> np.ndarray:
    """The motion that maximises Mattes' mutual information. The shift itself if the images do not overlap."""
    ants = load_ants()
    images = [
        ants.from_numpy(
            np.ascontiguousarray(voxels),
            tuple(grid.affine[:3, 3] / size),
            (1, 1, 1),
            grid.affine[:3, :3] / size,
        )
        for voxels, grid in pair
    ]
    start = nib.affines.from_matvec(np.eye(3), shift)
    if not _information(pair, start):
        return start
    with tempfile.TemporaryDirectory(prefix="smore-") as folder:
        first = ants.create_ants_transform("Euler3DTransform", center=centre / size, translation=shift / size)
        ants.write_transform(first, str(Path(folder, "start.mat")))
        ants.config._random_seed = seed % 2**30 + 1  # antspyx ignores the argument of this name
        try:
            result = ants.registration(
                *images,
                "Rigid",
                initial_transform=str(Path(folder, "start.mat")),
                outprefix=str(Path(folder, "found")),
                aff_metric="mattes",
                aff_random_sampling_rate=0.15,
                aff_iterations=(150, 60, 15),
                aff_shrink_factors=(3, 2, 1),
                aff_smoothing_sigmas=(1.5, 1, 0),
            )
        except RuntimeError:  # the images slid apart; the caller's check of the result says so
            return start
        found = ants.read_transform(result["fwdtransforms"][0])
    origin, *ends = (np.array(found.apply_to_point(point)) for point in [np.zeros(3), *100 * np.eye(3)])
    return nib.affines.from_matvec((np.stack(ends, 1) - origin[:, None]) / 100, origin * size)


def _information(pair: Pair, motion: np.ndarray) -> float:
    """Mutual information over the fixed grid, so that a small overlap cannot score high."""
    (fixed, grid), (moving, own) = pair
    placed = resample_linear(
        np.pad(moving, 1),
        Grid(tuple(np.add(own.shape, 2)), own.affine @ nib.affines.from_matvec(np.eye(3), [-1] * 3)).before(
            motion
        ),
        grid,
    )
    joint = np.histogram2d(fixed.ravel(), placed.ravel(), 24, [(-0.01, 1.21)] * 2)[0] / fixed.size
    apart = np.outer(joint.sum(1), joint.sum(0))
    return round(float((joint[joint > 0] * np.log(joint[joint > 0] / apart[joint > 0])).sum()), 6)

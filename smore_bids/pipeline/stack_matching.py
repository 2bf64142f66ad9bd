"""Bring a second stack's enhanced volume to the first one's position and intensities."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids._support.threads import in_threads
from smore_bids.errors import BadDataError
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.registration import coarse_pair, rigid_motion
from smore_bids.image.resampling import resample, resample_nearest

_TOLERATED = 0.06
"""The local difference, as a share of the brightest tissue, at which a stack is trusted by half."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """`motion` takes the first stack's world to this one's. The arrays lie on the first's grid.

    `volume` has the first's intensities, which `gain` gave it. `trust` falls from 1 to 0 where the
    two show different anatomy, and `agreement` is its mean over the foreground that they share.
    """

    motion: np.ndarray
    volume: np.ndarray
    gain: np.ndarray
    trust: np.ndarray
    agreement: float

    @classmethod
    def of_first(cls, volume: np.ndarray) -> "Alignment":
        return cls(np.eye(4), volume, np.ones_like(volume), np.ones_like(volume), 1.0)

    def degrees_and_distance(self, grid: Grid) -> tuple[float, float]:
        """How far the subject turned, and how far the centre of `grid` moved."""
        centre = grid.affine @ [*(np.array(grid.shape) - 1) / 2, 1]
        angle = Rotation.from_matrix(self.motion[:3, :3]).magnitude()
        return float(np.degrees(angle)), float(np.linalg.norm(self.motion @ centre - centre))


def align(
    first: np.ndarray, grid: Grid, other: np.ndarray, other_grid: Grid, *, blur: float, seed: int
) -> Alignment:
    """Both are scaled to about 0..1. At `blur`, a sigma in voxels, both stacks resolve the anatomy."""

    def on_first_grid(source: Grid) -> tuple[np.ndarray, np.ndarray]:
        covered = resample_nearest(other != 0, source, grid) & (first != 0)
        if np.count_nonzero(covered & foreground(first)) < max(0.05 * foreground(first).sum(), 1000):
            raise BadDataError("hardly overlaps the first stack; are they from one session?")
        return resample(other, source, grid), covered

    moved, covered = on_first_grid(other_grid)
    motion = rigid_motion(coarse_pair(first, grid, other, other_grid), seed)
    moved, covered = on_first_grid(other_grid.before(motion))
    soft = soft_first, soft_moved = in_threads(
        lambda volume: ndimage.gaussian_filter(volume * covered, blur), (first, moved)
    )
    # Each stack had its own N4, so the gain between them varies slowly.
    overall = float(soft_first.sum() / soft_moved.sum())
    wide = round(max(grid.shape) / 5)
    above, below = in_threads(lambda v: ndimage.uniform_filter(ndimage.uniform_filter(v, wide), wide), soft)
    gain = (above + 0.02 * overall) / (below + 0.02)
    difference = ndimage.uniform_filter(np.square(soft_first - gain * soft_moved), 7)
    trust = covered / (1 + np.square(difference / _TOLERATED**2))
    return Alignment(motion, gain * moved, gain, trust, float(trust[covered & foreground(first)].mean()))

"""A fine volume of any scan, sharp or enhanced, as registration and guidance take it."""

from dataclasses import dataclass

import numpy as np

from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import fill_missing, find_signal_scale
from smore_bids.scan.source import Source


@dataclass(frozen=True, eq=False)
class Volume:
    """`signal` lies on `grid`, with no signal at 0 and tissue at about 1.

    `acquired` is the grid that the scanner measured, and `support` marks on it all but the exact zeros.
    """

    signal: np.ndarray
    grid: Grid
    acquired: Grid
    support: np.ndarray


def read_volume(source: Source) -> Volume:
    """A sharp scan, or its first echo."""
    voxels, grid = source.read_stacks(0)[0], Grid.of(source.open())
    missing, _ = fill_missing(voxels)
    support = ~missing & (voxels != 0)
    return Volume(find_signal_scale(voxels).normalise(voxels) * support, grid, grid, support)

"""How one slice weighs the tissue along the thick axis. Lengths are in slice spacings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from smore_bids.image.intensity import Array
from smore_bids.image.resampling import FWHM_PER_SIGMA

if TYPE_CHECKING:
    from torch import Tensor

Real = TypeVar("Real", float, "Tensor")
Shape = Literal["gaussian", "flat-top", "estimated", "measured", "truncation"]

POWERS = {"gaussian": 2.0, "flat-top": 4.0}

LOG_WIDTHS = np.linspace(math.log(0.3), math.log(3.6), 28)
"""The equivalent widths among which an estimate from the scan chooses."""


def halvings(distance: Array, width: Array | float, power: Array | float) -> Array:
    """How often the weight has halved at a distance from the slice's centre: w = 2^-(2|d| / width)^power."""
    return (2 * abs(distance) / width) ** power


def gaussian_equivalent(power: Real, lgamma: Callable[[Any], Any] = math.lgamma) -> Real:
    """FWHM of the Gaussian with the same variance as the profile of this power whose own FWHM is 1."""
    variance = math.e ** (lgamma(3 / power) - lgamma(1 / power)) / math.log(2) ** (2 / power) / 4
    return FWHM_PER_SIGMA * variance**0.5


@dataclass(frozen=True)
class SliceProfile:
    """w(d) = exp2(-(2|d| / width)^power), at distance d from the centre of the slice.

    A measured profile is `table`, sampled evenly over [-reach, reach]; its `width` and `power`
    describe the nearest curve of that family. "truncation" is the sinc of a 3-D acquisition.
    """

    shape: Shape
    width: float
    power: float
    table: tuple[float, ...] = ()
    reach: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.width < math.inf:
            raise ValueError(f"width must be positive, not {self.width}")

    @classmethod
    def named(cls, shape: Literal["gaussian", "flat-top"], width: float) -> "SliceProfile":
        return cls(shape, width, POWERS[shape])

    @classmethod
    def truncation(cls, width: float = 1.0) -> "SliceProfile":
        """k-space cut off at the Nyquist frequency of partitions that are `width` thick."""
        return cls("truncation", width, POWERS["flat-top"])

    @classmethod
    def measured(cls, positions: np.ndarray, weights: np.ndarray) -> "SliceProfile":
        """From samples at increasing positions. The centroid is taken as the slice's centre."""
        positions = positions - np.trapezoid(positions * weights, positions) / np.trapezoid(
            weights, positions
        )
        reach = float(np.abs(positions).max())
        grid = np.linspace(-reach, reach, 257)
        table = np.interp(grid, positions, weights / weights.max(), left=0, right=0)
        widths, powers = (a.ravel() for a in np.meshgrid(np.geomspace(0.1, 6, 400), np.linspace(2, 6, 17)))
        curves = np.exp2(-halvings(grid, widths[:, None], powers[:, None]))
        best = np.square(curves / curves.sum(1, keepdims=True) - table / table.sum()).sum(1).argmin()
        return cls("measured", float(widths[best]), float(powers[best]), tuple(table.tolist()), reach)

    @property
    def equivalent_width(self) -> float:
        """FWHM of the Gaussian that blurs as much."""
        return self.width * gaussian_equivalent(self.power)

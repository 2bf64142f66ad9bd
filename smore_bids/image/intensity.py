"""The intensity range of a scan, and the voxels that hold no measurement."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from smore_bids.errors import BadDataError

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")


@dataclass(frozen=True)
class IntensityScale:
    """`floor` is the background and `floor + level` the brightest tissue; outliers move neither."""

    floor: float
    level: float

    @classmethod
    def of(cls, voxels: np.ndarray) -> "IntensityScale":
        values = _subsample(voxels)
        floor, ceiling = np.percentile(values, [1, 99.99], method="nearest")
        if ceiling == floor:  # a tiny object, which percentiles miss
            values, floor, ceiling = voxels.ravel(), voxels.min(), voxels.max()
        if ceiling == floor:
            raise BadDataError(f"has no contrast: every voxel is {floor:g}")
        values = np.clip(values, floor, ceiling).astype(np.float64) - floor
        return cls(float(floor), float(np.percentile(values[values > values.mean()], 99)))

    def normalise(self, voxels: np.ndarray) -> np.ndarray:
        return (voxels - np.float32(self.floor)) / np.float32(self.level)


def find_signal_scale(stack: np.ndarray) -> IntensityScale:
    """The scale on which a gain acts: its floor is the value that stands for no signal.

    That is the air's value, which signed inversion recovery puts in the middle of the range. Where the
    field of view holds only tissue, it is zero.
    """
    window = IntensityScale.of(stack)
    top = window.floor + window.level
    origin = _air(stack, window.level)
    if origin is None or origin > top - 0.05 * window.level:
        dark = np.mean(_subsample(stack) < window.floor + 0.1 * window.level)
        origin = window.floor if dark > 0.1 or top <= 0 else 0.0
    return IntensityScale(origin, top - origin)


def _air(stack: np.ndarray, level: float) -> float | None:
    """The value around the edges of the slices, if they are nearly uniform."""
    rows = np.concatenate([stack[:, [0, -1]].ravel(), stack[:, :, [0, -1]].ravel()])
    # Distortion correction leaves a rim of zeros, also where the scanner put the air at 2048.
    inner = stack[stack != 0] if np.median(rows) == 0 and stack.max() > 2048 else rows[:0]
    if inner.size and np.mean(np.abs(inner - 2048) < 25) > 0.25:
        return 2048.0
    middle = float(np.median(rows))
    return middle if np.median(np.abs(rows - middle)) < 0.025 * level else None


def _subsample(voxels: np.ndarray) -> np.ndarray:
    """All voxels, or for a large volume a regular million or two."""
    stride = max(int((voxels.size / 1e6) ** (1 / 3)), 1)
    return voxels[::stride, ::stride, ::stride].ravel()


def fill_missing(voxels: np.ndarray) -> tuple[np.ndarray, int]:
    """Set NaN, Inf and padding to the background in place. Return where, and how many were not finite.

    Padding is a negative value, such as -32768, that lies below the rest by four times their range.
    """
    missing = ~np.isfinite(voxels)
    not_finite = int(missing.sum())
    if not_finite == voxels.size:
        raise BadDataError("has no finite voxel")
    lowest = voxels.min(where=~missing, initial=np.inf)
    if lowest < 0:
        rest = ~missing & (voxels > lowest)
        low, high = voxels.min(where=rest, initial=np.inf), voxels.max(where=rest, initial=-np.inf)
        if low - lowest > 4 * (high - low) > 0:
            missing |= voxels == lowest
    if missing.any():
        # Where most of the air is NaN, as in a masked image, the darkest voxels left are tissue.
        darkest = np.percentile(voxels[~missing], 1)
        voxels[missing] = min(darkest, 0) if missing.mean() > 0.05 else darkest
    return missing, not_finite


def foreground(normalised: Array) -> Array:
    """Where an array or a tensor on an `IntensityScale` holds tissue."""
    return normalised > 0.1

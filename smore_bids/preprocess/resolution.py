"""The pixel size at which a scan holds its detail, which is often coarser than the one it is stored at."""

import numpy as np
from scipy import fft, ndimage

from smore_bids.image.geometry import SliceGeometry

LARGEST_K = 8.0
"""Beyond this, in-plane detail is too fine to say anything about what lies between the slices."""

_LEAST_K = 1.5
_LEAST_K_BELOW_DETAIL = 4.4
_WORTHWHILE = 1.15
_DROP_DB, _DROP_WIDTH = 8.0, 1.3


def cutoffs(stack: np.ndarray) -> np.ndarray:
    """Along each in-plane axis, the share of the Nyquist frequency at which the spectrum falls off a cliff.

    Anatomy has about as much gradient at every scale. Zero-filling and a reduced phase resolution end that
    abruptly. Without a cliff the share is 1.
    """
    found, sample = (
        np.ones(2),
        stack[len(stack) // 6 : len(stack) - len(stack) // 6][:: max(len(stack) // 12, 1)],
    )
    for axis in (1, 2):
        if (size := stack.shape[axis]) < 32:
            continue
        share = np.arange(size) / size
        power = np.square(fft.dct(sample, axis=axis, norm="ortho")).mean((0, 3 - axis)) * share**2
        level = ndimage.median_filter(10 * np.log10(power + 1e-6 * power.max() + 1e-30), size // 64 * 2 + 3)
        starts = np.arange(max(size // 8, 8), int(size / _DROP_WIDTH))
        plateau = np.array([np.median(level[start * 3 // 4 : start]) for start in starts])
        # It must stay down: a pattern that repeats, as in a phantom, has dips in its spectrum.
        beyond = np.maximum.accumulate(level[::-1])[::-1]
        if (steep := plateau - beyond[(starts * _DROP_WIDTH).astype(int)] > _DROP_DB).any():
            found[axis - 1] = np.argmax(beyond < plateau[steep.argmax()] - 0.7 * _DROP_DB) / size
    return found


def working_geometry(
    stack: np.ndarray, geometry: SliceGeometry, least: float, *, by_content: bool
) -> SliceGeometry:
    """The same slices on the pixels that the method works on.

    `least` is the output's voxel size, in the finer stored pixels. `by_content` allows pixels as coarse as
    the scan's detail.
    """
    factor = least if least > 1.4 else 1.0
    if by_content:
        finer, coarser = np.sort(np.array(geometry.pixel) / cutoffs(stack))
        factor = max(factor, finer if finer >= 1.3 else 1, geometry.k / LARGEST_K)
        if coarser > 1.35 * finer:  # far-apart slices gain nothing from detail along one direction only
            factor = max(factor, min(1.2 * coarser, geometry.k / _LEAST_K_BELOW_DETAIL))
    factor = min(factor, geometry.k / _LEAST_K, (np.array(stack.shape[1:]) * geometry.pixel).min() / 24)
    return geometry if factor < _WORTHWHILE else geometry.with_pixels(factor)

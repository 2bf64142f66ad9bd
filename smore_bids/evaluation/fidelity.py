"""PSNR and SSIM against a reference, within a mask."""

import numpy as np
from scipy import ndimage

from smore_bids._support.threads import in_threads, slabs
from smore_bids.image.intensity import IntensityScale, foreground

_WINDOW = 7


def object_mask(truth: np.ndarray) -> np.ndarray:
    """Where the 5x5x5 mean exceeds a tenth of the brightest tissue."""
    return foreground(ndimage.uniform_filter(IntensityScale.of(truth).normalise(truth), 5, mode="constant"))


def within_ends(shape: tuple[int, ...], axis: int, trim: int) -> np.ndarray:
    """A mask without the first and last `trim` samples along `axis`."""
    index = np.indices(shape, sparse=True)[axis]
    return np.broadcast_to((index >= trim) & (index < shape[axis] - trim), shape)


def psnr(image: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    """In dB, with the truth's maximum as the peak."""
    with np.errstate(divide="ignore"):
        return float(
            10 * np.log10(float(truth.max()) ** 2 / np.square(image[mask] - truth[mask], dtype=float).mean())
        )


def ssim(image: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    """The masked mean of the 3-D map of Wang et al. (2004), with scikit-image's default conventions."""
    peak, halo = truth.max(), _WINDOW // 2

    def total(slab: slice) -> float:
        read = slice(max(slab.start - halo, 0), slab.stop + halo)
        x, y = (np.divide(volume[read], peak, dtype=float, order="C") for volume in (image, truth))
        return _ssim_map(x, y)[slab.start - read.start : slab.stop - read.start].sum(where=mask[slab])

    return float(sum(in_threads(total, slabs(len(truth)))) / np.count_nonzero(mask))


def _ssim_map(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    mx, my, squares, xy = (ndimage.uniform_filter(a, _WINDOW) for a in (x, y, x * x + y * y, x * y))
    unbiased, power, product = _WINDOW**3 / (_WINDOW**3 - 1), mx * mx + my * my, mx * my
    variances, covariance = unbiased * (squares - power), unbiased * (xy - product)
    c1, c2 = 0.01**2, 0.03**2
    return (2 * product + c1) * (2 * covariance + c2) / ((power + c1) * (variances + c2))

"""PSNR and SSIM against a reference, within a mask."""

import numpy as np
from scipy import ndimage

from smore_bids.image.intensity import Window, foreground

_WINDOW = 7


def object_mask(truth: np.ndarray) -> np.ndarray:
    """Where the 5x5x5 mean exceeds a tenth of the brightest tissue."""
    return foreground(ndimage.uniform_filter(Window.of(truth).normalise(truth), 5, mode="constant"))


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
    x, y = (np.divide(volume, truth.max(), dtype=float) for volume in (image, truth))
    mx, my, xx, yy, xy = (
        ndimage.uniform_filter(a * b, _WINDOW)[mask] for a, b in [(x, 1), (y, 1), (x, x), (y, y), (x, y)]
    )
    unbiased = _WINDOW**3 / (_WINDOW**3 - 1)
    variances, covariance = unbiased * (xx - mx * mx + yy - my * my), unbiased * (xy - mx * my)
    c1, c2 = 0.01**2, 0.03**2
    return float(
        np.mean((2 * mx * my + c1) * (2 * covariance + c2) / ((mx * mx + my * my + c1) * (variances + c2)))
    )

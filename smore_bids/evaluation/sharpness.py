"""S3, a measure of sharpness that needs no reference (Vu, Phan and Chandler 2012)."""

import itertools
from functools import cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from smore_bids._support.threads import in_threads
from smore_bids.image.intensity import IntensityScale, foreground

_BLOCK, _CELL = 32, 8


@cache
def _ring_means() -> np.ndarray:
    """(32 x 17, 16): from half of a block's spectrum to its mean at each radius, by bilinear look-ups."""
    radius, angle = np.meshgrid(np.arange(1, 17), np.arange(360) * 2 * np.pi / 360)
    taps = []
    for coordinate in (radius * np.sin(angle), radius * np.cos(angle)):
        below, above = np.floor(coordinate).astype(int), np.ceil(coordinate).astype(int)
        # At a negative coordinate the published code swaps the two weights, and its figures depend on it.
        upper = np.where(coordinate < 0, 1 - (coordinate - below), coordinate - below)
        taps.append([(below, 1 - upper), (above, upper)])
    matrix = np.zeros((_BLOCK, _BLOCK // 2 + 1, 16))
    for (row, row_weight), (column, column_weight) in itertools.product(*taps):
        mirror = np.where(column < 0, -1, 1)  # a real image's spectrum is symmetric about the origin
        np.add.at(
            matrix, (mirror * row % _BLOCK, mirror * column, radius - 1), row_weight * column_weight / 360
        )
    return matrix.reshape(-1, 16).astype(np.float32)


def _padded(image: np.ndarray, width: int) -> np.ndarray:
    return np.pad(image, (width, width + 1), "symmetric")


def _spread(cells: np.ndarray, start: int, shape: tuple[int, ...]) -> np.ndarray:
    """Each value over its 8x8 cell, cropped from `start`; 0 where no cell reaches."""
    full = np.pad(cells.repeat(_CELL, 0).repeat(_CELL, 1), (0, 2 * _CELL))
    return full[start : start + shape[0], start : start + shape[1]]


def _over_sub_blocks(values: np.ndarray, combine: np.ufunc, stride: int = 4, side: int = _CELL) -> np.ndarray:
    """`combine` over the first `side` rows and columns of each 8x8 sub-block."""
    for _ in range(2):
        count = (len(values) - _CELL) // stride + 1
        values = reduce(combine, (values[i : i + stride * count : stride] for i in range(side))).T
    return values


def spectral_map(image: np.ndarray) -> np.ndarray:
    """S1: how slowly each block's spectrum falls off."""
    padded = _padded(image, _BLOCK // 2)
    blocks = sliding_window_view(padded, (_BLOCK, _BLOCK))[::_CELL, ::_CELL][
        : image.shape[0] // _CELL + 1, : image.shape[1] // _CELL + 1
    ]
    luminance = (0.7656 + 0.0364 * padded) ** 2.2
    mean = _over_sub_blocks(luminance, np.add) / _CELL**2
    contrast = _over_sub_blocks(luminance, np.maximum) - _over_sub_blocks(luminance, np.minimum)
    visible = (np.where(mean > 127.5, 255 - mean, mean) > 2) & (contrast > 5)
    gate = sliding_window_view(visible, (7, 7))[::2, ::2][: len(blocks), : blocks.shape[1]].max((2, 3))
    taper = np.hanning(_BLOCK + 2)[1:-1].astype(image.dtype)
    magnitude = np.abs(fft.rfft2(blocks[gate] * np.outer(taper, taper)))
    magnitude[:, 0, 0] = (magnitude[:, 1, 0] + magnitude[:, 0, 1]) / 2
    log_radius = np.log(np.arange(1, 17)) - np.log(np.arange(1, 17)).mean()
    # Block by block, or BLAS would start threads of its own, which fight with those of the other planes.
    rings = (magnitude.reshape(-1, 1, len(_ring_means())) @ _ring_means())[:, 0]
    alpha = -np.log(rings) @ log_radius / (log_radius @ log_radius)
    cells = np.zeros(gate.shape, image.dtype)
    cells[gate] = 1 / (1 + np.exp(3 * (alpha - 2)))
    return _spread(cells, _CELL // 2, image.shape)


def spatial_map(image: np.ndarray) -> np.ndarray:
    """S2: the largest total variation of a 2x2 window in each block."""
    padded, maps = _padded(image, _CELL), []
    corners = [padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]
    variation = reduce(np.add, (np.abs(a - b) for a, b in itertools.combinations(corners, 2))) / 255 / 4
    for margin in (0, _CELL // 2):
        cells = variation[margin : -margin or None, margin : -margin or None]
        cells = _over_sub_blocks(cells, np.maximum, _CELL, _CELL - 1)  # the last window would cross the edge
        maps.append(_spread(cells, _CELL - margin, image.shape))
    return np.maximum(*maps)


def s3_index(image: np.ndarray) -> float:
    """The mean of the sharpest 1% of sqrt(S1 S2), for a 2-D image in 0..255."""
    values, count = np.sqrt(spectral_map(image) * spatial_map(image)).ravel(), max(image.size // 100, 1)
    return float(np.partition(values, -count)[-count:].mean())


def volume_s3(volume: np.ndarray, window: IntensityScale) -> list[float]:
    """For each axis, the mean index of the planes across it that are at least 1% foreground.

    S3 depends on the intensity scale, so images that are compared need the same `window`.
    """
    normalised = window.normalise(volume).clip(0, 1)

    def index(plane: np.ndarray) -> float:
        return s3_index(np.multiply(plane, 255, order="C")) if foreground(plane).mean() >= 0.01 else np.nan

    indices = [in_threads(index, np.moveaxis(normalised, axis, 0)) for axis in range(3)]
    return [float(np.nanmean(values)) if np.isfinite(values).any() else 0.0 for values in indices]

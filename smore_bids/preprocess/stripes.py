"""The gain that alternates between odd and even slices, and that sharpening would amplify."""

import numpy as np
from scipy import ndimage

from smore_bids.image.intensity import foreground
from smore_bids.image.resampling import stretch

_MIN_SLICES, _BLOCKS, _BLOCK = 8, 24, 5
_TO_DETECT, _TO_FIT = (6.0, 1.3, 1.3), (2.2, 1.0, 1.0)  # smoothing, in slices, blocks and blocks
_NEARBY = (0.32, 0.36, 0.40)  # cycles per slice, where anatomy has power and stripes have none


def stripe_gain(stack: np.ndarray) -> np.ndarray | None:
    """The smooth field a in exp(+-a), as a gain for every voxel; None unless it stands out from anatomy.

    A fourth difference of the log intensity along the slices keeps an alternation and removes a smooth
    trend. Its median over a block ignores the edges, where anatomy changes fast.
    """
    if len(stack) < _MIN_SLICES:
        return None
    bend, weight = _block_medians(stack)
    if np.count_nonzero(weight) < 20:
        return None
    z = np.arange(len(bend))[:, None, None]
    alternation = bend * (-1.0) ** z
    # A fissure that lies along a slice must not pass for a stripe.
    unexplained = np.abs(alternation - np.median(alternation[weight > 0]))
    weight = weight / (1 + (unexplained / (4 * np.median(unexplained[weight > 0]) + 0.004)) ** 4)

    def amplitudes(
        frequency: float, smoothing: tuple[float, ...] = _TO_DETECT
    ) -> tuple[np.ndarray, np.ndarray]:
        """At that frequency: over the whole scan, and what each neighbourhood adds to it."""
        wave = bend * np.exp(2j * np.pi * frequency * z) / np.sin(np.pi * frequency) ** 4
        overall, local = np.average(wave, weights=weight), np.zeros_like(wave)
        density = ndimage.gaussian_filter(weight, smoothing)
        for _ in range(2):  # the second pass restores the peaks that smoothing flattened
            left = ndimage.gaussian_filter((wave - overall - local) * weight, smoothing)
            local += left / (density + 0.05 * density.max())
        return overall, local

    def power(amplitude: np.ndarray) -> float:
        return float(np.sum(np.abs(amplitude) ** 2 * weight) / weight.sum())

    field, found, fitted = np.zeros_like(bend), amplitudes(0.5), amplitudes(0.5, _TO_FIT)
    by_chance = [amplitudes(frequency) for frequency in _NEARBY]
    for part, margin in enumerate((6, 2.5)):
        chance = np.mean([power(nearby[part]) for nearby in by_chance])
        stands_out = power(found[part]) > max(margin * chance, 0.003**2)
        if stands_out and (part or _slices_agree(alternation, weight)):
            field += fitted[part].real
    if not field.any():
        return None
    positions = [(np.arange(size) + 0.5) * _BLOCKS / size - 0.5 for size in stack.shape[1:]]
    log_gain = stretch(field.astype(np.float32), [np.arange(len(stack)) - 2.0, *positions])
    log_gain[1::2] *= -1
    return np.exp(log_gain, out=log_gain)


def _slices_agree(alternation: np.ndarray, weight: np.ndarray) -> bool:
    """Whether its mean is over 4.5 standard errors. Anatomy that alternates does so in a few slices only."""
    mean = np.average(alternation, weights=weight)
    departures = ((alternation - mean) * weight).sum((1, 2))
    return bool(abs(mean) * weight.sum() > 4.5 * np.linalg.norm(departures))


def _block_medians(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(slices - 4, blocks, blocks): the median fourth difference in the foreground, and its precision."""
    rows, columns = (
        ((np.arange(_BLOCKS * _BLOCK) + 0.5) * n / (_BLOCKS * _BLOCK)).astype(int) for n in stack.shape[1:]
    )
    coarse = stack[:, rows[:, None], columns]
    bend = np.diff(np.log(np.maximum(coarse, 1e-3)), 4, axis=0) / 16
    inside = ndimage.minimum_filter1d(foreground(coarse), 5, axis=0)[2:-2]
    blocks = np.ma.array(bend, mask=~inside).reshape(-1, _BLOCKS, _BLOCK, _BLOCKS, _BLOCK).swapaxes(2, 3)
    blocks = blocks.reshape(-1, _BLOCKS, _BLOCKS, _BLOCK**2)
    median = np.ma.median(blocks, -1)
    variance = np.square(blocks - median[..., None]).mean(-1) + 0.01**2
    full = blocks.count(-1) > _BLOCK**2 / 2
    return median.filled(0), (blocks.count(-1) / variance).filled(0) * full

"""Motion between odd and even slices, which scanners acquire as two packets."""

import numpy as np
from scipy import fft

_MIN_SLICES = 8


def packet_shift(stack: np.ndarray) -> np.ndarray | None:
    """How far the odd slices lie from the even ones, in pixels along each in-plane axis.

    Each slice is matched to the next. Anatomy that runs obliquely moves every pair the same way;
    motion between the packets moves them back and forth.
    """
    if len(stack) < _MIN_SLICES:
        return None
    shape = np.array(stack.shape[1:])
    window = np.outer(*map(np.hanning, shape)).astype(np.float32)
    rows, columns = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    radius = np.hypot(rows, columns)
    edges = (radius * np.exp(-((radius / 0.2) ** 2))).astype(np.float32)
    spectra = fft.rfft2(np.clip(stack, 0, 1.5) * window) * edges
    correlations = fft.irfft2(spectra[1:] * spectra[:-1].conj(), tuple(shape))
    shifts = np.array([_peak(correlation) for correlation in correlations])
    strength = np.maximum(correlations.max((1, 2)), 0)
    strong = strength >= 0.2 * np.median(strength)
    back_and_forth = (shifts[:-1] - shifts[1:]) / 2 * (-1.0) ** np.arange(len(shifts) - 1)[:, None]
    usable = strong[:-1] & strong[1:]
    return np.median(back_and_forth[usable], axis=0) if usable.any() else None


def _peak(correlation: np.ndarray) -> np.ndarray:
    """The signed position of the maximum, refined by a parabola along each axis."""
    shape = np.array(correlation.shape)
    top = np.array(np.unravel_index(correlation.argmax(), correlation.shape))
    fractions = []
    for unit in np.eye(2, dtype=int):
        before, here, after = (correlation[tuple((top + step * unit) % shape)] for step in (-1, 0, 1))
        fractions.append((after - before) / (2 * (2 * here - before - after) + 1e-20))
    return (top + shape // 2) % shape - shape // 2 + np.array(fractions)

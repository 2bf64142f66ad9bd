"""The slice profile of a windowed-sinc RF pulse, by the Bloch equations without relaxation."""

import numpy as np
from scipy.spatial.transform import Rotation

from smore_bids.physics.slice_profile import SliceProfile


def bloch_profile(width: float, *, flip_degrees: float = 90.0, time_bandwidth: float = 2.7) -> SliceProfile:
    """The transverse magnetisation after one Hamming-windowed sinc, scaled to a FWHM of `width`."""
    times, positions = np.linspace(-0.5, 0.5, 200), np.linspace(-2, 2, 161)
    pulse = np.sinc(time_bandwidth * times) * np.hamming(len(times))
    pulse *= np.radians(flip_degrees) / pulse.sum()
    precession = 2 * np.pi * time_bandwidth * positions / len(times)
    magnetisation = np.tile([0.0, 0.0, 1.0], (len(positions), 1))
    for nutation in pulse:
        axes = np.stack(np.broadcast_arrays(nutation, 0.0, precession), 1)
        magnetisation = Rotation.from_rotvec(axes).apply(magnetisation)
    signal = np.hypot(magnetisation[:, 0], magnetisation[:, 1])
    flank = (positions > 0) & (signal > 0.2 * signal.max()) & (signal < 0.8 * signal.max())
    half_width = np.interp(-0.5 * signal.max(), -signal[flank], positions[flank])
    return SliceProfile.measured(positions * width / (2 * half_width), signal)

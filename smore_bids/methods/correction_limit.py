"""Keep a network's estimate to what the slices support.

The networks learnt from anatomy, which varies as much along the thick axis as across it. Left alone,
they add such variation to a rod or a wall that has none.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from smore_bids.image.intensity import foreground
from smore_bids.physics.interpolation import along, linear
from smore_bids.physics.slice_selection import SliceSelection

_ALLOWED = 0.6
"""The most that a correction's local size may be, as a share of the slices' local second difference."""

_BEYOND_CUTOFF = 0.7
"""The share of the estimate that a 3-D scan keeps. It has no aliasing to show what was cut off."""


def noise_variance(slices: Tensor) -> Tensor:
    """From the median of a second difference along all three axes, which smooth anatomy does not pass."""
    middle = slices[max(len(slices) // 2 - 8, 0) :][:16]
    fine = middle.diff(2, 0).diff(2, 1).diff(2, 2)[foreground(middle[1:-1, 1:-1, 1:-1])]
    return (fine.abs().median() / 0.6745).square() / 6**3 if len(fine) else slices.new_zeros(())


def _local_mean(values: Tensor) -> Tensor:
    """Over 3 slices of 7 x 7 pixels."""
    padded = torch.cat([values[:1], values, values[-1:]])
    across = (padded[:-2] + values + padded[2:]) / 3
    return avg_pool2d(avg_pool2d(across, (7, 1), 1, (3, 0)), (1, 7), 1, (0, 3))


def limit_correction(volume: Tensor, slices: Tensor, acquisition: SliceSelection) -> Tensor:
    """Lean towards B-spline interpolation where the slices change too little to explain the estimate.

    Then hold it to what was acquired, as far as the misfit exceeds the noise. `volume` is spent.
    """
    spline, noise = acquisition.interpolate(slices[None])[0], noise_variance(slices)
    correction, spread = volume.sub_(spline), linear(acquisition.positions, acquisition.slices)
    bend = torch.cat([slices[:1], slices, slices[-1:]]).diff(2, 0)
    # Noise adds 6 variances to a bend. Overlapping slices blur it away, by the square of their width.
    activity = (_local_mean(bend.square()) - 6 * noise).clamp(min=0) * acquisition.width.clamp(min=1) ** 4
    size = _local_mean(along(spread.mT / acquisition.k, correction.square()[None])[0])
    gate = (_ALLOWED * (activity / (size + 1e-12)).sqrt()).clamp(max=1)
    gate[[0, -1]] *= (acquisition.k - 1.2).clamp(0, 0.8) / 0.8  # at a low k, an end slice is its end sample
    correction *= along(spread, gate[None])[0]
    hold = _hold_partitions if acquisition.truncated else _hold_end_slices
    hold(correction, slices - acquisition(spline[None])[0], acquisition, noise)
    return spline.add_(correction)


def _misfit_beyond_noise(
    correction: Tensor, wanted: Tensor, acquisition: SliceSelection, noise: Tensor
) -> Tensor:
    misfit = wanted - acquisition(correction[None])[0]
    return misfit * (1 - noise / (misfit.square().mean((1, 2), keepdim=True) + 1e-12)).clamp(min=0)


def _hold_end_slices(correction: Tensor, wanted: Tensor, acquisition: SliceSelection, noise: Tensor) -> None:
    """They have a neighbour on one side only. Acquiring the `correction` should give `wanted`."""
    misfit = _misfit_beyond_noise(correction, wanted, acquisition, noise)
    misfit[1:-1] = 0
    correction += acquisition.pseudo_inverse(misfit[None])[0]


def _hold_partitions(correction: Tensor, wanted: Tensor, acquisition: SliceSelection, noise: Tensor) -> None:
    """Truncation is known exactly, except at the ends: what lay beyond the slab rings into them."""
    correction *= _BEYOND_CUTOFF
    correction += acquisition.pseudo_inverse(
        _misfit_beyond_noise(correction, wanted, acquisition, noise)[None]
    )[0]
    from_end = acquisition.positions.minimum(acquisition.slices - 1 - acquisition.positions)
    correction *= (from_end[0, :, None, None] - 0.5).clamp(0, 1)

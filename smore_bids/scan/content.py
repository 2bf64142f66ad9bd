"""What an image's voxels say about its kind, whatever its name."""

import numpy as np

from smore_bids.errors import BadDataError
from smore_bids.scan.kind import Verdict

_FEW_VALUES = 12
_SAMPLE_SLICES = 24


def kind_by_content(stack: np.ndarray) -> Verdict:
    """From slices along the first axis. An image with one value is of no kind, and is refused."""
    low, high = np.fmin.reduce(stack, None), np.fmax.reduce(stack, None)
    if low == high:
        raise BadDataError(f"has no contrast: every voxel is {low:g}")
    occupied = np.flatnonzero(np.fmax.reduce(stack, (1, 2)) > low)
    sample = np.nan_to_num(stack[occupied[:: max(len(occupied) // _SAMPLE_SLICES, 1)]], posinf=0, neginf=0)
    if not len(sample):
        raise BadDataError("has no finite voxel")
    if _is_label_map(sample):
        return Verdict("mask", f"holds a mask or a segmentation: {len(np.unique(sample))} values, in patches")
    if _is_wrapped_phase(sample, float(low), float(high)):
        return Verdict("phase", "holds phase values, not a magnitude image")
    return Verdict("scan")


def _is_label_map(slices: np.ndarray) -> bool:
    """Labels are few, or are whole numbers that lie in flat patches with steps of any size between them."""
    values = np.unique(slices)
    if len(values) <= _FEW_VALUES:
        return True
    if (values % 1).any():
        return False
    steps, inside = np.abs(np.diff(slices, axis=1)), slices[:, 1:] != values[0]
    inside &= steps.any((0, 2), keepdims=True)  # nearest-neighbour upsampling repeats whole rows
    steps = steps[inside]
    if not steps.any() or np.mean(steps == 0) < 0.7:
        return False
    # A smooth scan of few grey levels is flat too, but it passes from each level to the next.
    ranks = np.abs(np.diff(np.searchsorted(values, slices), axis=1))[inside]
    return bool(np.mean(ranks[ranks > 0] == 1) < 0.5 and len(values) < 0.02 * len(steps))


def _is_wrapped_phase(slices: np.ndarray, low: float, high: float) -> bool:
    """Phase fills one turn, in radians or in Siemens' integers, and jumps by a turn where it wraps."""
    turns = [(-np.pi, np.pi), (0, 2 * np.pi), (-4096, 4095)]
    if not any(np.allclose((low, high), turn, rtol=0, atol=0.005 * np.ptp(turn)) for turn in turns):
        return False
    return bool(np.mean(np.abs(np.diff(slices, axis=1)) > 0.8 * (high - low)) > 0.002)


def repeats_its_slices(stack: np.ndarray) -> bool:
    """Whether a third of the slices are exact copies, as after nearest-neighbour resampling."""
    changes = np.array([not np.array_equal(a, b) for a, b in zip(stack[1:], stack[:-1], strict=True)])
    filled = np.ptp(stack[1:], axis=(1, 2)) > 0
    # An object that is the same in every slice, such as a bundle of rods, was not resampled.
    return bool(changes[filled].sum() >= 4 and np.mean(~changes[filled]) > 0.3 and _regular(changes))


def _regular(changes: np.ndarray) -> bool:
    return bool(np.ptp(np.diff(np.flatnonzero(changes))) <= 1)

"""Move a mask or a label map to another grid, with smooth borders, its labels and its volumes."""

import itertools
from collections.abc import Iterator

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from scipy import ndimage

from smore_bids.errors import UnsuitableScanError
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample, resample_nearest

MAX_LABELS = 3_000
_MOST_PARTS, _MARGIN = 5_000, 2
_SMOOTHING = 0.5
"""The sigma, in pixels, that takes the stairs out of a border in plane before it is made finer."""

Box = tuple[slice, ...]


def read_labels(image: SpatialImage) -> np.ndarray:
    """Whole numbers, with NaN as 0. Any other image is refused."""
    voxels = np.nan_to_num(nifti.read_voxels(image), posinf=0, neginf=0)
    values = np.unique(voxels)
    if np.abs(values - np.rint(values)).max() > 0.01 or np.abs(values).max() > 2**24:
        raise UnsuitableScanError(
            "is no mask or label map: its values are not all whole numbers up to 16,777,216"
        )
    if len(values) > MAX_LABELS:
        raise UnsuitableScanError(f"has {len(values):,} values; a label map may have {MAX_LABELS:,}")
    labels = np.rint(voxels)
    return labels.astype(np.uint8 if 0 <= values[0] <= values[-1] < 255.5 else np.int32)


def resample_labels(labels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Each connected part is interpolated by a spline, and cut at the level that keeps its volume.

    So no part is lost, though one that is smaller than a target voxel grows to one. Where two labels
    claim a voxel, the one that lies further above its level gets it.
    """
    if source.matches(target):
        return labels.copy()
    result = np.zeros(target.shape, labels.dtype)
    best, strongest, total = (np.full(target.shape, start, np.float32) for start in (-np.inf, 0, 0))
    ratio = abs(np.linalg.det(source.affine) / np.linalg.det(target.affine))
    for label, box, part in _parts(labels):
        own = source.cropped(box)
        if not (there := _box_around(own, target)):
            continue
        fine = target.cropped(there)
        soft = ndimage.gaussian_filter(
            part.astype(np.float32), _SMOOTHING * (own.spacing < 1.2 * own.spacing.min()) * (ratio > 1.2)
        )
        share = resample(soft, own, fine).clip(0) * resample_nearest(np.ones_like(part), own, fine)
        volume = np.count_nonzero(part) * ratio
        if any(side.start == 0 or side.stop == size for side, size in zip(there, target.shape, strict=True)):
            volume = min(volume, share.sum())  # some of it may lie beyond the target
        if not share.max() > 0.02 * min(ratio, 1):
            continue
        count = min(max(round(volume), 1), np.count_nonzero(share))
        ranked = np.argpartition(share, -count, axis=None)[-count:]
        level = share.flat[ranked].min()
        margin = np.where(share > 0, share / level - 1.0001, -np.inf)
        margin.flat[ranked] += 0.0002 + (count <= 2)  # a tiny part wins its voxel from any neighbour
        wins = margin > best[there]
        result[there][wins], best[there][wins] = label, margin[wins]
        strongest[there] = np.maximum(strongest[there], share)
        total[there] += share
    between_labels = (total > 0.75) & (total - strongest > 0.1)
    return result * ((best >= 0) | between_labels)


def _parts(labels: np.ndarray) -> Iterator[tuple[int, Box, np.ndarray]]:
    """Each connected part's label, its box with a margin, and its voxels in that box."""
    values = np.unique(labels)
    numbered = np.searchsorted(values, labels) + 1
    for value, box in zip(values, ndimage.find_objects(numbered), strict=True):
        if not value:
            continue
        outer = _widened(box, labels.shape)
        parts, count = ndimage.label(labels[outer] == value, np.ones((3, 3, 3)))
        if count > _MOST_PARTS // max(len(values) - 1, 1) + 20:  # speckle is moved as one
            parts = np.sign(parts)
        for number, found in enumerate(ndimage.find_objects(parts), 1):
            inner = _widened(found, parts.shape)
            whole = tuple(
                slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True)
            )
            yield int(value), whole, parts[inner] == number


def _widened(box: Box, shape: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(s.start - _MARGIN, 0), min(s.stop + _MARGIN, n)) for s, n in zip(box, shape, strict=True)
    )


def _box_around(inner: Grid, grid: Grid) -> Box | None:
    """The voxels of `grid` that `inner` touches."""
    corners = np.array(list(itertools.product(*((-0.5, size - 0.5) for size in inner.shape))))
    at = nib.affines.apply_affine(np.linalg.solve(grid.affine, inner.affine), corners)
    low, high = (np.floor(end + 0.5).astype(int) for end in (at.min(0), at.max(0) + 1))
    low, high = low.clip(0, grid.shape), high.clip(0, grid.shape)
    return tuple(map(slice, low, high)) if (high > low).all() else None

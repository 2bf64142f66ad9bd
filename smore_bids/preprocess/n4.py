"""The bias field, by ANTs' N4 (Tustison et al. 2010), kept from following large lesions."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import ndimage

from smore_bids.errors import BadDataError
from smore_bids.image.ants_loader import load_ants
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.resampling import resample_linear

_TREND_SAMPLES, _N4_SAMPLES, _FIELD_SAMPLES = 80, 26, 32
"""About how many voxels lie along each axis: of the object, for the two fits, and of the stored field."""

_TILES = 8
_ORDERS = np.array([orders for orders in itertools.product(range(3), repeat=3) if 0 < sum(orders) <= 2])


@dataclass(frozen=True, eq=False)
class BiasField:
    """The field's logarithm on a coarse grid. Its geometric mean over the foreground is 1."""

    log_field: np.ndarray
    grid: Grid

    def on(self, grid: Grid) -> np.ndarray:
        """The field on any grid."""
        field = resample_linear(self.log_field, self.grid, grid)
        return np.exp(field, out=field)


def estimate_bias_field(signal: np.ndarray, valid: np.ndarray, grid: Grid) -> BiasField:
    """From the `valid` foreground of a volume in which no signal is 0, and tissue about 1.

    A quadratic trend comes first. What still stands out over a wide area after it, such as a tumour,
    is left out. N4 then fits the rest, with splines too stiff to bend around a lesion.
    """
    tissue = foreground(signal) & valid
    if tissue.sum() < 16:
        raise BadDataError("has too little foreground to estimate a bias field; pass --no-n4")
    [box] = ndimage.find_objects(tissue.view(np.uint8))
    picked, coarse = _subsampled(grid, box, _TREND_SAMPLES)
    blur = [0.35 * side.step if side.step > 1 else 0 for side in picked]
    logs = np.log(np.maximum(ndimage.gaussian_filter(signal, blur)[picked], 0.02))
    tissue = tissue[picked]
    inner = ndimage.minimum_filter(tissue, np.where(coarse.spacing < 1.5 * coarse.spacing.min(), 3, 1))
    tissue = inner if inner.sum() > 0.25 * tissue.sum() else tissue
    sparse, sparse_grid = _subsampled(coarse, tuple(slice(0, size) for size in logs.shape), _N4_SAMPLES)
    trend = _quadratic_trend(logs, _quadratic_trend(logs, np.zeros_like(logs), tissue), tissue)
    rest = (logs - trend)[sparse]
    usable = tissue[sparse] & ~_wide_outliers(rest, tissue[sparse])
    log_field = trend + resample_linear(_n4(rest, usable), sparse_grid, coarse)
    inside = log_field[tissue]
    log_field = log_field.clip(inside.min(), inside.max()) - inside.mean()  # air's is only extrapolated
    # It is centred on the scan and covers all of it, so that any tool can interpolate it.
    stored = grid.with_spacing(grid.spacing * np.maximum(np.array(grid.shape) / _FIELD_SAMPLES, 1))
    return BiasField(resample_linear(log_field, coarse, stored), stored)


def _subsampled(grid: Grid, box: tuple[slice, ...], count: int) -> tuple[tuple[slice, ...], Grid]:
    """An index that picks about `count` voxels along each side of a box, and their grid."""
    steps = [max(round((side.stop - side.start) / count), 1) for side in box]
    picked = tuple(slice(side.start, side.stop, step) for side, step in zip(box, steps, strict=True))
    placement = np.diag([*steps, 1.0])
    placement[:3, 3] = [side.start for side in box]
    return picked, Grid(tuple(len(range(s.start, s.stop, s.step)) for s in picked), grid.affine @ placement)


def _quadratic_trend(logs: np.ndarray, before: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """A robust fit to the slope within small uniform patches, each of which has a level of its own.

    So the step between two tissues does not count. `before` is an earlier fit, to judge uniformity by.
    """
    edges = ndimage.morphological_gradient(logs - before, footprint=ndimage.generate_binary_structure(3, 1))
    labels, _ = ndimage.label(usable & (edges <= np.percentile(edges[usable], 40)))
    at = np.nonzero(labels)
    tile = np.ravel_multi_index([i * _TILES // n for i, n in zip(at, logs.shape, strict=True)], [_TILES] * 3)
    _, patch, sizes = np.unique(labels[at] * _TILES**3 + tile, return_inverse=True, return_counts=True)
    if not (large := sizes[patch] >= 8).any():
        return before
    bases = [legvander(np.linspace(-1, 1, size), 2) for size in logs.shape]
    terms = np.prod([basis[i][:, orders] for basis, i, orders in zip(bases, at, _ORDERS.T, strict=True)], 0)
    columns, weights = np.c_[terms, logs[at]], np.ones(len(patch))
    for _ in range(6):
        means = np.stack([np.bincount(patch, weights * column) for column in columns.T], 1)
        within = columns - (means / np.bincount(patch, weights)[:, None])[patch]
        moments = within.T @ (within * weights[:, None]) / weights.sum()
        # Few or rough patches say little, and then the trend stays near 0.
        ridge = 1e-4 + (moments[-1, -1] / 0.025) ** 4 / np.count_nonzero(sizes >= 8)
        fitted = np.linalg.solve(moments[:-1, :-1] + ridge * np.eye(len(_ORDERS)), moments[:-1, -1])
        misfit = within @ [*-fitted, 1]
        weights = 1 / (1 + (misfit / (3 * np.median(np.abs(misfit[large])) + 1e-4)) ** 2) ** 2
    coefficients = np.zeros((3, 3, 3))
    coefficients[tuple(_ORDERS.T)] = fitted
    return np.einsum("abc,ia,jb,kc->ijk", coefficients, *bases, optimize=True).astype(np.float32)


def _wide_outliers(logs: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Where the median over a fifth of the object's width is far from the rest, and the rim around that."""
    if not tissue.any():
        return tissue
    local = ndimage.median_filter(np.where(tissue, logs, np.median(logs[tissue])), 5)
    distance = np.abs(local - np.median(local[tissue]))
    return ndimage.binary_dilation(distance > max(3 * np.median(distance[tissue]), 0.08))


def _n4(logs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The logarithm of N4's field, from two levels of splines."""
    if mask.sum() < 16 or np.ptp(logs[mask]) < 1e-4:  # N4's histogram cannot hold a uniform object
        return np.zeros_like(logs)
    ants = load_ants()
    field = ants.n4_bias_field_correction(
        ants.from_numpy(np.exp(logs)),
        ants.from_numpy(mask.astype(np.float32)),
        shrink_factor=1,
        convergence={"iters": [30, 40], "tol": 3e-4},
        return_bias_field=True,
    ).numpy()
    if not (np.isfinite(field) & (field > 0)).all():
        raise BadDataError("N4 did not converge on it; pass --no-n4")
    return np.log(field)

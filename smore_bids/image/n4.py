"""The bias field, by ANTs' N4 (Tustison et al. 2010)."""

from dataclasses import dataclass

import numpy as np

from smore_bids.errors import BadDataError
from smore_bids.image.ants_loader import load_ants
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.regrid import stretch

_SAMPLES = 32
"""About how many voxels N4 sees along each axis. The field is too smooth to need more."""


@dataclass(frozen=True, eq=False)
class BiasField:
    """The field's logarithm on a coarse grid. Its geometric mean over the foreground is 1."""

    log_field: np.ndarray
    grid: Grid

    def on(self, grid: Grid) -> np.ndarray:
        """The field on a grid that has the same axes."""
        to_coarse = np.linalg.solve(self.grid.affine, grid.affine)
        positions = [to_coarse[i, i] * np.arange(size) + to_coarse[i, 3] for i, size in enumerate(grid.shape)]
        field = stretch(self.log_field, positions)
        return np.exp(field, out=field)


def estimate_bias_field(normalised: np.ndarray, valid: np.ndarray, grid: Grid) -> BiasField:
    """From finite voxels scaled to about 0..1, of which only the `valid` foreground counts."""
    ants = load_ants()
    strides = [max(round(size / _SAMPLES), 1) for size in normalised.shape]
    starts = [(size - 1) % stride // 2 for size, stride in zip(normalised.shape, strides, strict=True)]
    picked = tuple(slice(start, None, stride) for start, stride in zip(starts, strides, strict=True))
    coarse = np.clip(normalised[picked], 1e-3, 4).astype(np.float32)
    mask = foreground(coarse) & valid[picked]
    if mask.sum() < 16:
        raise BadDataError("has too little foreground to estimate a bias field; pass --no-n4")
    log_field = np.zeros_like(coarse)
    if np.ptp(coarse[mask]) > 1e-4:  # a uniform object has no bias, and N4's histogram cannot hold it
        field = ants.n4_bias_field_correction(
            ants.from_numpy(coarse),
            ants.from_numpy(mask.astype(np.float32)),
            shrink_factor=1,
            convergence={"iters": [50] * 4, "tol": 1e-3},  # ITK's own threshold; antspyx's never stops early
            return_bias_field=True,
        ).numpy()
        if not (np.isfinite(field) & (field > 0)).all():
            raise BadDataError("N4 did not converge on it; pass --no-n4")
        log_field = np.log(field) - np.log(field[mask]).mean()
        log_field = log_field.clip(
            log_field[mask].min(), log_field[mask].max()
        )  # in air it is only extrapolated
    placement = np.diag([*strides, 1.0])
    placement[:3, 3] = starts
    return BiasField(log_field, Grid(log_field.shape, grid.affine @ placement))

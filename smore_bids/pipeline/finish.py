"""From the fine volume to the user's image: its scale, its zeros, its grid and its provenance."""

import time
from dataclasses import dataclass, field
from typing import Any

import nibabel as nib
import numpy as np

from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.regrid import regrid, regrid_nearest
from smore_bids.pipeline.plan import Plan
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.provenance import provenance
from smore_bids.pipeline.record import Reconstruction


@dataclass(frozen=True, eq=False)
class Result:
    """The isotropic image, and the content of its sidecar.

    `bias_field` is N4's field on a coarse grid; `checkpoints` holds each fine-tuned network's
    safetensors file, by role.
    """

    image: nib.Nifti1Image
    provenance: dict[str, Any]
    bias_field: nib.Nifti1Image | None = None
    checkpoints: dict[str, bytes] = field(default_factory=dict)


def finish(prepared: Prepared, reconstruction: Reconstruction) -> Result:
    """It works in place: `reconstruction.volume` is spent."""
    start, plan = time.perf_counter(), prepared.plan
    geometry, grid = plan.geometry, plan.geometry.fine_grid
    voxels = prepared.denormalise(reconstruction.volume, grid)
    samples = grid.shape[geometry.axis]
    nearest = np.floor((np.arange(samples) - (samples - 1) / 2) / geometry.k + geometry.slices / 2).astype(
        int
    )
    support = geometry.from_stack(~prepared.zeros[nearest.clip(0, geometry.slices - 1)])
    image = to_output(voxels, support, grid, plan, prepared.lowest)
    bias = prepared.field
    return Result(
        image,
        provenance(prepared, reconstruction, time.perf_counter() - start),
        nifti.image_like(np.exp(bias.log_field), bias.grid.affine, plan.space) if bias else None,
        reconstruction.checkpoints,
    )


def to_output(
    voxels: np.ndarray, support: np.ndarray, grid: Grid, plan: Plan, lowest: float | None
) -> nib.Nifti1Image:
    """On the planned grid and data type, at least `lowest` within `support` and zero outside it."""
    if plan.output.shape != grid.shape or not np.allclose(
        plan.output.affine, grid.affine, atol=1e-4 * grid.spacing.min()
    ):
        voxels, support = regrid(voxels, grid, plan.output), regrid_nearest(support, grid, plan.output)
    if lowest is not None:
        np.maximum(voxels, np.float32(lowest), out=voxels)
    np.copyto(voxels, 0, where=~support)
    image = nifti.image_like(voxels, plan.output.affine, plan.space)
    return nifti.as_int16(image) if plan.settings.output_dtype == "int16" else image

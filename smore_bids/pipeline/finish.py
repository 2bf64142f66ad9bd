"""From the fine volume to the user's image: its scale, its zeros, its grid and its provenance."""

import time
from dataclasses import dataclass, field
from typing import Any

import nibabel as nib
import numpy as np

from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample, resample_nearest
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
    start, plan, bias = time.perf_counter(), prepared.plan, prepared.field
    voxels = _voxels(prepared, reconstruction)
    record = provenance(prepared, reconstruction, time.perf_counter() - start)
    checkpoints = reconstruction.checkpoints
    if prepared.later_echoes:
        [echo], [made] = prepared.later_echoes, reconstruction.later_echoes
        voxels, second = np.stack([voxels, _voxels(echo, made)], -1), provenance(echo, made, 0)
        record["SecondEcho"] = {key: second[key] for key in ("SliceProfile", "Quality", "TrainingCurves")}
        record["Checkpoints"] |= {f"{role}2": hashes for role, hashes in second["Checkpoints"].items()}
        record["Warnings"] += [f"Second echo: {w}" for w in second["Warnings"] if w not in record["Warnings"]]
        checkpoints = checkpoints | {f"{role}2": file for role, file in made.checkpoints.items()}
    field = plan.space.image(np.exp(bias.log_field), bias.grid.affine) if bias else None
    return Result(output_image(voxels, plan), record, field, checkpoints)


def _voxels(prepared: Prepared, reconstruction: Reconstruction) -> np.ndarray:
    geometry = prepared.plan.geometry
    grid = geometry.fine_grid
    voxels, samples = prepared.denormalise(reconstruction.volume, grid), grid.shape[geometry.axis]
    nearest = np.floor((np.arange(samples) - (samples - 1) / 2) / geometry.k + geometry.slices / 2)
    support = geometry.from_stack(~prepared.zeros[nearest.astype(int).clip(0, geometry.slices - 1)])
    return to_output(voxels, support, grid, prepared.plan, prepared.lowest)


def output_image(voxels: np.ndarray, plan: Plan) -> nib.Nifti1Image:
    image = plan.space.image(voxels, plan.output.affine)
    if plan.settings.output_dtype == "int16":
        return nifti.Int16Image(voxels, image.affine, image.header, dtype=np.int16)
    return image


def to_output(
    voxels: np.ndarray, support: np.ndarray, grid: Grid, plan: Plan, lowest: float | None
) -> np.ndarray:
    """On the planned grid, at least `lowest` within `support` and zero outside it."""
    if plan.output.shape != grid.shape or not np.allclose(
        plan.output.affine, grid.affine, atol=1e-4 * grid.spacing.min()
    ):
        voxels, support = resample(voxels, grid, plan.output), resample_nearest(support, grid, plan.output)
    if lowest is not None:
        np.maximum(voxels, np.float32(lowest), out=voxels)
    np.copyto(voxels, 0, where=~support)
    return voxels

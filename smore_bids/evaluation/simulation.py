"""Thick slices from a sharp volume, through the same acquisition model that the method inverts."""

import math
from dataclasses import dataclass

import nibabel as nib
import numpy as np
import torch
from nibabel.spatialimages import SpatialImage

from smore_bids._support.json_value import Json
from smore_bids.errors import BadDataError
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import IntensityScale, fill_missing
from smore_bids.image.space import Space
from smore_bids.physics.bloch import bloch_profile
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection

PROFILES = {
    "gaussian": lambda width: SliceProfile.named("gaussian", width),
    "flat-top": lambda width: SliceProfile.named("flat-top", width),
    "bloch": bloch_profile,
    "truncation": SliceProfile.truncation,
}


@dataclass(frozen=True, eq=False)
class Simulation:
    """`truth` is the part of the sharp volume that the slices cover."""

    scan: nib.Nifti1Image
    sidecar: dict[str, Json]
    truth: nib.Nifti1Image
    acquisition: SliceSelection
    axis: int

    def interpolated(self) -> np.ndarray:
        """Cubic B-spline interpolation of the scan onto the truth's grid."""
        slices = np.ascontiguousarray(np.moveaxis(nifti.read_voxels(self.scan), self.axis, 0))
        return np.moveaxis(
            self.acquisition.interpolate(torch.from_numpy(slices)[None])[0].numpy(), 0, self.axis
        )


def simulate(
    image: SpatialImage,
    *,
    k: float,
    axis: int = 2,
    width: float = 1.0,
    profile: str = "gaussian",
    noise: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """floor(size / k) slices, k voxels apart, centred on the first round(slices x k) voxels of `axis`.

    `width` is the profile's FWHM in slice spacings, and `noise` the standard deviation of Gaussian
    noise as a share of the brightest tissue.
    """
    grid, voxels = Grid.of(image), nifti.read_voxels(image)
    fill_missing(voxels)
    count = math.floor(grid.shape[axis] / k + 1e-6)
    if count < 2:
        raise BadDataError(
            f"has {grid.shape[axis]} voxels along axis {axis}, too few for two slices at k = {k:g}"
        )
    acquisition = SliceSelection.of(PROFILES[profile](width), k=k, slices=count)
    truth = np.moveaxis(voxels, axis, 0)[: acquisition.samples]
    slices = acquisition(torch.from_numpy(np.ascontiguousarray(truth))[None])[0].numpy()
    if noise:
        slices += (
            noise
            * IntensityScale.of(voxels).level
            * np.random.default_rng(seed).standard_normal(slices.shape, np.float32)
        )
    placement, space = np.eye(4), Space.of(image)
    placement[axis, [axis, 3]] = k, (acquisition.samples - 1 - k * (count - 1)) / 2
    spacing = float(k * grid.spacing[axis] * space.unit_mm)
    sidecar: dict[str, Json] = {
        "MRAcquisitionType": "3D" if profile == "truncation" else "2D",
        "SliceThickness": round(width * spacing, 6),
        "SpacingBetweenSlices": round(spacing, 6),
        "SliceEncodingDirection": "ijk"[axis],
        "Simulation": {"AnisotropyFactor": k, "SliceProfile": profile, "Noise": noise, "Seed": seed},
    }
    scan = space.image(np.moveaxis(slices, 0, axis), grid.affine @ placement)
    return Simulation(scan, sidecar, space.image(np.moveaxis(truth, 0, axis), grid.affine), acquisition, axis)

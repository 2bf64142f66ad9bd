"""A simulated scan with a known truth, and the scores of a result for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from smore_bids.api import enhance
from smore_bids.evaluation.fidelity import object_mask, psnr, ssim, within_ends
from smore_bids.evaluation.simulation import Simulation, simulate
from smore_bids.image import nifti
from smore_bids.settings import Settings


def in_voxel_units(image: SpatialImage, size: float = 1.0, crop: int | None = None) -> nib.Nifti1Image:
    """The voxels, taken as cubes of `size` mm; with `crop`, at most that many along each axis."""
    voxels = nifti.read_voxels(image)
    if crop:
        voxels = voxels[tuple(slice(start := max((n - crop) // 2, 0), start + crop) for n in voxels.shape)]
    return nib.Nifti1Image(voxels, np.diag([size, size, size, 1.0]))


@dataclass(frozen=True, eq=False)
class Case:
    """Scores cover the object, without one slice spacing at each end of the thick axis."""

    simulation: Simulation
    truth: np.ndarray
    mask: np.ndarray

    @classmethod
    def of(cls, image: SpatialImage, *, k: float, axis: int = 2, **options: Any) -> "Case":
        """`options` are those of `simulate`."""
        simulation = simulate(image, k=k, axis=axis, **options)
        truth = nifti.read_voxels(simulation.truth)
        return cls(simulation, truth, object_mask(truth) & within_ends(truth.shape, axis, round(k)))

    def enhanced(self, settings: Settings, n4: bool | None = False) -> np.ndarray:
        """The method's result. Scores are defined with N4 off."""
        result = enhance(self.simulation.scan, replace(settings, n4=n4), metadata=self.simulation.sidecar)
        return nifti.read_voxels(result.image)

    @cached_property
    def baseline(self) -> np.ndarray:
        """Plain cubic B-spline interpolation."""
        return self.simulation.interpolated()

    def gain(self, voxels: np.ndarray) -> float:
        """PSNR above the baseline's, in dB."""
        return psnr(voxels, self.truth, self.mask) - psnr(self.baseline, self.truth, self.mask)

    def ssim_gain(self, voxels: np.ndarray) -> float:
        return ssim(voxels, self.truth, self.mask) - ssim(self.baseline, self.truth, self.mask)

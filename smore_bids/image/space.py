"""How a NIfTI header places its voxels in the world, and how a resampled image keeps that place."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

_SCANNER, _ALIGNED = 1, 2
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and in a micrometre, by NIfTI's code


@dataclass(frozen=True, eq=False)
class Space:
    """A header's three accounts of the geometry: sform, qform and pixdim.

    Readers choose among them differently. nibabel's choice is `affine`, which is the sform if it has
    a code. ANTs takes the qform where the sform is sheared or is not the scanner's, and always takes
    its spacing from pixdim.
    """

    affine: np.ndarray
    sform_code: int
    qform: np.ndarray
    qform_code: int
    pixdim: np.ndarray
    units: int

    @classmethod
    def of(cls, image: SpatialImage) -> "Space":
        affine, header = np.asarray(image.affine, dtype=float), image.header
        sizes = nib.affines.voxel_sizes(affine)
        if not isinstance(header, nib.Nifti1Header):
            return cls(affine, _SCANNER, affine, _SCANNER, sizes, 2)
        units = int(header["xyzt_units"])
        if not np.allclose(affine, header.get_best_affine()):  # it was changed in memory
            return cls(affine, _ALIGNED, affine, 0, sizes, units)
        qform, code = header.get_qform(coded=True)
        pixdim = np.abs(header["pixdim"][1:4].astype(float))
        return cls(affine, int(header["sform_code"]), qform if code else affine, int(code), pixdim, units)

    @property
    def unit_mm(self) -> float:
        """Millimetres in the unit of length."""
        return _MILLIMETRES.get(self.units & 7, 1.0)

    def image(self, voxels: np.ndarray, affine: np.ndarray) -> nib.Nifti1Image:
        """An image that each reader finds where it finds this space's own.

        Every account goes through the same map between the two grids' voxels, and keeps its code.
        """
        voxel_map, header = np.linalg.solve(self.affine, affine), nib.Nifti1Header()
        header.set_data_shape(voxels.shape)
        header.set_data_dtype(voxels.dtype)
        header["xyzt_units"] = self.units
        header.set_qform(self.qform @ voxel_map, self.qform_code)
        header["pixdim"][1:4] = np.linalg.norm(self.pixdim[:, None] * voxel_map[:3, :3], axis=0)
        header.set_sform(affine, self.sform_code)
        if not np.allclose(header.get_best_affine(), affine, atol=1e-3 * header["pixdim"][1:4].min()):
            header.set_sform(affine, self.qform_code or _ALIGNED)  # only an sform can hold this grid
        return nib.Nifti1Image(voxels, header.get_best_affine(), header)

    def warnings(self, affine: np.ndarray) -> list[str]:
        """Where readers may disagree on the place of this image, or of its copy on the grid of `affine`."""
        sizes = nib.affines.voxel_sizes(self.affine)
        if not (self.sform_code or self.qform_code):
            offset = np.linalg.norm((affine - self.affine)[:3, 3]) * self.unit_mm
            return [
                "The header has neither a qform nor an sform code. nibabel finds the result on its source, "
                f"but ANTs and ITK find it {offset:.2g} mm away."
            ]
        others = []
        if not np.allclose(self.pixdim, sizes, rtol=1e-3):
            others.append("pixdim")
        if not np.allclose(self.qform, self.affine, atol=0.05 * sizes.min()):
            others.append("qform")
        if not others:
            return []
        return [
            f"The header's sform disagrees with its {' and '.join(others)}. The sform set the voxel sizes, "
            "and the result has the same disagreement."
        ]

"""A synthetic head with folded tissue borders, for the demo and the tests. It needs no download."""

import nibabel as nib
import numpy as np
from scipy import ndimage

CONTRASTS = {"T1w": (0.12, 0.55, 0.85, 0.9), "T2w": (1.0, 0.55, 0.35, 0.5)}
"""The brightness of fluid, grey matter, white matter and scalp."""


def head_phantom(
    shape: tuple[int, int, int] = (88, 104, 84), contrast: str = "T1w", seed: int = 0
) -> nib.Nifti1Image:
    """Voxels of 1 mm and values up to about 1000. The same seed gives the same anatomy in each contrast."""
    fluid, grey, white, scalp = CONTRASTS[contrast]
    x, y, z = np.meshgrid(*(np.linspace(-1.1, 1.1, size) for size in shape), indexing="ij", sparse=True)
    radius, edge = np.sqrt(x**2 + y**2 + z**2), 0.7 / min(shape)
    folds = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 3.5)
    depth = np.abs(folds) / folds.std() + 4 * np.maximum(0.62 - radius, 0)
    ventricles = np.sqrt(((np.abs(x) - 0.14) / 0.09) ** 2 + (y / 0.33) ** 2 + ((z + y**2) / 0.12) ** 2)

    def step(values: np.ndarray, width: float) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(values / width)

    brain = fluid + (grey - fluid) * step(depth - 0.14, 0.12) + (white - grey) * step(depth - 0.65, 0.12)
    brain += (fluid - brain) * np.maximum(step(1 - ventricles, 0.1), step(radius - 0.8, 2 * edge))
    head = brain * step(0.84 - radius, 2 * edge) + scalp * step(0.035 - np.abs(radius - 0.95), 2 * edge)
    image = nib.Nifti1Image(
        np.rint(1000 * head).astype(np.float32), nib.affines.from_matvec(np.eye(3), -np.array(shape) / 2)
    )
    image.header.set_xyzt_units("mm")
    return image

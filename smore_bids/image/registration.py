"""Rigid registration of two volumes of one contrast, by ANTs."""

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

from smore_bids.image.ants_loader import load_ants
from smore_bids.image.geometry import Grid


def rigid_motion(
    fixed: np.ndarray, moving: np.ndarray, mask: np.ndarray, grid: Grid, seed: int
) -> np.ndarray:
    """The 4x4 map from a world point of `fixed` to the same anatomy in `moving`. Both lie on `grid`.

    ANTs works in multiples of the finest voxel, so neither the size of the animal nor a sheared
    header matters to it.
    """
    ants, spacing = load_ants(), grid.spacing / grid.spacing.min()
    images = [ants.from_numpy(np.float32(volume), spacing=tuple(spacing)) for volume in (fixed, moving, mask)]
    with tempfile.TemporaryDirectory(prefix="smore-") as folder:
        start = ants.create_ants_transform("Euler3DTransform", center=spacing * np.argwhere(mask).mean(0))
        ants.write_transform(start, str(Path(folder, "start.mat")))
        ants.config._random_seed = seed % 2**30 + 1  # antspyx ignores the argument of this name
        result = ants.registration(
            *images[:2],
            "Rigid",
            mask=images[2],
            mask_all_stages=True,
            initial_transform=str(Path(folder, "start.mat")),
            outprefix=str(Path(folder, "found")),
            aff_metric="GC",
            aff_random_sampling_rate=min(240_000 / mask.sum(), 1.0),
            aff_iterations=(100, 40),
            aff_shrink_factors=(4, 2),
            aff_smoothing_sigmas=(2, 1),
        )
        found = ants.read_transform(result["fwdtransforms"][0])
    origin, *ends = (np.array(found.apply_to_point(point)) for point in [np.zeros(3), *100 * np.eye(3)])
    in_ants = nib.affines.from_matvec((np.stack(ends, 1) - origin[:, None]) / 100, origin)
    to_world = grid.affine @ np.diag([*(1 / spacing), 1])
    return to_world @ in_ants @ np.linalg.inv(to_world)

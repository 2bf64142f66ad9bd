"""A folder of isotropic scans, to train or to experiment on."""

import logging
from pathlib import Path

import numpy as np

from smore_bids.errors import BadDataError, MissingInputError, about
from smore_bids.image import nifti
from smore_bids.image.geometry import MIN_K, Grid

logger = logging.getLogger(__name__)


def isotropic_scans(folder: Path) -> list[Path]:
    """Every NIfTI file below `folder` but the masks. One that is not isotropic is an error."""
    if not folder.is_dir():
        raise MissingInputError(f"{folder}: no such folder")
    scans = []
    for path in sorted(filter(nifti.is_nifti, folder.rglob("*.nii*"))):
        with about(path):
            image = nifti.open_image(path)
            sizes = Grid.of(image).spacing
            if sizes.max() >= MIN_K * sizes.min():
                raise BadDataError(f"is not isotropic: its voxels measure {sizes.round(3).tolist()}")
            voxels = nifti.read_voxels(image)
        if np.all((voxels == 0) | (voxels == voxels.max())):
            logger.info("%s: left out, as it is a mask", path)
        else:
            scans.append(path)
    return scans

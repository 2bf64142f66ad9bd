"""Score image files, with a reference or without one."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from smore_bids._support.tables import Cell
from smore_bids.errors import BadDataError, about
from smore_bids.evaluation.fidelity import object_mask, psnr, ssim, within_ends
from smore_bids.evaluation.sharpness import volume_s3
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import IntensityScale, fill_missing
from smore_bids.image.resampling import resample, resample_nearest

logger = logging.getLogger(__name__)

_WHOLE = 0.95


def read_volume(path: Path) -> tuple[np.ndarray, Grid]:
    with about(path):
        image = nifti.open_image(path)
        voxels = nifti.read_voxels(image)
        fill_missing(voxels)
        return voxels, Grid.of(image)


def scores(
    image: np.ndarray, truth: np.ndarray | None, mask: np.ndarray | None, window: IntensityScale
) -> dict[str, float]:
    fidelity = (
        {}
        if truth is None or mask is None
        else {"psnr": psnr(image, truth, mask), "ssim": ssim(image, truth, mask)}
    )
    return fidelity | {
        f"s3_{axis}": value for axis, value in zip("ijk", volume_s3(image, window), strict=True)
    }


def evaluate(
    paths: Sequence[Path], reference: Path | None, mask: Path | None = None, trim: tuple[int, int] = (0, 0)
) -> list[dict[str, Cell]]:
    """A row for each image. It is compared on the reference's grid, wherever it covers that.

    `trim` is an axis and how many samples to leave out at each end of what the image covers of it.
    """
    first, grid = read_volume(reference or paths[0])
    with about(reference or paths[0]):
        window = IntensityScale.of(first)
    region = None
    if mask:
        labels, labels_grid = read_volume(mask)
        region = resample_nearest(labels > 0, labels_grid, grid)
    wanted = object_mask(first) if reference and region is None else region
    rows: list[dict[str, Cell]] = []
    for path in paths:
        voxels, own = read_volume(path)
        truth = inside = None
        coverage = {}
        if reference:
            covered = resample_nearest(np.ones(own.shape, bool), own, grid)
            if not covered.any():
                raise BadDataError(f"{path}: does not overlap the reference")
            [box] = ndimage.find_objects(covered.view(np.uint8))
            voxels, truth = resample(voxels, own, grid)[box], first[box]
            inside = covered[box] & (object_mask(truth) if region is None else region[box])
            coverage = {"coverage": float(covered[wanted].mean())}
            if coverage["coverage"] < _WHOLE:
                logger.warning(
                    "%s: covers only %.0f%% of the mask, and is scored there",
                    path,
                    100 * coverage["coverage"],
                )
            inside &= within_ends(truth.shape, *trim)
            if not inside.any():
                raise BadDataError(f"{path}: has no voxel within the mask")
        rows.append({"image": str(path), **scores(voxels, truth, inside, window), **coverage})
    return rows

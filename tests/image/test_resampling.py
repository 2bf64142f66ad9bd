import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample, resample_nearest


def random_map(rng, kind):
    """From a target's voxel indices to the source's. The target reaches beyond the source."""
    matrix = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
    offset = np.where(matrix.sum(1) < 0, 24, -5).astype(float)
    if kind != "whole":
        matrix *= rng.choice([0.4, 1, 1.7, 2], 3)
        offset += rng.choice([0, 0.23], 3)
    if kind == "oblique":
        matrix = matrix @ Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix()
    return matrix, offset + 0.01 * (kind == "scaled")


@pytest.mark.parametrize("kind", ["whole", "scaled", "oblique"])
@pytest.mark.parametrize("seed", range(5))
def test_any_pair_of_grids_gives_what_scipy_gives(seed, kind):
    rng = np.random.default_rng(seed)
    voxels, shape = rng.random((19, 22, 25), np.float32), (40, 17, 21)
    matrix, offset = random_map(rng, kind)
    source, target = Grid(voxels.shape, np.eye(4)), Grid(shape, nib.affines.from_matvec(matrix, offset))
    sigmas = np.sqrt(np.maximum(np.square(matrix).sum(1) - 1, 0) / (8 * np.log(2)))
    blurred = ndimage.gaussian_filter(voxels, sigmas)
    expected = ndimage.affine_transform(blurred, matrix, offset, shape, mode="reflect")
    np.testing.assert_allclose(resample(voxels, source, target), expected, atol=1e-5)
    for extend, mode in [(False, "grid-constant"), (True, "nearest")]:
        expected = ndimage.affine_transform(voxels, matrix, offset, shape, order=0, mode=mode)
        np.testing.assert_array_equal(resample_nearest(voxels, source, target, extend=extend), expected)


def test_the_same_grid_gives_an_exact_copy():
    voxels = np.random.default_rng(0).random((5, 6, 7), np.float32)
    grid = Grid(voxels.shape, np.diag([0.43, 0.43, 0.7, 1]))
    result = resample(voxels, grid, Grid(grid.shape, np.float32(grid.affine)))
    np.testing.assert_array_equal(result, voxels)
    assert not np.shares_memory(result, voxels)

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from smore_bids.errors import BadDataError
from smore_bids.image.geometry import Grid, SliceGeometry


def geometry(spacing, shape=(64, 64, 23)):
    return SliceGeometry(Grid(shape, np.diag([*spacing, 1.0])), 2)


@pytest.mark.parametrize("seed", range(30))
def test_fine_grid_keeps_the_centre_the_plane_and_the_field_of_view(seed):
    rng = np.random.default_rng(seed)
    axis, k, shape = rng.integers(3), rng.uniform(1.3, 12), rng.integers(3, 60, 3)
    spacing = np.full(3, 10 ** rng.uniform(-2, 1))
    spacing[axis] *= k
    matrix = Rotation.random(random_state=seed).as_matrix() * spacing * rng.choice([-1, 1], 3)
    grid = Grid(tuple(shape), nib.affines.from_matvec(matrix, rng.uniform(-99, 99, 3)))
    found = SliceGeometry(grid, axis)
    fine = found.fine_grid
    assert (found.axis, found.k) == (axis, pytest.approx(k))
    assert abs(fine.shape[axis] - shape[axis] * k) < 0.65
    np.testing.assert_array_equal(np.delete(fine.shape, axis), np.delete(shape, axis))
    np.testing.assert_allclose(fine.affine[:3, :3], matrix / spacing * spacing.min())
    centres = [nib.affines.apply_affine(g.affine, (np.array(g.shape) - 1) / 2) for g in (grid, fine)]
    np.testing.assert_allclose(*centres, atol=1e-9)


@pytest.mark.parametrize(
    ("exact", "rounded"),
    [
        ((2, 2, 3), (2, 2, 3.000016)),
        ((2, 2, 3), (2, 2, 2.999984)),
        ((1, 1, 5.5), (1, 1, 5.50002)),
        ((0.46875, 0.46875, 3.046875), (0.4688, 0.46875, 3.046875)),
        ((0.46875, 0.46875, 3.046875), (0.4688, 0.4688, 3.046875)),
    ],
)
def test_rounded_spacings_give_the_shape_of_exact_ones(exact, rounded):
    assert geometry(rounded).fine_grid.shape == geometry(exact).fine_grid.shape
    assert geometry(rounded).pixel == (1, 1)


def test_rectangular_pixels_get_the_finer_spacing():
    found = geometry((0.5, 1, 4))
    assert (found.k, found.pixel, found.fine_grid.spacing.tolist()) == (8, (1, 2), [0.5, 1, 0.5])


@pytest.mark.parametrize(
    ("spacing", "shape", "cause"),
    [
        ((1, 1, 20), (8, 8, 1700), "34,000 voxels along one axis"),
        ((1, 1, 30), (64, 64, 9), "limit is 24"),
        ((1, 1, 4), (64, 3, 9), "fewer than 8 pixels"),
        ((1, 1, 2), (8, 8, 3000), "limit is 2000"),
        ((1, 1, 20), (1024, 1024, 100), "the output would have"),
    ],
)
def test_limits_are_refused_by_name(spacing, shape, cause):
    with pytest.raises(BadDataError, match=cause):
        geometry(spacing, shape).require_within_limits()

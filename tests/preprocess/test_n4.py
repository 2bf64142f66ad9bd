import numpy as np
import pytest

from smore_bids.image.geometry import Grid
from smore_bids.preprocess.n4 import estimate_bias_field


@pytest.mark.parametrize(("slices", "voxel"), [(12, 0.05), (3, 10.0)])
def test_an_injected_field_is_recovered_at_any_voxel_size_and_slice_count(slices, voxel):
    x, y, _ = np.meshgrid(np.linspace(-1, 1, 50), np.linspace(-1, 1, 24), np.arange(slices), indexing="ij")
    tissue = np.where(np.random.default_rng(0).random(x.shape) < 0.5, 0.45, 0.8) * (np.hypot(x, y) < 0.95)
    field, inside = np.exp(0.25 * x - 0.15 * y**2), tissue > 0
    grid = Grid(x.shape, np.diag([voxel, voxel, 4 * voxel, 1]))
    found = np.log(estimate_bias_field(np.float32(tissue * field), inside, grid).on(grid))
    assert np.std((found - np.log(field))[inside]) < 0.2 * np.std(np.log(field)[inside])
    assert found[inside].mean() == pytest.approx(0, abs=0.01)

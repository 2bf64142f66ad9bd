import numpy as np
import torch
from scipy import ndimage

from smore_bids.methods.stack import Stack
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.settings import Settings
from smore_bids.training.sampling import SplineVolume, any_axes, in_plane_axes


def test_look_ups_equal_scipys_spline_also_beyond_the_faces():
    rng = np.random.default_rng(0)
    volume, points = rng.random((17, 19, 21), dtype=np.float32), rng.uniform(-5, 25, (2, 4, 5, 6, 3))
    expected = ndimage.map_coordinates(volume, np.moveaxis(points, -1, 0), mode="reflect")
    np.testing.assert_allclose(
        SplineVolume(torch.from_numpy(volume))(torch.tensor(points).float()), expected, atol=1e-4
    )


def test_random_axes_are_orthonormal():
    axes = any_axes(50, torch.device("cpu"))
    torch.testing.assert_close(axes @ axes.mT, torch.eye(3).expand(50, 3, 3), atol=1e-4, rtol=0)


def test_training_degrades_only_the_listed_in_plane_directions():
    torch.manual_seed(0)
    first = in_plane_axes(torch.tensor([0.0, 30.0, 120.0]), 200)[:, 0]
    assert not first[:, 0].any()
    assert set((torch.atan2(first[:, 2], first[:, 1]).rad2deg().round() % 180).tolist()) == {0, 30, 120}


def test_steps_through_rectangular_pixels_are_equally_long_in_every_direction():
    stack = Stack(
        torch.zeros(4, 8, 8), SliceSelection.of(SliceProfile.truncation(), k=8, slices=4), (1.0, 2.0)
    )
    steps = stack.patch_steps(Settings(batch_size=40).recipe)()
    torch.testing.assert_close((steps * torch.tensor([0.5, 0.5, 1.0])).norm(dim=2), torch.full((40, 3), 0.5))

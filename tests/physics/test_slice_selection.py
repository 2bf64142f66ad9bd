import numpy as np
import pytest
import torch
from scipy import ndimage

from smore_bids.physics.bloch import bloch_profile
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection

PROFILES = [
    SliceProfile.named("gaussian", 1.0),
    SliceProfile.named("flat-top", 0.8),
    SliceProfile.truncation(),
    bloch_profile(1.1),
]


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.shape)
@pytest.mark.parametrize("k", [2.5, 4, 6.667])
class TestEveryProfile:
    def test_slices_are_centred_on_the_field_of_view(self, profile, k):
        matrix = SliceSelection.of(profile, k=k, slices=11).matrix[0]
        torch.testing.assert_close(matrix, matrix.flip(0, 1), atol=2e-3, rtol=0)
        torch.testing.assert_close(matrix.sum(1), torch.ones(11))

    def test_every_third_slice_is_an_acquisition_of_its_own(self, profile, k):
        acquisition = SliceSelection.of(profile, k=k, slices=11)
        for start in range(3):
            expected = acquisition.matrix[:, start::3]
            torch.testing.assert_close(acquisition.every(3, start).matrix, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("cycles_per_slice", [0.1, 0.3, 0.7])
def test_gaussian_damps_a_wave_by_its_fourier_transform(cycles_per_slice):
    acquisition = SliceSelection.of(SliceProfile.named("gaussian", 0.9), k=5, slices=21)
    wave = torch.cos(2 * torch.pi * cycles_per_slice * (torch.arange(105) - 52) / 5)
    sigma = 0.9 / 2.35482
    expected = np.exp(-2 * (np.pi * sigma * cycles_per_slice) ** 2)
    assert acquisition(wave.view(1, -1, 1))[0, 10, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("cycles_per_slice", "passed"), [(0.2, 1), (0.4, 1), (0.6, 0), (0.9, 0)])
def test_truncation_passes_only_what_lies_below_nyquist(cycles_per_slice, passed):
    acquisition = SliceSelection.of(SliceProfile.truncation(), k=3, slices=81)
    wave = torch.cos(2 * torch.pi * cycles_per_slice * (torch.arange(243) - 121) / 3)
    assert acquisition(wave.view(1, -1, 1))[0, 40, 0] == pytest.approx(passed, abs=0.03)


def test_a_measured_gaussian_acts_as_the_analytic_one():
    positions = np.linspace(-3, 3, 301)
    measured = SliceProfile.measured(positions + 7, np.exp2(-((2 * positions / 1.2) ** 2)))
    matrices = [
        SliceSelection.of(p, k=4, slices=9).matrix for p in (measured, SliceProfile.named("gaussian", 1.2))
    ]
    torch.testing.assert_close(*matrices, atol=2e-4, rtol=0)
    assert (measured.width, measured.power) == pytest.approx((1.2, 2), abs=0.01)


def test_interpolation_is_scipys_cubic_zoom():
    slices = np.random.default_rng(0).random((9, 4), dtype=np.float32)
    result = SliceSelection.of(PROFILES[0], k=3, slices=9).interpolate(torch.from_numpy(slices)[None])[0]
    np.testing.assert_allclose(
        result, ndimage.zoom(slices, (3, 1), mode="nearest", grid_mode=True), atol=1e-4
    )

import numpy as np
import pytest
from skimage.metrics import structural_similarity

from smore_bids.evaluation.fidelity import ssim
from smore_bids.evaluation.sharpness import s3_index, spatial_map, spectral_map
from smore_bids.physics.bloch import bloch_profile


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (0.25, (0.567204, 0.403556, 0.397514, 0.654284)),
        (1, (0.002234, 0.153624, 0.015408, 0.027081)),
        (3, (0.001125, 0.063949, 0.008087, 0.012295)),
    ],
)
def test_s3_matches_the_published_code(width, expected):
    """The answers come from the authors' Matlab code, run under Octave."""
    i, j = np.indices((32, 40))
    disc = 20 + 200 / (1 + np.exp((np.hypot(i - 15.5, j - 19.5) - 10) / width))
    s1, s2 = spectral_map(disc), spatial_map(disc)
    assert (s1.mean(), s2.mean(), np.sqrt(s1 * s2).mean(), s3_index(disc)) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("shape", [(9, 13), (37, 50), (63, 64)])
def test_s3_takes_any_size_and_gives_a_flat_image_zero(shape):
    assert s3_index(np.full(shape, 90.0)) == 0
    assert s3_index(255.0 * np.random.default_rng(0).integers(2, size=shape)) > 0.9


def test_ssim_agrees_with_scikit_image():
    rng = np.random.default_rng(0)
    truth = 900 * rng.random((66, 16, 18))
    image, mask = truth + 200 * rng.standard_normal(truth.shape), rng.random(truth.shape) < 0.4
    _, expected = structural_similarity(truth, image, data_range=truth.max(), full=True)
    assert ssim(image, truth, mask) == pytest.approx(expected[mask].mean(), abs=1e-9)


def test_a_small_flip_excites_the_fourier_transform_of_the_pulse():
    times, profile = np.linspace(-0.5, 0.5, 200), bloch_profile(1.0, flip_degrees=2)
    pulse = np.sinc(2.7 * times) * np.hamming(200)
    spectrum = np.abs(np.cos(2 * np.pi * 2.7 * np.linspace(-2, 2, 257)[:, None] * times) @ pulse)
    np.testing.assert_allclose(profile.table, spectrum / spectrum.max(), atol=0.01)
    assert np.interp(0.5, np.linspace(-profile.reach, profile.reach, 257), profile.table) == pytest.approx(
        0.5, abs=0.01
    )

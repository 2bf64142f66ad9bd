import math

import numpy as np
import pytest
import torch

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.methods.fourier_burst import fourier_burst_accumulation
from smore_bids.networks.edsr import paper_blur
from smore_bids.settings import Settings


def test_blur_is_a_gaussian_of_length_and_fwhm_k():
    taps = np.exp2(-((2 * np.arange(-2, 3) / 5) ** 2))
    np.testing.assert_allclose(paper_blur(5, 11)[5], np.pad(taps / taps.sum(), 3), atol=1e-6)


def test_a_blur_of_even_length_does_not_shift():
    assert paper_blur(4, 11)[5] @ torch.arange(11.0) == pytest.approx(5)


def test_fusion_with_exponent_zero_is_the_mean():
    estimates = torch.rand(3, 6, 7, 8)
    torch.testing.assert_close(fourier_burst_accumulation(list(estimates), 0), estimates.mean(0))


@pytest.mark.parametrize("exponent", [11, math.inf])
def test_fusion_keeps_each_wave_from_the_estimate_that_has_it_strongest(exponent):
    z, y, _ = torch.meshgrid(*[torch.arange(16) * torch.pi / 8] * 3, indexing="ij")
    first, second = torch.cos(3 * z + 1), torch.sin(2 * y)
    fused = fourier_burst_accumulation([1e4 * (first + 0.3 * second), 1e4 * (0.2 * first + second)], exponent)
    torch.testing.assert_close(fused / 1e4, first + second, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("preset", "rotations"), [("paper", [0, 90]), ("paper", [35]), ("edsr", [0, 90])])
def test_the_papers_systems_beat_b_spline_at_any_angle(preset, rotations):
    case = Case.of(head_phantom((40, 44, 40)), k=4)
    settings = Settings(preset=preset, steps=2, batch_size=4, inference_rotations=rotations)
    assert case.gain(case.enhanced(settings)) > (0.7 if preset == "paper" else 0.1)

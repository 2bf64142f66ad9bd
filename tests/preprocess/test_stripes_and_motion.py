import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids.evaluation.simulation import simulate
from smore_bids.image.intensity import IntensityScale
from smore_bids.preprocess.motion import packet_shift
from smore_bids.preprocess.stripes import stripe_gain
from tests.support import SHARED, needs_shared, small_case, voxels


def stack_of(image):
    return np.moveaxis(IntensityScale.of(voxels(image)).normalise(voxels(image)), 2, 0)


@pytest.fixture
def stack():
    return stack_of(small_case(3, (88, 104, 84), noise=0.01).scan)


def test_a_clean_scan_has_no_stripes_and_no_motion(stack):
    assert stripe_gain(stack) is None
    assert np.hypot(*packet_shift(stack)) < 0.15


@pytest.mark.parametrize("across", [np.ones(104), np.linspace(-1.5, 1.5, 104)], ids=["uniform", "varying"])
def test_stripes_are_found_with_their_sign_and_size(stack, across):
    injected = np.broadcast_to(0.04 * (-1.0) ** np.arange(len(stack))[:, None, None] * across, stack.shape)
    found, tissue = np.log(stripe_gain(np.float32(stack * np.exp(injected)))), stack > 0.3
    assert np.std((found - injected)[tissue]) < 0.6 * np.std(injected[tissue])


def test_the_shift_between_packets_is_measured_and_a_steady_drift_is_not(stack):
    moved = [ndimage.shift(s, (1.2 * (i % 2) + 0.3 * i - 4, -0.6 * (i % 2))) for i, s in enumerate(stack)]
    np.testing.assert_allclose(packet_shift(np.array(moved)), [1.2, -0.6], atol=0.15)


@needs_shared
@pytest.mark.parametrize("axis", range(3))
def test_anatomy_that_happens_to_alternate_is_not_taken_for_stripes(axis):
    brain = nib.load(SHARED / "benchmark/ms19_FLAIR.nii.gz")
    for profile in ("gaussian", "flat-top", "bloch"):
        slices = voxels(simulate(brain, k=6, axis=axis, profile=profile).scan)
        assert stripe_gain(np.moveaxis(IntensityScale.of(slices).normalise(slices), axis, 0)) is None


@needs_shared
def test_real_stripes_and_real_motion_are_told_from_still_scans():
    still, striped, fetus = (
        stack_of(nib.load(SHARED / "acquired" / name[:6] / "anat" / f"{name}.nii.gz"))
        for name in ("sub-01_T1w", "sub-04_T1w", "sub-05_run-1_T2w")
    )
    assert stripe_gain(still) is None
    assert stripe_gain(striped / stripe_gain(striped)) is None
    assert np.hypot(*packet_shift(still)) < 0.2 < 1 < np.hypot(*packet_shift(fetus))

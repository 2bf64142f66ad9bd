from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from smore_bids import Settings, enhance
from smore_bids.evaluation.cases import Case, in_voxel_units
from smore_bids.evaluation.fidelity import object_mask, psnr
from smore_bids.evaluation.phantom import head_phantom
from tests.support import SHARED, UNTUNED, needs_shared, small_case, voxels


@pytest.mark.parametrize(
    "options",
    [
        {"k": 1.2, "noise": 0.05},
        {"k": 5.5, "profile": "bloch", "width": 0.8, "noise": 0.02},
        {"k": 12, "profile": "flat-top"},
        {"k": 2, "width": 2},
        {"k": 2, "width": 4, "profile": "flat-top", "noise": 0.02},
        {"k": 3, "profile": "truncation", "noise": 0.02},
    ],
    ids=str,
)
def test_the_defaults_beat_b_spline_end_slices_included(options):
    case = Case.of(head_phantom().slicer[28:60, 20:52], **options)
    assert replace(case, mask=object_mask(case.truth)).gain(case.enhanced(UNTUNED)) > 0.3


@pytest.mark.parametrize("noise", [0, 0.01])
def test_no_structure_is_invented_along_a_rod(noise):
    x, y, _ = np.indices((32, 32, 100))
    rods = ndimage.gaussian_filter(np.float32(np.hypot(x % 12 - 6, y % 12 - 6) < 4), 0.6)
    case = Case.of(nib.Nifti1Image(rods, np.eye(4)), k=10, noise=noise)
    assert np.std(case.enhanced(UNTUNED) - rods) < 1.05 * noise + 1e-4


@pytest.mark.parametrize("zoom", [(0.5, 1), (2, 2)], ids=["rectangular", "zero-filled"])
def test_pixels_of_another_size_than_the_resolution_work(zoom):
    truth = ndimage.zoom(voxels(head_phantom())[32:56, 24:48, 10:70], (*zoom, max(zoom)))
    image = nib.Nifti1Image(truth, np.diag([1 / zoom[0], 1 / zoom[1], 1 / max(zoom), 1]))
    case = Case.of(image, k=4 * max(zoom), profile="flat-top")
    assert case.gain(case.enhanced(replace(UNTUNED, steps=2, patch_size=16))) > 1


def test_training_from_scratch_learns_from_the_scan_alone():
    case = Case.of(head_phantom((48, 52, 48)), k=3)
    settings = Settings(
        from_scratch=True,
        steps=40,
        batch_size=8,
        patch_size=16,
        inference_rotations=[0, 90],
        slice_profile="gaussian",
    )
    assert case.gain(case.enhanced(settings)) > 1.5


def test_a_seed_fixes_the_result_and_spares_the_callers_random_state():
    settings, scan = replace(UNTUNED, steps=2, patch_size=8), small_case().scan
    first = enhance(scan, settings)
    other = enhance(scan, replace(settings, seed=1))
    state = torch.manual_seed(99).get_state()
    again = enhance(scan, settings)
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(voxels(first.image), voxels(again.image))
    assert first.checkpoints == again.checkpoints
    assert all(first.checkpoints[role] != other.checkpoints[role] for role in ("SAA", "SSR"))


def test_progress_adds_up_to_one():
    shares = []
    enhance(
        small_case().scan, Settings(preset="fast", steps=2, patch_size=8, n4=False), progress=shares.append
    )
    assert sum(shares) == pytest.approx(1)


def test_the_checks_notice_a_wrong_profile_and_say_when_they_do_not_apply():
    scan = small_case(3, (40, 44, 60), profile="flat-top", width=0.8).scan
    right, wrong = (
        enhance(scan, replace(UNTUNED, slice_profile=shape, slice_thickness=mm)).provenance["Quality"]
        for shape, mm in [("flat-top", 2.4), ("gaussian", 6)]
    )
    assert right["DroppedSliceGain"] > max(wrong["DroppedSliceGain"], 1)
    assert right["ReacquisitionPSNR"] > 35
    few = enhance(small_case(10, (32, 36, 60)).scan, UNTUNED).provenance["Quality"]
    assert (few["DroppedSliceGain"], "needs 7 slices" in few["DroppedSliceNote"]) == (None, True)


@needs_shared
def test_a_real_brain_scores_as_published_and_stripes_cost_little():
    case = Case.of(in_voxel_units(nib.load(SHARED / "benchmark/ms19_FLAIR.nii.gz")), k=4)
    settings = replace(UNTUNED, slice_profile="gaussian")
    clean, scan = case.gain(case.enhanced(settings)), case.simulation.scan
    striped = nib.Nifti1Image(voxels(scan) * np.float32(1 + 0.04 * (-1) ** np.arange(32)), scan.affine)
    assert psnr(case.baseline, case.truth, case.mask) == pytest.approx(18.92, abs=0.02)
    assert clean > 4.1
    assert case.gain(voxels(enhance(striped, settings).image)) > clean - 0.2


@needs_shared
def test_dropped_slices_of_an_acquired_scan_are_predicted_well():
    scan = nib.load(SHARED / "acquired/sub-04/anat/sub-04_T1w.nii.gz").slicer[104:152]
    assert enhance(scan, UNTUNED).provenance["Quality"]["DroppedSliceGain"] > 2


@needs_shared
def test_the_uncertainty_map_ranks_the_true_error_better_than_the_gradient_and_has_its_size():
    case = Case.of(in_voxel_units(nib.load(SHARED / "benchmark/clinical_T2w.nii.gz"), crop=64), k=3)
    result = enhance(case.simulation.scan, replace(UNTUNED, save_uncertainty=True))
    volume = voxels(result.image)
    error, guess = np.abs(volume - case.truth)[case.mask], voxels(result.uncertainty)[case.mask]
    gradient = ndimage.gaussian_gradient_magnitude(volume, 0.7)[case.mask]
    assert stats.spearmanr(guess, error)[0] > stats.spearmanr(gradient, error)[0] + 0.03
    assert guess.mean() == pytest.approx(error.mean(), rel=0.3)

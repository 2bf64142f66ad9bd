import nibabel as nib
import numpy as np
import pytest

from smore_bids import enhance
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.intensity import IntensityScale
from smore_bids.preprocess.bad_slices import find_bad_slices
from tests.support import SHARED, UNTUNED, needs_shared, small_case, voxels

SCAN = small_case(3, (44, 48, 54), noise=0.005).scan
FAULTS = {
    "empty": lambda scan: 0,
    "partly empty": lambda scan: scan[..., 7] * (np.arange(48) < 24),
    "repeated": lambda scan: scan[..., 6],
    "dark": lambda scan: 0.5 * scan[..., 7],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_slice_is_named_filled_and_not_amplified(fault):
    scan = voxels(SCAN).clip(1)
    clean = voxels(enhance(nib.Nifti1Image(scan, SCAN.affine), UNTUNED).image)
    scan[..., 7] = FAULTS[fault](scan)
    result = enhance(nib.Nifti1Image(scan, SCAN.affine), UNTUNED)
    assert result.provenance["Quality"]["BadSlices"] == [{"Index": 7, "Fault": fault}]
    assert f"7 ({fault})" in result.provenance["Warnings"][0]
    ratios = voxels(result.image).mean((0, 1)) / clean.mean((0, 1))
    np.testing.assert_allclose(ratios[15:30], 1, atol=0.04)


@needs_shared
def test_no_slice_of_a_sound_scan_is_bad_not_even_in_the_fissure_or_in_a_spinal_disc():
    stacks = [np.moveaxis(voxels(nib.load(path)), 2, 0) for path in SHARED.glob("acquired/*/anat/*.nii.gz")]
    for name, axis in [("benchmark/ms19_FLAIR", 0), ("benchmark/seg3d_T1w", 0), ("pretrain/sctspine_T2w", 1)]:
        image = nib.load(SHARED / f"{name}.nii.gz")
        stacks += [np.moveaxis(voxels(simulate(image, k=k, axis=axis).scan), axis, 0) for k in (3, 4, 5)]
    assert [find_bad_slices(IntensityScale.of(stack).normalise(stack)) for stack in stacks] == [{}] * 19

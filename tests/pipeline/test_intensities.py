from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
import pytest

from smore_bids import Settings, SmoreError, enhance
from smore_bids.image.nifti import write_image
from tests.support import INTERPOLATE, UNTUNED, small_case, voxels

SCAN = small_case().scan


def enhanced(array, settings=UNTUNED):
    return enhance(nib.Nifti1Image(array, SCAN.affine), settings)


@cache
def plain(settings=UNTUNED):
    return voxels(enhanced(voxels(SCAN), settings).image)


@pytest.mark.parametrize("scale", [1e-4, 1e6])
def test_the_scale_passes_through_fine_tuning(scale):
    settings = replace(UNTUNED, steps=2, patch_size=8)
    scaled = voxels(enhanced(voxels(SCAN) * np.float32(scale), settings).image) / scale
    assert np.std(scaled - plain(settings)) < 2


@pytest.mark.parametrize("offset", [5000, -700])
def test_an_offset_changes_nothing_in_the_object(offset):
    result, tissue = voxels(enhanced(voxels(SCAN) + offset).image) - offset, plain() > 50
    assert np.std((result - plain())[tissue]) < 2


def test_n4_ignores_scale_and_offset():
    settings = replace(INTERPOLATE, n4=True)
    result = (voxels(enhanced(voxels(SCAN) * 1e3 - 4e5, settings).image) + 4e5) / 1e3
    assert np.std((result - plain(settings))[plain(settings) > 50]) < 2


@pytest.mark.parametrize(
    ("dtype", "gain", "offset", "slope"),
    [(np.uint8, 0.25, 0, 1), (np.int16, 1, 0, 45), (np.uint16, 65, 0, 1), (np.int16, 65, -32768, 1)],
)
def test_integers_come_out_as_float32_on_their_scale(dtype, gain, offset, slope, tmp_path):
    image = nib.Nifti1Image(np.rint(voxels(SCAN) * gain + offset).astype(dtype), SCAN.affine)
    image.header.set_slope_inter(slope, 0)
    image.to_filename(tmp_path / "scan.nii.gz")
    result = enhance(nib.load(tmp_path / "scan.nii.gz"), INTERPOLATE).image
    assert result.get_data_dtype() == np.float32
    error = (voxels(result) / slope - offset) / gain - plain(INTERPOLATE)
    assert np.abs(error[plain(INTERPOLATE) > 100]).max() < 5


def test_padding_and_a_hot_voxel_do_not_disturb_the_rest():
    array = voxels(SCAN)
    array[:2, :2], array[16, 1, 0] = -32768, 20000
    assert np.std((voxels(enhanced(array).image) - plain())[8:-8, 12:-8, 12:]) < 5


def test_nan_and_infinity_are_counted_and_reach_neither_n4_nor_the_loss():
    array = voxels(SCAN)
    array[0, 0, 0], array[16, 18, 5], array[3, 3, 3] = np.inf, np.nan, -np.inf
    result = enhanced(array, replace(UNTUNED, n4=True, steps=2, patch_size=8))
    assert result.provenance["Quality"]["NonFiniteVoxels"] == 3
    assert np.corrcoef(voxels(result.image).ravel(), plain().ravel())[0, 1] > 0.97


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_skull_stripped_scan_keeps_its_mask_exactly(dtype, tmp_path):
    array = voxels(SCAN) * (voxels(SCAN) > 300)
    write_image(enhanced(array, replace(UNTUNED, output_dtype=dtype)).image, tmp_path / "out.nii.gz")
    saved = nib.load(tmp_path / "out.nii.gz")
    assert saved.get_data_dtype() == dtype
    np.testing.assert_array_equal(np.sign(voxels(saved)), np.sign(array).repeat(4, 2))


def test_int16_is_within_one_step_of_float32(tmp_path):
    write_image(
        enhanced(voxels(SCAN), replace(INTERPOLATE, output_dtype="int16")).image, tmp_path / "out.nii"
    )
    exact = plain(INTERPOLATE)
    np.testing.assert_allclose(voxels(nib.load(tmp_path / "out.nii")), exact, atol=exact.max() / 32767)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((16, 16, 5), np.float32), "no contrast"),
        (np.full((16, 16, 5), 7, np.int16), "every voxel is 7"),
        (np.full((16, 16, 5), np.nan, np.float32), "no finite voxel"),
        (np.ones((16, 16, 5, 3), np.float32), "4-D series"),
        (np.ones((16, 16, 5), np.complex64), "complex"),
    ],
)
def test_what_is_no_scan_is_refused(array, cause):
    with pytest.raises(SmoreError, match=cause):
        enhanced(array, Settings())


def test_the_callers_image_is_left_alone():
    array = voxels(SCAN)
    array[0, 0, 0] = np.nan
    before = array.copy()
    enhanced(array, INTERPOLATE)
    np.testing.assert_array_equal(array, before)

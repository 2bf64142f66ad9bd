from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch

from smore_bids import SmoreError, enhance
from tests.support import INTERPOLATE, UNTUNED, small_case, voxels, write_scan

SCAN = small_case().scan
MEAN = voxels(SCAN).mean()


def test_the_voxels_are_the_images_own_whatever_its_file_name(tmp_path):
    other = write_scan(tmp_path / "other.nii.gz", nib.Nifti1Image(3 * voxels(SCAN), SCAN.affine))
    image = nib.load(write_scan(tmp_path / "scan.nii.gz"))
    image.set_filename(other)
    assert voxels(enhance(image, INTERPOLATE).image).mean() == pytest.approx(MEAN, rel=0.02)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_edits_through_get_fdata_count(tmp_path, dtype):
    image = nib.load(write_scan(tmp_path / "scan.nii.gz"))
    image.get_fdata(dtype=dtype)[:] *= 2
    assert voxels(enhance(image, INTERPOLATE).image).mean() == pytest.approx(2 * MEAN, rel=0.02)


def test_a_path_is_refused_with_the_cure():
    with pytest.raises(SmoreError, match=r"nibabel\.load"):
        enhance("scan.nii.gz")


def test_an_int16_result_has_true_intensities_in_memory_and_when_nibabel_saves_it(tmp_path):
    image = enhance(SCAN, replace(INTERPOLATE, output_dtype="int16")).image
    nib.save(image, tmp_path / "out.nii.gz")
    saved = nib.load(tmp_path / "out.nii.gz")
    assert (saved.get_data_dtype(), saved.dataobj.inter) == (np.int16, 0)
    assert [image.get_fdata().mean(), saved.get_fdata().mean()] == pytest.approx([MEAN, MEAN], rel=0.02)


def test_two_threads_get_the_result_of_one():
    settings = replace(UNTUNED, steps=2, patch_size=8, threads=1)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: voxels(enhance(SCAN, settings).image), range(2)))
    for result in results:
        np.testing.assert_array_equal(result, voxels(enhance(SCAN, settings).image))


def test_a_callers_precision_setting_is_no_obstacle():
    before, torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.conv.fp32_precision, "ieee"
    try:
        assert enhance(SCAN, INTERPOLATE).image.shape == (32, 36, 40)
    finally:
        torch.backends.cudnn.conv.fp32_precision = before

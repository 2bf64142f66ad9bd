from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids import enhance
from smore_bids.cli.bids_app import main
from tests.support import INTERPOLATE, anat_path, voxels, write_dataset, write_scan

X, Y, Z = np.meshgrid(
    *((np.arange(n) - (n - 1) / 2) * s for n, s in [(80, 2.5), (80, 2.5), (28, 5)]), indexing="ij"
)
AFFINE, HEAD = np.diag([2.5, 2.5, 5, 1]), (X / 70) ** 2 + (Y / 88) ** 2 + (Z / 62) ** 2 < 1
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=X.shape), (1, 1, 0.4))
TISSUE = HEAD * (100 + 10 * TEXTURE / TEXTURE.std()) + 1
FROM_LESION = np.sqrt((X + 32) ** 2 + (Y - 10) ** 2 + Z**2)


def enhanced(array, n4):
    return voxels(enhance(nib.Nifti1Image(np.float32(array), AFFINE), replace(INTERPOLATE, n4=n4)).image)[
        ..., ::2
    ]


def contrast(array):
    return np.median(array[FROM_LESION < 22]) / np.median(array[FROM_LESION[::-1] < 22]) - 1


@pytest.mark.parametrize("gain", [1.8, 1.3, 0.6])
@pytest.mark.parametrize(("n4", "share"), [(None, 0.97), (True, 0.85)])
def test_a_lesion_of_150_ml_keeps_its_contrast(gain, n4, share):
    scan = TISSUE * np.where(FROM_LESION < 33, gain, 1)
    assert contrast(enhanced(scan, n4)) / contrast(scan) > share


@pytest.mark.parametrize(
    "field", [X / 250 + Z / 500, (X**2 + Y**2) / 20000, np.sin(X / 60) * np.cos(Y / 90) / 4]
)
def test_n4_removes_two_thirds_of_a_smooth_field(field):
    inner = ndimage.binary_erosion(HEAD, iterations=2)
    left = np.log(enhanced(TISSUE * np.exp(field), True) / enhanced(TISSUE, False))
    assert left[inner].std() < field[inner].std() / 3


@pytest.mark.parametrize(("air", "rim"), [(0, False), (2048, False), (2048, True)])
def test_signed_inversion_recovery_keeps_its_contrast(air, rim):
    fluid, white = (X / 12) ** 2 + (Y / 30) ** 2 + (Z / 15) ** 2 < 1, HEAD & (TEXTURE < 0)
    scan = (
        air + np.where(fluid, -400, HEAD * 100 + white * 150) + np.random.default_rng(0).normal(0, 5, X.shape)
    )
    result = enhanced(scan * (np.maximum(abs(X), abs(Y)) < 96 if rim else 1), True)
    inner = ndimage.binary_erosion(white & ~fluid, np.ones((3, 3, 1)))
    assert np.median(result[inner]) - air == pytest.approx(250, rel=0.15)


def test_a_lesion_mask_in_the_dataset_protects_a_lesion_that_has_no_edge(tmp_path):
    scan, kept = TISSUE * (1 + 0.5 * np.exp(-((FROM_LESION / 32) ** 2))), []
    root = write_dataset(tmp_path / "bids")
    for subject in ("sub-1", "sub-2"):
        write_scan(anat_path(root, f"{subject}_FLAIR.nii"), nib.Nifti1Image(np.float32(scan), AFFINE))
    write_scan(
        anat_path(root, "sub-2_label-lesion_roi.nii"), nib.Nifti1Image(np.uint8(FROM_LESION < 55), AFFINE)
    )
    assert main([str(root), str(tmp_path / "out"), "participant", "--preset", "bspline", "--n4"]) == 0
    for subject in ("sub-1", "sub-2"):
        result = nib.load(anat_path(tmp_path / "out", f"{subject}_desc-smore_FLAIR.nii.gz"))
        kept.append(contrast(voxels(result)[..., ::2]) / contrast(scan))
    assert kept[0] < 0.85 < kept[1]

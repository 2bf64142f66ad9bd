import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids.image.geometry import Grid
from smore_bids.image.labels import read_labels, resample_labels
from smore_bids.image.resampling import resample_nearest
from smore_bids.methods.fine_registration import rigid_matrix
from tests.support import SHARED, needs_shared, small_case, smore, voxels, write_scan


def dice(a, b):
    return 2 * np.sum((a != 0) & (a == b)) / (np.count_nonzero(a) + np.count_nonzero(b))


@pytest.mark.parametrize("seed", range(6))
def test_touching_labels_keep_their_values_and_volumes_and_get_no_gaps(seed):
    rng, fine = np.random.default_rng(seed), Grid((48, 48, 48), np.diag([1, -1, 1, 1.0]))
    radius = np.linalg.norm(np.moveaxis(np.indices(fine.shape), 0, -1) - rng.uniform(22, 26, 3), axis=-1)
    truth = np.select([radius < 9, radius < 16], [1007, -4]).astype(np.int32)
    thick = fine.with_spacing(np.roll([1, 1, rng.uniform(2, 5)], seed))
    thick = thick.before(rigid_matrix(rng.uniform(-0.04, 0.04, 6) * (seed % 2)))
    drawn = resample_nearest(truth, fine, thick)
    back = resample_labels(drawn, thick, fine)
    assert set(np.unique(back)) == {-4, 0, 1007} and back[radius < 13].all()
    for label in (-4, 1007):
        assert np.sum(back == label) == pytest.approx(np.sum(drawn == label) * thick.spacing.prod(), rel=0.03)
    assert dice(back, truth) > dice(resample_nearest(drawn, thick, fine), truth)


@needs_shared
@pytest.mark.parametrize("k", [3, 5])
def test_real_lesions_keep_their_volume_both_ways_and_none_is_lost(k):
    image = nib.load(SHARED / "benchmark/ms19_lesions.nii.gz")
    truth, fine = read_labels(image), Grid.of(image)
    thick = fine.with_spacing(fine.spacing * [1, 1, k])
    drawn = resample_labels(truth, fine, thick)
    back, nearest = resample_labels(drawn, thick, fine), resample_nearest(drawn, thick, fine)
    assert [k * int(drawn.sum()), int(back.sum())] == pytest.approx([int(truth.sum())] * 2, rel=0.03)
    lesions, count = ndimage.label(truth, np.ones((3, 3, 3)))
    assert ndimage.maximum(ndimage.maximum_filter(nearest, 3), lesions, range(1, count + 1)).all()
    assert dice(back, truth) > dice(nearest, truth)


def test_the_command_writes_labels_on_the_grid_and_refuses_a_grey_image(tmp_path, capsys):
    case = small_case()
    like = write_scan(tmp_path / "fine.nii.gz", case.truth)
    mask = write_scan(
        tmp_path / "mask.nii.gz", nib.Nifti1Image(np.uint8(voxels(case.scan) > 500) * 2, case.scan.affine)
    )
    assert smore("mask", mask, "--like", like, "-o", tmp_path / "out.nii.gz") == 0
    out = nib.load(tmp_path / "out.nii.gz")
    assert (out.shape, out.get_data_dtype(), voxels(out).max()) == (case.truth.shape, np.uint8, 2)
    np.testing.assert_allclose(out.affine, case.truth.affine)
    assert (
        smore("mask", write_scan(tmp_path / "grey.nii.gz"), "--like", like, "-o", tmp_path / "no.nii") == 65
    )
    assert "grey.nii.gz: failed: is no mask" in capsys.readouterr().err

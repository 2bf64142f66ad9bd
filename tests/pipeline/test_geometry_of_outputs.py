import itertools

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids import Settings, SmoreError, enhance
from smore_bids.image.ants_loader import load_ants
from smore_bids.image.nifti import write_image
from tests.support import INTERPOLATE, UNTUNED, small_case, voxels

OBLIQUE = nib.affines.from_matvec(
    Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix(), [9, -7, 30]
)
ORDERS = [
    np.c_[order, flips]
    for order in itertools.permutations(range(3))
    for flips in itertools.product((1, -1), repeat=3)
]


def marker_scan(affine, shape=(20, 24, 23), centre=(9.3, 12.6, 10.4)):
    """A Gaussian blob, and its position in the world."""
    distance = sum(
        ((i - c) / s) ** 2 for i, c, s in zip(np.indices(shape), centre, (2.5, 2.5, 1.3), strict=True)
    )
    return nib.Nifti1Image(np.float32(np.exp(-distance / 2)), affine), nib.affines.apply_affine(
        affine, centre
    )


def marker_error(image, position):
    """In output voxels."""
    found = ndimage.center_of_mass(voxels(image).clip(0.02) - 0.02)
    return np.abs(found - nib.affines.apply_affine(np.linalg.inv(image.affine), position)).max()


def test_a_marker_stays_put_in_all_48_axis_orders():
    scan, position = marker_scan(OBLIQUE @ np.diag([1, 1, 5.5, 1]))
    for order in ORDERS:
        result = enhance(scan.as_reoriented(order), INTERPOLATE).image
        assert np.array(result.shape)[order[:, 0]].tolist() == [20, 24, 126]
        assert marker_error(result, position) < 0.05


@pytest.mark.parametrize(("order", "k"), [(ORDERS[0], 5.5), (ORDERS[21], 2.3), (ORDERS[46], 4)])
def test_the_networks_do_not_move_a_marker(order, k):
    scan, position = marker_scan(OBLIQUE @ np.diag([1, 1, k, 1]))
    settings = Settings(preset="fast", steps=0, n4=False, slice_profile="flat-top")
    assert marker_error(enhance(scan.as_reoriented(order), settings).image, position) < 0.05


@pytest.mark.parametrize("slices", [2, 3])
def test_very_few_slices_work(slices):
    scan = small_case().scan.slicer[:, :, 4 : 4 + slices]
    result = enhance(scan, Settings(preset="fast", steps=1, patch_size=8)).image
    assert result.shape == (32, 36, 4 * slices)
    assert voxels(result).mean() == pytest.approx(voxels(scan).mean(), rel=0.05)


def test_a_shear_is_kept_and_no_qform_contradicts_it():
    affine = np.array([[1, 0, 0, 0], [0, 1, 1.5, 0], [0, 0, 4, 0], [0, 0, 0, 1.0]])
    scan, position = marker_scan(affine)
    scan.set_qform(affine, 1)
    result = enhance(scan, Settings(preset="bspline")).image
    np.testing.assert_allclose(result.affine[:3, 2], affine[:3, 2] / np.hypot(1.5, 4), atol=1e-6)
    assert result.header["qform_code"] == 0
    assert marker_error(enhance(scan, INTERPOLATE).image, position) < 0.05


def test_a_contradictory_header_follows_the_sform_and_comes_out_consistent(tmp_path):
    scan, _ = marker_scan(OBLIQUE @ np.diag([1, 1, 4, 1]))
    scan.set_qform(np.diag([2, 2, 2, 1]), 1, update_affine=False)
    scan.header["sform_code"] = 4
    scan.header.set_xyzt_units("mm", "sec")
    result = enhance(scan, INTERPOLATE)
    write_image(result.image, tmp_path / "out.nii.gz")
    header = nib.load(tmp_path / "out.nii.gz").header
    assert "sform disagrees" in result.provenance["Warnings"][0]
    assert (header["sform_code"], header["qform_code"], header.get_xyzt_units()) == (4, 1, ("mm", "sec"))
    np.testing.assert_allclose(header.get_qform(), header.get_sform(), atol=1e-4)
    np.testing.assert_allclose(load_ants().image_read(str(tmp_path / "out.nii.gz")).spacing, 1, atol=1e-5)


@pytest.mark.parametrize("scale", [0.05, 10])
def test_only_the_ratios_of_voxel_sizes_matter(scale):
    scan = small_case().scan
    scaled = nib.Nifti1Image(voxels(scan)[..., None], np.diag([scale] * 3 + [1]) @ scan.affine)
    np.testing.assert_allclose(
        voxels(enhance(scaled, UNTUNED).image), voxels(enhance(scan, UNTUNED).image), atol=0.5
    )


def test_output_resolution_is_isotropic_and_keeps_the_marker():
    scan, position = marker_scan(OBLIQUE @ np.diag([0.5, 0.5, 3, 1]))
    result = enhance(scan, Settings(preset="bspline", n4=False, output_resolution=0.8)).image
    assert result.shape == (12, 15, 86)
    np.testing.assert_allclose(result.header.get_zooms(), 0.8, atol=1e-6)
    assert marker_error(result, position) < 0.05


def test_a_reference_gives_its_grid_and_zero_beyond_the_scan(tmp_path):
    scan, position = marker_scan(np.diag([1, 1, 3, 1.0]))
    affine = OBLIQUE.copy()
    affine[:3, 3] = position - OBLIQUE[:3, :3] @ [24, 24, 24]
    nib.save(nib.Nifti1Image(np.zeros((48, 48, 48), np.uint8), affine), tmp_path / "grid.nii")
    result = enhance(scan, Settings(preset="bspline", n4=False, reference=tmp_path / "grid.nii")).image
    np.testing.assert_allclose(result.affine, affine, atol=1e-5)
    assert marker_error(result, position) < 0.05
    assert 0.2 < np.mean(voxels(result) == 0) < 0.9


def test_a_reference_elsewhere_is_refused(tmp_path):
    nib.save(
        nib.Nifti1Image(np.zeros((9, 9, 9), np.uint8), nib.affines.from_matvec(np.eye(3), [900, 0, 0])),
        tmp_path / "far.nii",
    )
    with pytest.raises(SmoreError, match=r"far\.nii: the reference does not overlap"):
        enhance(small_case().scan, Settings(reference=tmp_path / "far.nii"))

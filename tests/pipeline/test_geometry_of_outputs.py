import itertools
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids import Settings, SmoreError, enhance
from smore_bids.errors import UnsuitableScanError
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


def test_a_shear_is_kept():
    affine = np.array([[1, 0, 0, 0], [0, 1, 1.5, 0], [0, 0, 4, 0], [0, 0, 0, 1.0]])
    scan, position = marker_scan(affine)
    scan.set_qform(affine, 1)
    result = enhance(scan, Settings(preset="bspline")).image
    np.testing.assert_allclose(result.affine[:3, 2], affine[:3, 2] / np.hypot(1.5, 4), atol=1e-6)
    assert marker_error(enhance(scan, INTERPOLATE).image, position) < 0.05


def random_header(rng, sform_code, qform_code):
    """The forms differ by a rigid motion, a slight shear or not at all."""
    sizes = np.roll([1, 1, rng.uniform(2, 6)], roll := rng.integers(3)) * rng.uniform(0.5, 2)

    def placed():
        turn = Rotation.random(random_state=rng).as_matrix() * rng.choice([-1, 1], 3)
        return nib.affines.from_matvec(turn * sizes, rng.uniform(-80, 80, 3))

    qform = placed()
    sheared = qform @ (np.eye(4) + 0.01 * np.outer(np.eye(4)[roll], np.eye(4)[(roll + 2) % 3]))
    header = nib.Nifti1Header()
    header.set_data_shape((20, 24, 23))
    header.set_qform(qform, qform_code)
    header.set_sform([qform, placed(), sheared][rng.integers(3 if qform_code else 2)], sform_code)
    return header


@pytest.mark.parametrize(("sform_code", "qform_code"), list(itertools.product([0, 1, 2, 4], [0, 1, 2]))[1:])
def test_nibabel_and_ants_each_find_the_result_on_its_source(sform_code, qform_code, tmp_path):
    rng, ants = np.random.default_rng([sform_code, qform_code]), load_ants()
    source, output = tmp_path / "in.nii", tmp_path / "out.nii"
    for resolution in [None, None, 1.7] * 2:
        header = random_header(rng, sform_code, qform_code)
        blob, position = marker_scan(header.get_best_affine())
        nib.save(nib.Nifti1Image(voxels(blob), None, header), source)
        write_image(
            enhance(nib.load(source), replace(INTERPOLATE, output_resolution=resolution)).image, output
        )
        result = nib.load(output)
        assert (result.header["sform_code"], result.header["qform_code"]) == (sform_code, qform_code)
        assert marker_error(result, position) < 0.1
        before, after = (ants.get_center_of_mass(ants.image_read(str(path))) for path in (source, output))
        assert after == pytest.approx(before, abs=0.1)


def test_a_header_without_codes_stays_so_and_the_offset_in_ants_is_stated(tmp_path):
    blob, _ = marker_scan(np.diag([1, 1, 4, 1.0]))
    blob.set_sform(None, 0)
    nib.save(blob, tmp_path / "in.nii")
    result = enhance(scan := nib.load(tmp_path / "in.nii"), INTERPOLATE)
    write_image(result.image, tmp_path / "out.nii")
    assert marker_error(nib.load(tmp_path / "out.nii"), marker_scan(scan.affine)[1]) < 0.05
    ants = load_ants()
    before, after = (
        ants.get_center_of_mass(ants.image_read(str(tmp_path / n))) for n in ("in.nii", "out.nii")
    )
    assert (
        f"find it {np.linalg.norm(np.subtract(after, before)):.2g} mm away"
        in result.provenance["Warnings"][0]
    )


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


def on_reference(folder, shape, shift):
    affine = nib.affines.from_matvec(np.eye(3), shift) @ small_case().truth.affine
    nib.save(nib.Nifti1Image(np.zeros(shape, np.uint8), affine), folder / "grid.nii")
    return enhance(small_case().scan, replace(INTERPOLATE, reference=folder / "grid.nii"))


@pytest.mark.parametrize(
    ("shape", "shift", "cause"),
    [
        ((9, 9, 9), (900, 0, 0), "does not overlap"),
        ((32, 36, 40), (14, 0, 0), "would cut off"),
        ((32, 36, 40), (0, 0, -35), "would cut off"),
        ((32, 36, 40, 2), (0, 0, 0), "4-D series"),
    ],
)
def test_a_reference_elsewhere_or_of_several_volumes_is_refused(tmp_path, shape, shift, cause):
    with pytest.raises(SmoreError, match=rf"grid\.nii: .*{cause}") as caught:
        on_reference(tmp_path, shape, shift)
    assert not isinstance(caught.value, UnsuitableScanError)


def test_a_slab_within_the_scan_is_recorded_with_the_share_that_it_keeps(tmp_path):
    provenance = on_reference(tmp_path, (60, 60, 20), (-14, -12, 0)).provenance
    assert provenance["Quality"]["ReferenceCoverage"] == pytest.approx(0.5, abs=0.1)
    assert "the rest is cut off" in provenance["Warnings"][0]

"""The one decision on what an image is, through the interface that every command shares."""

import gzip

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids import Settings
from smore_bids.dataset.query import source_in
from smore_bids.errors import BadDataError, UnsuitableScanError
from smore_bids.pipeline.plan import make_plan
from smore_bids.scan.source import Source
from tests.support import NO_NETWORKS, anat_path, small_case, smore, voxels, write_dataset, write_scan

SCAN = small_case().scan
SAGITTAL = {"ImageOrientationPatientDICOM": [0, 1, 0, 0, 0, -1]}
CORONAL = {"ImageOrientationPatientDICOM": [1, 0, 0, 0, 0, -1]}
OVERLAPPING = {"MRAcquisitionType": "3D", "SliceThickness": 2}


def plan_of(sizes, sidecar):
    image = nib.Nifti1Image(voxels(SCAN), np.diag([*sizes, 1.0]))
    image.header.set_dim_info(1, 0, 2)
    return make_plan(Source.of_image(image, sidecar), Settings())


@pytest.mark.parametrize(
    ("sizes", "sidecar", "axis"),
    [
        ((1, 1, 1), OVERLAPPING | SAGITTAL, 0),
        ((1, 1, 1), OVERLAPPING | CORONAL | {"SpacingBetweenSlices": 2}, 1),
        ((1, 1, 1), OVERLAPPING | {"SliceEncodingDirection": "j-"}, 1),
        ((1, 1, 1), {"SliceThickness": 2}, 2),
        ((1.1, 1, 1), OVERLAPPING, 0),
        ((4, 1, 1), SAGITTAL, 0),
        ((1, 4, 4), CORONAL, 1),
    ],
)
def test_the_thick_axis_follows_the_evidence(sizes, sidecar, axis):
    assert plan_of(sizes, sidecar).geometry.axis == axis


@pytest.mark.parametrize(
    ("sizes", "sidecar", "reason"),
    [
        ((1, 1, 1.19), {}, "nearly isotropic"),
        ((1, 1, 1), OVERLAPPING, "set SliceEncodingDirection"),
        ((1, 4, 4), SAGITTAL, "no single thick axis"),
        ((1, 1, 1), {"SliceThickness": 5}, "resampled"),
        ((1, 1, 1), {"SliceThickness": 3}, "resampled"),
        ((1, 1, 2.5), {"SliceThickness": 5, "SpacingBetweenSlices": 5.5}, "resampled"),
        ((1, 1, 30), {}, "localizer"),
        ((1, 1, 4), {"ImageType": "ORIGINAL\\PRIMARY\\P\\ND"}, "not a magnitude"),
        ((1, 1, 4), {"Units": "rad"}, "not a magnitude"),
        ((1, 1, 4), {"ImageType": ["DERIVED", "MNIP"]}, "projection"),
        ((1, 1, 4), {"SeriesDescription": "AAHead_Scout"}, "localizer"),
    ],
)
def test_what_is_no_thick_slice_scan_is_unsuitable(sizes, sidecar, reason):
    with pytest.raises(UnsuitableScanError, match=reason):
        plan_of(sizes, sidecar)


@pytest.mark.parametrize(
    ("sizes", "sidecar"),
    [
        ((1, 1, 4), {"SliceEncodingDirection": "i"}),
        ((1, 1, 4), CORONAL),
        ((1, 1, 1), OVERLAPPING | SAGITTAL | {"SliceEncodingDirection": "k"}),
    ],
)
def test_conflicting_evidence_on_the_axis_is_an_error(sizes, sidecar):
    with pytest.raises(BadDataError, match="but its") as caught:
        plan_of(sizes, sidecar)
    assert not isinstance(caught.value, UnsuitableScanError)


@pytest.mark.parametrize(
    ("types", "shape"),
    [(["DERIVED", "REFORMATTED"], "flat-top"), (["MPR"], "flat-top"), (["DERIVED"], "truncation")],
)
def test_a_reformat_of_a_3d_scan_has_a_slice_profile(types, shape):
    assert plan_of((1, 1, 4), {"MRAcquisitionType": "3D", "ImageType": types}).choice.profile.shape == shape


@pytest.mark.parametrize(
    ("sidecar", "bias"),
    [
        ({"Units": "ms"}, "skip"),
        ({"ImageType": ["ADC"]}, "skip"),
        ({"Units": "arbitrary"}, "restore"),
        ({"ImageType": ["REAL"], "InversionTime": 0.4}, "restore"),
    ],
)
def test_a_map_gets_no_n4_whatever_its_name(sidecar, bias):
    assert plan_of((1, 1, 4), sidecar).bias == bias


@pytest.mark.parametrize(
    ("name", "reason", "when_named"),
    [
        ("T1rho", "quantitative map", None),
        ("STIR", "suffix that BIDS does not", None),
        ("acq-old_T2w", ".bidsignore", ".bidsignore"),
        ("label-lesion_roi", "mask", "mask"),
        ("seg-manual", "mask", "mask"),
        ("acq-scout_T1w", "localizer", "localizer"),
    ],
)
def test_a_dataset_run_takes_a_map_or_an_unknown_suffix_only_when_it_is_named(
    tmp_path, name, reason, when_named
):
    root = write_dataset(tmp_path, f"sub-1_{name}.nii.gz")
    (root / ".bidsignore").write_bytes(b"\xef\xbb\xbf*acq-old*\r\n**/*_STIR.*\r\n")
    found, named = (source_in(root, anat_path(root, f"sub-1_{name}.nii.gz"), named=n) for n in (False, True))
    assert reason in found.obstacle_in_name()
    assert when_named in named.obstacle_in_name() if when_named else named.obstacle_in_name() is None


def not_scans():
    rng, scan = np.random.default_rng(0), voxels(SCAN)
    regions = ndimage.zoom(rng.choice(rng.integers(1, 2000, 40), (4, 4, 10)), (8, 9, 1), order=0)
    wavy = np.take_along_axis(regions, (np.indices(scan.shape).sum(0) % 32), 0)
    return {
        "a mask": scan > 300,
        "a mask or a seg": wavy,
        "phase": np.where(scan > 100, scan / 200 - 2, rng.uniform(-np.pi, np.pi, scan.shape)),
        "resampled": scan.repeat(2, 2),
    }


@pytest.mark.parametrize("cause", not_scans())
def test_the_voxels_can_show_that_an_image_is_no_scan(tmp_path, capsys, cause):
    path = write_scan(tmp_path / "image.nii.gz", nib.Nifti1Image(np.float32(not_scans()[cause]), SCAN.affine))
    assert smore("enhance", path, "-o", tmp_path / "out.nii", *NO_NETWORKS) == 65
    assert cause in capsys.readouterr().err


def test_a_scan_of_few_grey_levels_or_of_repeated_pixels_is_still_a_scan():
    for array in (np.rint(voxels(SCAN) / 50), np.rint(voxels(SCAN)).repeat(4, 0).repeat(4, 1)):
        [stack] = Source.of_image(nib.Nifti1Image(array, SCAN.affine)).read_stacks(2)
        np.testing.assert_array_equal(np.moveaxis(stack, 0, 2), array)


@pytest.mark.parametrize("name", ["scan.mgz", "SCAN.NII.GZ"])
def test_other_formats_and_capitals_work_with_their_sidecar(tmp_path, name):
    image = (nib.MGHImage if name.endswith("mgz") else nib.Nifti1Image)(voxels(SCAN), SCAN.affine)
    nib.save(image, tmp_path / name)
    (tmp_path / f"{name[:4]}.json").write_text('{"SliceThickness": 3}')
    assert smore("enhance", tmp_path / name, "-o", tmp_path / "out.nii", *NO_NETWORKS) == 0
    assert '"NominalThickness": 3.0' in (tmp_path / "out.json").read_text()


def test_a_tiny_file_with_a_huge_header_is_refused_without_the_memory(tmp_path):
    header = nib.Nifti1Image(np.zeros((2, 2, 2), np.int16), np.diag([1, 1, 2, 1])).header
    header.set_data_shape((1000, 1000, 249))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(400)))
    with pytest.raises(BadDataError, match="ends before its last voxel"):
        Source(tmp_path / "a.nii.gz").read_stacks(2)

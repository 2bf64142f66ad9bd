import json

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids.cli import bids_app
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from tests.support import NO_NETWORKS, anat_path, smore, validator_errors, voxels, write_dataset, write_scan

TRUTH = head_phantom((48, 56, 48))
CASE = Case.of(TRUTH, k=4)
FLAGS = [*NO_NETWORKS, "--slice-profile", "gaussian"]


def stack(array, axis):
    return simulate(nib.Nifti1Image(array, TRUTH.affine), k=4, axis=axis).scan


def combined(folder, *others, flags=()):
    paths = [write_scan(folder / f"{n}.nii", scan) for n, scan in enumerate([CASE.simulation.scan, *others])]
    assert smore("combine", *paths, "-o", folder / "out.nii", *FLAGS, *flags) == 0
    return voxels(nib.load(folder / "out.nii")), json.loads((folder / "out.json").read_text())


def test_moved_and_rescaled_stacks_are_registered_and_beat_one_stack(tmp_path):
    shifted = 30 * ndimage.shift(voxels(TRUTH), (1.2, 0, -1.6)).clip(0)
    turned = ndimage.rotate(voxels(TRUTH), 4, reshape=False).clip(0)
    result, sidecar = combined(tmp_path, stack(shifted, 1), stack(turned, 0))
    _, second, third = sidecar["Stacks"]
    assert (second["Displacement"], third["RotationDegrees"]) == pytest.approx((2, 4), abs=0.4)
    assert not sidecar["Quality"]["MotionDefeated"]
    assert CASE.gain(result) > 3


@pytest.mark.parametrize(
    ("seed", "sidecar", "cause"),
    [
        (5, {"EchoTime": 0.09}, "another person"),
        (0, {"EchoTime": 0.01}, "another contrast than 0.nii: EchoTime 0.09 against 0.01"),
    ],
)
def test_a_stack_of_another_person_or_contrast_is_refused(tmp_path, capsys, seed, sidecar, cause):
    first = write_scan(tmp_path / "0.nii", CASE.simulation.scan, {"EchoTime": 0.09})
    other = write_scan(tmp_path / "1.nii", stack(voxels(head_phantom((48, 56, 48), seed=seed)), 0), sidecar)
    assert smore("combine", first, other, "-o", tmp_path / "out.nii", *FLAGS) == 65
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out.nii").exists()


def test_int16_changes_no_intensity_and_a_seed_fixes_the_registration(tmp_path):
    other = stack(ndimage.shift(voxels(TRUTH), (1.2, 0, -1.6)).clip(0), 1)
    (exact, first), (rounded, second) = (
        combined(tmp_path / kind, other, flags=["--output-dtype", kind]) for kind in ("float32", "int16")
    )
    np.testing.assert_allclose(rounded, exact, atol=exact.max() / 32000)
    assert first["Stacks"][1]["Motion"] == second["Stacks"][1]["Motion"]


def test_multi_view_combines_only_differently_oriented_stacks_of_one_contrast(tmp_path, capsys):
    root, output = (
        write_dataset(tmp_path / "bids", "sub-1_run-1_T1w.nii", "sub-1_run-2_T1w.nii"),
        tmp_path / "out",
    )
    for name, axis in {"ax": 2, "sag": 0}.items():
        write_scan(anat_path(root, f"sub-1_acq-{name}_T2w.nii"), stack(voxels(TRUTH), axis))
        write_scan(
            anat_path(root, f"sub-1_acq-{'pre' if axis else 'postgad'}_PDw.nii"), stack(voxels(TRUTH), axis)
        )
    for flags, still_to_do in [([], 1), (["--multi-view"], 0)]:
        assert bids_app.main([str(root), str(output), "participant", *flags, *FLAGS]) == 0
        assert smore("slurm", root, output, "--multi-view", *FLAGS) == 0
        assert f"Participants that need work: {still_to_do}" in capsys.readouterr().out
    [image] = output.glob("sub-1/anat/*Multiview*.nii.gz")
    assert image.name == "sub-1_desc-smoreMultiview_T2w.nii.gz"
    assert CASE.gain(np.asarray(nib.load(image).dataobj)) > 2
    assert validator_errors(output) == []


def test_a_failed_combination_shows_in_both_reports_until_it_succeeds(tmp_path):
    root, output = write_dataset(tmp_path / "bids", "sub-1_ses-2_T1w.nii"), tmp_path / "out"
    write_scan(anat_path(root, "sub-1_ses-1_acq-ax_T2w.nii"), stack(voxels(TRUTH), 2))
    sagittal = stack(voxels(TRUTH), 0)
    for other, status in [(stack(voxels(head_phantom((48, 56, 48), "T2w", 5)), 0), 65), (sagittal, 0)]:
        write_scan(anat_path(root, "sub-1_ses-1_acq-sag_T2w.nii"), other)
        assert (
            bids_app.main([str(root), str(output), "participant", "--multi-view", "--update", *FLAGS])
            == status
        )
        assert bids_app.main([str(root), str(output), "group"]) == 0
        for name in ("sub-1.html", "group_report.html"):
            page = (output / name).read_text()
            assert ("another person" in page, "also combined into 1 volume" in page) == (
                status > 0,
                status == 0,
            )

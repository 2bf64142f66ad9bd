import json

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids.cli.bids_app import main
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.ants_loader import load_ants
from smore_bids.methods.fine_registration import rigid_matrix
from tests.support import NO_NETWORKS, anat_path, validator_errors, voxels, write_dataset, write_scan

T1W, T2W = (head_phantom((72, 80, 72), contrast) for contrast in ("T1w", "T2w"))
MOTIONS = {
    "a": rigid_matrix(np.array([3, -2, 2, 0.04, -0.03, 0.05])),
    "b": rigid_matrix(np.array([20, 9, -14, -0.1, 0.05, 0])),
}


def moved(image, motion):
    return nib.Nifti1Image(np.asanyarray(image.dataobj), motion @ image.affine)


def lesion(image):
    """A ball around one point of the world."""
    points = nib.affines.apply_affine(image.affine, np.moveaxis(np.indices(image.shape), 0, -1))
    return nib.Nifti1Image(np.uint8(np.linalg.norm(points - [8, -6, 4], axis=-1) < 7) * 3, image.affine)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The sharp scan lacks the top of the head, which the thick ones have."""
    root = write_dataset(tmp_path_factory.mktemp("align") / "bids")
    write_scan(anat_path(root, "sub-1_ses-a_T1w.nii.gz"), T1W.slicer[..., :56])
    thick = simulate(T2W, k=3).scan
    for session, motion in MOTIONS.items():
        write_scan(anat_path(root, f"sub-1_ses-{session}_T2w.nii.gz"), moved(thick, motion))
    write_scan(anat_path(root, "sub-1_ses-b_label-L_mask.nii.gz"), moved(lesion(thick), MOTIONS["b"]))
    command = [str(root), str(root.with_name("out")), "participant", "--align", "participant", *NO_NETWORKS]
    assert main(command) == 0
    return root.with_name("out"), command


def result(folders, name, ending=".nii.gz"):
    return anat_path(folders[0], f"sub-1_ses-{name}{ending}")


def test_all_visits_share_a_grid_that_holds_the_whole_head_and_is_valid_bids(folders):
    images = [nib.load(path) for path in folders[0].glob("*/*/anat/*space-participant*.nii.gz")]
    assert len(images) == 4
    assert len({(image.shape, image.affine.round(4).tobytes()) for image in images}) == 1
    thick = voxels(nib.load(result(folders, "a_space-participant_desc-smore_T2w")))
    assert thick.sum() == pytest.approx(voxels(T2W).sum(), rel=0.01)
    assert validator_errors(folders[0]) == []


@pytest.mark.parametrize("session", MOTIONS)
def test_the_motion_is_found_and_ants_reproduces_the_image_from_the_transform(folders, session):
    name = f"{session}_space-participant_desc-smore_T2w"
    sidecar = json.loads(result(folders, name, ".json").read_text())
    assert sidecar["SpatialReference"] == "bids:raw:sub-1/ses-a/anat/sub-1_ses-a_T1w.nii.gz"
    points = nib.affines.apply_affine(T2W.affine, np.argwhere(voxels(T2W) > 200)[::100])
    found, true = (
        nib.affines.apply_affine(m, points) for m in (sidecar["Alignment"]["Motion"], MOTIONS[session])
    )
    assert np.linalg.norm(found - true, axis=1).mean() < 0.3
    ants = load_ants()
    ours, plain = (ants.image_read(str(result(folders, n))) for n in (name, f"{session}_desc-smore_T2w"))
    theirs = ants.apply_transforms(ours, plain, [str(result(folders, name, "_xfm.txt"))], "bSpline")
    assert np.abs(theirs.numpy() - ours.numpy()).mean() < 0.002 * ours.max()


def test_a_mask_follows_its_scan_into_every_space(folders):
    plain, aligned = (
        nib.load(result(folders, f"b_{space}label-L_desc-smore_mask")) for space in ("", "space-participant_")
    )
    assert plain.shape == nib.load(result(folders, "b_desc-smore_T2w")).shape
    assert set(np.unique(voxels(plain))) == set(np.unique(voxels(aligned))) == {0, 3}
    centre = nib.affines.apply_affine(aligned.affine, ndimage.center_of_mass(voxels(aligned)))
    np.testing.assert_allclose(centre, [8, -6, 4], atol=0.5)


def test_a_second_run_keeps_everything_and_the_group_level_reads_it(folders, capsys):
    assert main(folders[1]) == 0
    assert "7 up to date" in capsys.readouterr().err
    assert main([*folders[1][:2], "group"]) == 0
    assert "7 done, 0 failed" in capsys.readouterr().err


def test_a_mask_with_fractions_is_skipped_with_the_cause(tmp_path, capsys):
    root = write_dataset(tmp_path / "bids", "sub-1_T2w.nii.gz", "sub-1_label-L_mask.nii.gz")
    assert main([str(root), str(tmp_path / "out"), "participant", *NO_NETWORKS]) == 0
    assert "skipped: is no mask or label map" in capsys.readouterr().err


def test_a_failed_registration_fails_that_scan_alone(tmp_path, capsys):
    root, output = write_dataset(tmp_path / "bids"), tmp_path / "out"
    write_scan(anat_path(root, "sub-1_T1w.nii.gz"), T1W)
    unrelated = ndimage.gaussian_filter(np.random.default_rng(0).random(T1W.shape, "f"), 1.5)
    write_scan(
        anat_path(root, "sub-1_T2w.nii.gz"), simulate(nib.Nifti1Image(unrelated, T1W.affine), k=3).scan
    )
    assert main([str(root), str(output), "participant", "--align", "session", *NO_NETWORKS]) == 65
    assert "cannot be registered to sub-1_T1w.nii.gz" in capsys.readouterr().err
    assert [path.name for path in output.glob("*/anat/*space*.nii.gz")] == [
        "sub-1_space-session_desc-smore_T1w.nii.gz"
    ]

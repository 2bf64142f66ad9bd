import json
from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids import Settings, SmoreError, enhance
from smore_bids.cli.bids_app import main
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from smore_bids.presets import PRESETS
from tests.support import anat_path, smore, validator_errors, voxels, write_dataset, write_scan

SHAPE = (60, 64, 60)
T2W, T1W = (head_phantom(SHAPE, contrast) for contrast in ("T2w", "T1w"))
CASE = Case.of(T2W, k=5, noise=0.005)
SETTINGS = Settings(preset="fast", n4=False, device="cpu", slice_profile="gaussian")
QUICK = ["--preset", "fast", "--steps", "4", "--batch-size", "1", "--patch-size", "8", "--no-n4"]


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", replace(PRESETS["fast"], steps=0, guide_steps=80))


def guided_by(guide, scan=CASE.simulation.scan):
    return enhance(scan, SETTINGS, guides=[guide] if guide else [])


@cache
def plain(guide=None):
    return guided_by(guide)


def test_a_guide_adds_what_the_scan_alone_cannot_and_the_sidecar_says_so():
    assert CASE.gain(voxels(plain(T1W).image)) > CASE.gain(voxels(plain().image)) + 1
    [record] = plain(T1W).provenance["Guides"]
    assert record["Worth"] > 0.3 and 0.5 < record["Weight"] <= 1
    assert record["CheckpointSHA256"] == plain(T1W).provenance["Checkpoints"]["Guide1"]["FineTuned"]


def test_a_header_that_is_centimetres_off_is_recovered_to_a_fifth_of_a_millimetre():
    motion = nib.affines.from_matvec(
        Rotation.from_rotvec([6, -4, 8], degrees=True).as_matrix(), [25, -18, 12]
    )
    result = guided_by(nib.Nifti1Image(voxels(T1W), motion @ T1W.affine))
    points = nib.affines.apply_affine(T2W.affine, np.argwhere(CASE.mask)[::100])
    found, true = (
        nib.affines.apply_affine(m, points) for m in (result.provenance["Guides"][0]["Motion"], motion)
    )
    assert np.linalg.norm(found - true, axis=1).mean() < 0.2


def test_a_thick_guide_that_covers_half_of_the_scan_helps_there_and_changes_nothing_elsewhere():
    result, alone = (
        voxels(guided_by(simulate(T1W.slicer[:30], k=2, axis=1).scan).image),
        voxels(plain().image),
    )
    np.testing.assert_allclose(result[33:], alone[33:], atol=10)  # enlarging the pixels rings by under 1%
    there = replace(CASE, mask=CASE.mask & (np.indices(SHAPE)[0] < 28))
    assert there.gain(result) > there.gain(alone) + 0.1


@pytest.mark.parametrize(
    ("guide", "cause"),
    [
        (
            nib.Nifti1Image(
                ndimage.gaussian_filter(np.random.default_rng(0).random(SHAPE, "f"), 1.5), T1W.affine
            ),
            "another person",
        ),
        (simulate(T1W, k=5).scan, "hardly sharper"),
    ],
    ids=["unrelated", "same orientation"],
)
def test_a_useless_guide_is_set_aside_with_the_cause_and_changes_nothing(guide, cause):
    result = guided_by(guide)
    assert cause in result.provenance["Guides"][0]["SetAside"] and cause in result.provenance["Warnings"][0]
    np.testing.assert_array_equal(voxels(result.image), voxels(plain().image))


def test_nothing_comes_from_the_guide_alone_and_a_lesion_of_the_scan_alone_stays():
    white = ndimage.distance_transform_edt(np.abs(CASE.truth - 350) < 15)
    centre = np.unravel_index(white.argmax(), white.shape)
    ball = (
        np.sqrt(sum((i - c) ** 2 for i, c in zip(np.indices(SHAPE, sparse=True), centre, strict=True))) < 2.2
    )
    for contrast in (600, -400):
        marked = guided_by(nib.Nifti1Image(voxels(T1W) + np.float32(contrast) * ball, T1W.affine))
        change = np.abs(voxels(marked.image) - voxels(plain(T1W).image))[ball] / 350
        assert change.mean() < 0.02 and change.max() < 0.08
    scan = simulate(nib.Nifti1Image(voxels(T2W) + np.float32(400) * ball, T2W.affine), k=5, noise=0.005).scan
    guided, alone = (
        (voxels(guided_by(g, scan).image) - voxels(plain(g).image))[ball].mean() for g in (T1W, None)
    )
    assert guided > 0.95 * alone


def test_a_mask_is_no_guide_and_the_papers_methods_take_none():
    with pytest.raises(SmoreError, match="holds a mask"):
        guided_by(nib.Nifti1Image(np.uint8(voxels(T1W) > 0), T1W.affine))
    with pytest.raises(SmoreError, match="guides need"):
        enhance(CASE.simulation.scan, replace(SETTINGS, preset="paper"), guides=[T1W])


def test_a_dataset_run_finds_the_guide_and_writes_both_results_as_the_command_does(tmp_path, capsys):
    root, output = write_dataset(tmp_path / "bids", "sub-2_T2w.nii.gz"), tmp_path / "out"
    scan = write_scan(anat_path(root, "sub-1_T2w.nii.gz"), CASE.simulation.scan)
    guide, _ = (write_scan(anat_path(root, f"sub-1_{name}.nii.gz"), T1W) for name in ("T1w", "ce-gad_T1w"))
    command = [str(root), str(output), "participant", "--modalities", "T2w", *QUICK]
    for flags, line in [
        ([], "1 of 2 scans have a guide"),
        (["--guided"], "guided by sub-1_T1w.nii.gz; would make"),
    ]:
        assert main([*command, "--dry-run", *flags]) == 0
        assert line in capsys.readouterr().out
    assert (
        main([*command, "--guided"])
        == smore("enhance", scan, "--guide", guide, "-o", tmp_path / "o.nii", *QUICK)
        == 0
    )
    names = sorted(path.name for path in output.glob("*/anat/*.nii.gz"))
    assert names == [
        "sub-1_desc-smoreGuided_T2w.nii.gz",
        "sub-1_desc-smore_T2w.nii.gz",
        "sub-2_desc-smore_T2w.nii.gz",
    ]
    np.testing.assert_array_equal(
        voxels(nib.load(anat_path(output, names[0]))), voxels(nib.load(tmp_path / "o.nii"))
    )
    assert json.loads((tmp_path / "o.json").read_text())["Guides"][0]["Name"] == guide.name
    assert validator_errors(output) == []
    write_scan(guide, head_phantom(SHAPE, "T1w", seed=1))
    assert main([*command, "--guided"]) == 73
    assert "its use of sub-1_T1w.nii.gz has changed" in capsys.readouterr().err

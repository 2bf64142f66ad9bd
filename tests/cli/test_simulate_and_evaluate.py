import csv
import json

import nibabel as nib
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from smore_bids.evaluation.phantom import head_phantom
from tests.support import NO_NETWORKS, smore, voxels, write_scan


def test_simulated_slices_of_a_ramp_hold_their_own_world_position(tmp_path):
    affine = nib.affines.from_matvec(np.diag([0.5, -0.5, 0.5]), [0, 30, 0])
    ramp = write_scan(
        tmp_path / "hr.nii", nib.Nifti1Image(np.float32(30 - 0.5 * np.indices((8, 63, 8))[1]), affine)
    )
    assert (
        smore(
            "simulate",
            ramp,
            "-o",
            tmp_path / "lr.nii",
            "--k",
            "5.5",
            "--axis",
            "1",
            "--slice-thickness",
            "2.2",
        )
        == 0
    )
    scan, sidecar = nib.load(tmp_path / "lr.nii"), json.loads((tmp_path / "lr.json").read_text())
    assert scan.shape == (8, 11, 8)
    np.testing.assert_allclose(
        voxels(scan)[0, 1:-1, 0], scan.affine[1, 3] + scan.affine[1, 1] * np.arange(1, 10), atol=1e-3
    )
    assert (sidecar["SliceThickness"], sidecar["SpacingBetweenSlices"]) == (2.2, 2.75)


def test_simulate_enhance_and_evaluate_fit_together(tmp_path, capsys):
    truth = head_phantom((32, 36, 42))
    hr, lr, out = write_scan(tmp_path / "hr.nii", truth), tmp_path / "lr.nii", tmp_path / "out.nii"
    mask = write_scan(tmp_path / "mask.nii", nib.Nifti1Image(np.ones(truth.shape, np.uint8), truth.affine))
    assert (
        smore("simulate", hr, "-o", lr, "--noise", "0.01")
        == smore("enhance", lr, "-o", out, *NO_NETWORKS)
        == 0
    )
    assert (
        smore(
            "evaluate", out, hr, "--reference", hr, "--mask", mask, "--trim", 2, 4, "-o", tmp_path / "s.json"
        )
        == 0
    )
    blurred, same = json.loads((tmp_path / "s.json").read_text())
    expected = peak_signal_noise_ratio(
        voxels(truth)[..., 4:36], voxels(nib.load(out))[..., 4:36], data_range=voxels(truth).max()
    )
    assert blurred["psnr"] == pytest.approx(expected, abs=1e-3)
    assert (same["psnr"], same["ssim"]) == ("inf", pytest.approx(1))
    assert (blurred["coverage"], same["coverage"]) == (pytest.approx(40 / 42), 1)
    assert blurred["s3_i"] < same["s3_i"]
    assert smore("evaluate", hr) == 0
    [row] = csv.DictReader(capsys.readouterr().out.splitlines(), delimiter="\t")
    assert list(row) == ["image", "s3_i", "s3_j", "s3_k"]


def test_the_experiments_write_tables_and_figures_and_resume(tmp_path, capsys):
    for seed, name in enumerate(["a", "b", "monkey"]):
        write_scan(tmp_path / "in" / f"{name}.nii", head_phantom((24, 28, 24), seed=seed))
    command = [
        "experiments",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--k",
        "3",
        "--steps",
        "0",
        "--animal",
        "monkey*",
    ]
    assert smore(*command) == 0
    tables = {
        name: list(csv.DictReader((tmp_path / f"out/{name}.tsv").read_text().splitlines(), delimiter="\t"))
        for name in ("scores", "means", "wilcoxon")
    }
    assert len(tables["scores"]) == (2 + 1 + 2) * 5
    psnr = {row["system"]: row["psnr"] for row in tables["means"] if row["experiment"] == "thick-slices"}
    assert float(psnr["SMORE (default)"]) > float(psnr["B-spline"]) + 1
    # Two pairs that differ the same way: the exact two-sided p value is 2 x (1/2)^2.
    assert next(row["p"] for row in tables["wilcoxon"] if row["system"] == "SMORE (default)") == "0.5"
    assert len(list((tmp_path / "out").glob("*.png"))) == 6
    assert "Trial 25 of 25" in capsys.readouterr().err
    assert smore(*command) == 0
    assert "Trial" not in capsys.readouterr().err

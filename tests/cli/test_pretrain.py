import hashlib
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch

from smore_bids import enhance
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.execution import pretrain
from smore_bids.scan.collection import subjects_of
from tests.support import UNTUNED, small_case, smore, write_scan

FLAGS = ["--networks", "width", "edsr", "--steps", "3", "--batch-size", "2", "--device", "cpu"]


@pytest.fixture
def folder(tmp_path):
    for seed in range(3):
        write_scan(tmp_path / "scans" / f"s{seed}_T1w.nii.gz", head_phantom((32, 32, 32), seed=seed))
    return tmp_path / "scans"


@pytest.mark.parametrize("pool", [10**6, 40_000], ids=["all at once", "streamed"])
def test_an_interrupted_run_resumes_to_the_same_weights(folder, tmp_path, monkeypatch, pool):
    monkeypatch.setattr(pretrain, "POOL_VOXELS", pool)
    whole, resumed = tmp_path / "whole.safetensors", tmp_path / "resumed.safetensors"
    assert smore("pretrain", folder, "-o", whole, *FLAGS) == 0
    write, saves = pretrain.write_bytes, []

    def interrupt_the_fifth_save(path, content):
        saves.append(path)
        if len(saves) == 5:
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(pretrain, "write_bytes", interrupt_the_fifth_save)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(pretrain, "__version__", "0.1.0")
        assert smore("pretrain", folder, "-o", resumed, *FLAGS) == 130
    state = resumed.with_name("resumed.safetensors.resume")
    with safetensors.safe_open(state, "pt") as file:
        header = json.loads(file.metadata()["smore"])
    del header["Architectures"]  # as version 0.3.0 stored it
    header["Plan"] |= {
        key: {f"{n}.nii": h for n, h in enumerate(header["Plan"][key])} for key in ("Training", "Validation")
    }
    safetensors.torch.save_file(
        safetensors.torch.load(state.read_bytes()), state, {"smore": json.dumps(header)}
    )
    assert smore("pretrain", folder, "-o", resumed, *FLAGS, "--seed", "1") == 64
    assert smore("pretrain", folder, "-o", resumed, *FLAGS) == 0
    assert len(saves) == 5 + 2 + 1
    assert resumed.read_bytes() == whole.read_bytes()


def test_narrow_untrained_networks_are_scored_on_other_scans_and_not_shipped(folder, tmp_path, capsys):
    command = ["pretrain", folder, "-o", tmp_path / "w.safetensors", "--networks", "cascade", "--width", "8"]
    command += ["--steps", "1", "--batch-size", "1", "--score"]
    assert smore(*command, folder) == 64
    assert (
        smore(*command, write_scan(tmp_path / "other/a_T1w.nii", head_phantom((36, 36, 36), seed=7)).parent)
        == 0
    )
    assert "Keep the shipped weights: -" in capsys.readouterr().out
    assert len(safetensors.torch.load_file(tmp_path / "w.safetensors")["saa.head.bias"]) == 8


def test_the_file_records_its_data_and_serves_as_weights(folder, tmp_path):
    output = tmp_path / "lab.safetensors"
    flags = [
        "--networks",
        "cascade",
        "--warm-start",
        "--steps",
        "1",
        "--batch-size",
        "1",
        "--learning-rate",
        "1e-4",
    ]
    assert smore("pretrain", folder, "-o", output, *flags) == 0
    with safetensors.safe_open(output, "pt") as file:
        record = json.loads(file.metadata()["smore"])
    plan = record["Plan"]
    assert {*plan["Training"], *plan["Validation"]} == {
        hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.iterdir()
    }
    assert b"s0_T1w" not in output.read_bytes()
    assert record["Architectures"]["saa"]["Widths"] == [32, 64, 96]
    assert (len(plan["Training"]), len(plan["Validation"]), plan["Recipes"]["cascade"]["steps"]) == (2, 1, 1)
    assert record["Curves"]["cascade"][0]["Validation"] > 0
    used = enhance(small_case().scan, replace(UNTUNED, weights=output)).provenance["Checkpoints"]
    assert used["SAA"]["Pretrained"] == hashlib.sha256(output.read_bytes()).hexdigest()


def test_a_thick_slice_scan_is_no_training_data(folder, tmp_path, capsys):
    write_scan(folder / "thick.nii")
    assert smore("pretrain", folder, "-o", tmp_path / "w.safetensors") == 65
    assert "thick.nii: is not isotropic" in capsys.readouterr().err


def test_training_needs_neither_ants_nor_pybids(folder, tmp_path):
    code = "import sys; sys.modules.update(ants=None, bids=None); import smore_bids.cli.smore as m; m.main()"
    subprocess.run([sys.executable, "-c", code, "pretrain", folder, "-o", tmp_path / "w", *FLAGS], check=True)
    assert (tmp_path / "w").is_file()


@pytest.mark.parametrize(
    "layout",
    [
        "{s}/{c}/{c}.nii.gz",
        "{c}/{s}.nii",
        "site/sub-{s}/anat/sub-{s}_{c}.nii",
        "{s}_{c}.nii",
        "id_{s}_{c}.nii",
    ],
)
def test_subjects_are_told_apart_in_any_layout(layout):
    paths = [Path("/data", layout.format(s=s, c=c)) for s in ("100", "101") for c in ("T1w", "T2w")]
    first, also_first, second, also_second = subjects_of(paths)
    assert first == also_first != second == also_second


def test_no_steps_and_flat_images_are_refused(folder, tmp_path, capsys):
    assert smore("pretrain", folder, "-o", tmp_path / "w", "--steps", "0") == 64
    write_scan(folder / "flat.nii", head_phantom((32, 32, 32)).slicer[:, :, 16:17])
    assert smore("pretrain", folder, "-o", tmp_path / "w") == 65
    assert "flat.nii: measures" in capsys.readouterr().err

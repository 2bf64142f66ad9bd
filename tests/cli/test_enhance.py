import json

import nibabel as nib
import numpy as np
import pytest
import safetensors.torch
import torch

from smore_bids import SmoreError, enhance
from smore_bids.settings import Settings
from tests.support import NO_NETWORKS, small_case, smore, voxels, write_scan


def test_the_command_reads_the_sidecar_beside_the_scan_and_equals_the_api(tmp_path):
    scan = write_scan(tmp_path / "my scan.nii.gz", sidecar={"SliceThickness": 3})
    flags = ["--steps", "0", "--inference-rotations", "0", "--no-n4", "--slice-profile", "gaussian"]
    assert smore("enhance", scan, "-o", tmp_path / "new" / "out.nii", *flags) == 0
    settings = Settings(steps=0, inference_rotations=[0], n4=False, slice_profile="gaussian")
    expected = enhance(nib.load(scan), settings, metadata={"SliceThickness": 3})
    np.testing.assert_array_equal(voxels(nib.load(tmp_path / "new/out.nii")), voxels(expected.image))
    assert json.loads((tmp_path / "new/out.json").read_text())["SliceProfile"]["FWHM"] == 3


@pytest.mark.parametrize(
    ("name", "flags"), [("in.nii.gz", ["--overwrite"]), ("in.nii", ["--overwrite"]), ("other.nii.gz", [])]
)
def test_neither_the_input_nor_a_strangers_file_is_replaced(name, flags, tmp_path):
    scan = write_scan(tmp_path / "in.nii.gz", sidecar={})
    write_scan(tmp_path / "other.nii.gz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert smore("enhance", scan, "-o", tmp_path / name, *NO_NETWORKS, *flags) == 73
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_isotropic_file_is_an_error(tmp_path, capsys):
    assert (
        smore("enhance", write_scan(tmp_path / "in.nii", small_case().truth), "-o", tmp_path / "out.nii")
        == 65
    )
    assert "in.nii: failed: is nearly isotropic" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda path: torch.save({"saa.x": torch.zeros(1)}, path), "not a safetensors file"),
        (
            lambda path: safetensors.torch.save_file({"saa.x": torch.zeros(1)}, path),
            "do not fit the saa network",
        ),
        (lambda path: safetensors.torch.save_file({"edsr.x": torch.zeros(1)}, path), "holds no network"),
    ],
    ids=["pickle", "other shapes", "other preset"],
)
def test_unusable_weights_are_refused(save, cause, tmp_path):
    save(tmp_path / "weights")
    with pytest.raises(SmoreError, match=cause):
        enhance(small_case().scan, Settings(weights=tmp_path / "weights", n4=False))

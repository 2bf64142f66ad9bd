import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.processing import resample_from_to

from smore_bids import __version__, enhance
from smore_bids.cli.bids_app import main
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from tests.support import (
    INTERPOLATE,
    NO_NETWORKS,
    TINY_NETWORKS,
    anat_path,
    small_case,
    validator_errors,
    voxels,
    write_dataset,
    write_scan,
)


def run(root, output, *flags):
    return main([str(root), str(output), "participant", *map(str, flags)])


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    root = write_dataset(
        folder / "bids", "sub-01_ses-a_acq-ax_T2w.nii", "sub-02_res-hi_desc-preproc_T1w.nii.gz"
    )
    sidecar = {"SliceThickness": 3.2, "EchoTime": "0.1", "SliceTiming": [0], "InstitutionName": "Somewhere"}
    anat_path(root, "sub-01_ses-a_acq-ax_T2w.json").write_text(json.dumps(sidecar))
    assert run(root, folder / "out", *TINY_NETWORKS, "--save-checkpoints") == 0
    return root, folder / "out"


def test_the_official_validator_finds_no_error(finished):
    assert validator_errors(finished[1]) == []


def test_the_sidecar_ties_the_image_to_its_source_and_weights(finished):
    root, output = finished
    stem = anat_path(output, "sub-01_ses-a_acq-ax_desc-smore_T2w")
    sidecar = json.loads(Path(f"{stem}.json").read_text())
    description = json.loads((output / "dataset_description.json").read_text())
    _, dataset, relative = sidecar["Sources"][0].split(":")
    assert description["DatasetLinks"][dataset] == "../bids"
    assert description["GeneratedBy"] == [{"Name": "smore-bids", "Version": __version__}]
    assert sidecar["InputSHA256"] == sha256(root / relative)
    for role in ("SAA", "SSR"):
        shipped = Path(__file__).parents[2] / f"smore_bids/weights/{role.lower()}.safetensors"
        tuned = sha256(Path(f"{stem}_{role}.safetensors"))
        assert sidecar["Checkpoints"][role] == {"Pretrained": sha256(shipped), "FineTuned": tuned}
    assert (sidecar["AnisotropyFactor"], sidecar["InferenceRotations"], sidecar["EchoTime"]) == (4, [0], 0.1)
    assert (sidecar["BiasFieldRestored"], sidecar["SliceProfile"]["NominalThickness"]) == (True, 3.2)
    assert not {"SliceThickness", "SliceTiming", "InstitutionName"} & sidecar.keys()


def test_the_result_does_not_depend_on_the_scans_before_it(finished):
    images = sorted(finished[1].glob("sub-*/**/anat/*w.nii.gz"))
    root, alone = finished[0], finished[1].with_name("alone")
    assert run(root, alone, *TINY_NETWORKS, "--participant_label", "sub-02") == 0
    assert [path.name for path in alone.glob("sub-*/anat/*w.nii.gz")] == [
        "sub-02_res-hi_desc-preprocSmore_T1w.nii.gz"
    ]
    assert sha256(alone / images[1].relative_to(finished[1])) == sha256(images[1])


def test_each_bad_scan_gets_one_line_and_stops_no_other(tmp_path, capsys):
    root, output = (
        write_dataset(tmp_path / "bids", *(f"sub-{n}_T2w.nii.gz" for n in range(8))),
        tmp_path / "out",
    )
    scans = [anat_path(root, f"sub-{n}_T2w.nii.gz") for n in range(8)]
    whole = scans[0].read_bytes()
    scans[0].write_bytes(whole[: len(whole) // 2])
    scans[1].write_bytes(b"")
    scans[2].unlink()
    scans[2].symlink_to("../../.git/annex/objects/absent")
    write_scan(scans[3], small_case().scan.slicer[:, 14:18])
    anat_path(root, "sub-4_T2w.json").write_text("{oops")
    scans[5].write_bytes(whole[:-8] + b"\0\0\0\0" + whole[-4:])
    header = nib.load(scans[6]).header
    header.set_data_shape((4000, 4000, 900))
    scans[6].unlink()
    scans[6].with_suffix("").write_bytes(header.binaryblock + bytes(4))
    assert run(root, output, *NO_NETWORKS) != 0
    errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("ERROR")]
    causes = [
        "truncated",
        "not a readable NIfTI",
        "datalad get",
        "fewer than 8 pixels",
        "not valid JSON",
        "corrupt",
        "limit",
    ]
    for n, (line, cause) in enumerate(zip(errors, causes, strict=True)):
        assert f"sub-{n}_T2w.nii" in line
        assert cause in line
    assert [path.name for path in output.glob("sub-*/anat/*.nii.gz")] == ["sub-7_desc-smore_T2w.nii.gz"]


def test_a_dry_run_gives_each_plan_or_reason_and_writes_nothing(tmp_path, capsys):
    reasons = {
        "sub-1_T2w.nii.gz": "axis 2, k = 4, thickness 4 mm",
        "sub-1_part-phase_T2w.nii.gz": "skipped: is not a magnitude image",
        "sub-1_defacemask.nii.gz": "skipped: is a mask",
        "sub-1_T1map.nii.gz": "skipped: is a quantitative map",
        "sub-1_desc-smore_T2w.nii.gz": "skipped: is an output of smore-bids",
        "sub-1_T1w.nii.gz": "skipped: is nearly isotropic",
        "sub-1_FLAIR.nii.gz": "skipped: is a 4-D series",
    }
    root = write_dataset(tmp_path / "bids", *reasons)
    write_scan(anat_path(root, "sub-1_T1w.nii.gz"), small_case().truth)
    write_scan(anat_path(root, "sub-1_FLAIR.nii.gz"), nib.concat_images([small_case().scan] * 2))
    anat_path(root, "sub-1_T2w.json").write_text('{"ImageType": ["MPR"]}')
    assert run(root, tmp_path / "out", "--dry-run", "--slice-thickness", "4") == 0
    printed = capsys.readouterr().out
    for name, reason in reasons.items():
        assert f"{name}: {reason}" in printed
    assert "Total output size: 0.2 MB" in printed  # 32 x 36 x 40 voxels of 4 bytes
    assert not (tmp_path / "out").exists()


def test_only_n4_changes_the_shading_and_never_that_of_a_map(tmp_path):
    scan = small_case().scan
    biased = nib.Nifti1Image(voxels(scan) * np.linspace(0.7, 1.3, 32, dtype="f")[:, None, None], scan.affine)
    root, flags = write_dataset(tmp_path / "bids"), ["--preset", "bspline", "--modalities", "T1w", "MTsat"]
    for name in ("T1w", "MTsat"):
        write_scan(anat_path(root, f"sub-1_{name}.nii.gz"), biased)
    assert run(root, tmp_path / "a", *flags) == run(root, tmp_path / "b", *flags, "--n4") == 0
    default, corrected, untouched, field = (
        nib.load(anat_path(tmp_path / folder, f"sub-1_desc-smore_{suffix}.nii.gz"))
        for folder, suffix in [("a", "T1w"), ("b", "T1w"), ("b", "MTsat"), ("a", "T1w_biasfield")]
    )
    changes = [np.std(voxels(image) - voxels(untouched)) for image in (default, corrected)]
    assert changes[0] < 5 < 20 < changes[1]
    gain = voxels(resample_from_to(field, default, order=1, mode="nearest"))
    assert np.std(voxels(default) / gain - voxels(corrected)) < 1


def test_both_echoes_of_a_pdt2_file_are_enhanced_with_one_field(tmp_path):
    echoes = [simulate(head_phantom((32, 36, 40), contrast), k=4).scan for contrast in ("T1w", "T2w")]
    root = write_dataset(tmp_path / "bids")
    write_scan(anat_path(root, "sub-1_PDT2.nii.gz"), nib.concat_images(echoes), {"EchoTime": [0.01, 0.1]})
    assert run(root, tmp_path / "out", "--preset", "bspline", "--n4") == 0
    result = voxels(nib.load(anat_path(tmp_path / "out", "sub-1_desc-smore_PDT2.nii.gz")))
    assert run(root, tmp_path / "kept", "--preset", "bspline") == 0
    shaded = voxels(nib.load(anat_path(tmp_path / "kept", "sub-1_desc-smore_PDT2.nii.gz")))
    fields = (shaded / result.clip(1))[(result > 200).all(-1)]
    assert fields[:, 0].std() > 0.01
    np.testing.assert_allclose(fields[:, 1], fields[:, 0], rtol=0.01)
    assert np.std(shaded[..., 1] - voxels(enhance(echoes[1], INTERPOLATE).image)) < 8
    assert validator_errors(tmp_path / "out") == []


def test_exit_statuses_follow_the_bids_execution_specification(tmp_path, capsys):
    root, output = write_dataset(tmp_path / "bids", "sub-1_T2w.nii.gz"), tmp_path / "out"
    (tmp_path / "file").touch()
    assert run(tmp_path, output) == 16
    assert main([str(root), str(output), "session"]) == 17
    assert run(root, output, "--participant-label", "2") == 18
    assert run(root, output, "--preset", "turbo") == 64
    assert run(root, output, "--device", "cuda:99") == 64
    assert "--gpus" in capsys.readouterr().err
    assert run(tmp_path / "absent", output) == 66
    assert run(root, root) == 73
    assert run(root, shutil.copytree(root, tmp_path / "other")) == 73
    assert run(root, tmp_path / "file" / "out") == 73
    assert "bind mount" in capsys.readouterr().err


@pytest.mark.parametrize("module", ["bids_app", "smore"])
def test_help_loads_no_heavy_library(module):
    code = f"import sys, smore_bids.cli.{module} as m; m.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "torch", "bids", "ants"} & set(loaded.split())

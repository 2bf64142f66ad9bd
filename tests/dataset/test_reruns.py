"""Nothing is replaced or deleted unasked, and nothing private is written."""

import csv
import json
import shutil

import nibabel as nib
import pytest

from smore_bids.cli.bids_app import main
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from smore_bids.pipeline import origin
from tests.support import (
    NO_NETWORKS,
    TINY_NETWORKS,
    anat_path,
    small_case,
    smore,
    voxels,
    write_dataset,
    write_scan,
)

SCAN, RESULT = "sub-1_T2w.nii.gz", "sub-1_desc-smore_T2w.nii.gz"


class Study:
    def __init__(self, folder):
        self.root, self.output = write_dataset(folder / "bids", SCAN, "sub-2_T2w.nii.gz"), folder / "out"
        self.result, self.sidecar = (anat_path(self.output, name) for name in (RESULT, RESULT[:-6] + "json"))

    def run(self, *flags, level="participant", base=NO_NETWORKS):
        return main([str(self.root), str(self.output), level, *base, *map(str, flags)])

    def files(self):
        return {path.name: path.read_bytes() for path in self.output.glob("sub-*/anat/*")}

    def rows(self, *flags):
        assert self.run(*flags, level="group", base=[]) == 0
        return list(
            csv.DictReader((self.output / "group_metrics.tsv").read_text().splitlines(), delimiter="\t")
        )


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("reruns"))
    assert study.run() == 0
    return study.output


@pytest.fixture
def study(first_run, tmp_path):
    study = Study(tmp_path)
    shutil.copytree(first_run, study.output)
    return study


CHANGES = {
    "input has changed": lambda study, patch: (
        write_scan(anat_path(study.root, SCAN), small_case(5).scan) and []
    ),
    "sidecar has changed": lambda study, patch: (
        anat_path(study.root, "sub-1_T2w.json").write_text('{"A": 1}') and []
    ),
    "seed was 0, and is now 1": lambda study, patch: ["--seed", 1],
    "made by version": lambda study, patch: (
        patch.setitem(origin.software_versions(), "smore-bids", "9") or []
    ),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_a_result_that_differs_is_left_alone_until_update(study, cause, monkeypatch, capsys):
    before, flags = study.files(), [*CHANGES[cause](study, monkeypatch), "--participant-label", "1", "3"]
    write_scan(anat_path(study.root, "sub-3_T2w.nii.gz"))
    assert study.run(*flags) == 73
    assert cause in capsys.readouterr().err
    assert before.items() < study.files().items()
    assert (study.rows()[0]["status"], cause in study.rows()[0]["reason"]) == ("out of date", True)
    assert study.run(*flags, "--update", "--dry-run") == 0
    assert f"would replace {RESULT}, as" in capsys.readouterr().out
    for summary in ("1 done, 1 up to date", "2 up to date"):  # the second time, as a requeued job
        assert study.run(*flags, "--update") == 0
        assert summary in capsys.readouterr().err
    assert study.files()[study.sidecar.name] != before[study.sidecar.name]


def test_the_group_level_itself_sees_a_changed_input_and_given_settings(study):
    write_scan(anat_path(study.root, SCAN), small_case(5).scan)
    assert [row["status"] for row in study.rows()] == ["out of date", "done"]
    assert [row["status"] for row in study.rows("--preset", "fast")] == ["out of date"] * 2


def deface(study):
    image = nib.load(study.result)
    nib.save(nib.Nifti1Image(voxels(image) * (voxels(image) > 200), image.affine, image.header), study.result)


EDITS = {
    "defaced": deface,
    "annotated": lambda study: study.sidecar.write_text(
        json.dumps(json.loads(study.sidecar.read_text()) | {"QC": 1})
    ),
    "defaced, without a sidecar": lambda study: (deface(study), study.sidecar.unlink()),
    "another tool's": lambda study: study.sidecar.write_text("{}"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_file_that_is_not_as_we_wrote_it_goes_only_with_overwrite(study, edit):
    EDITS[edit](study)
    before, flags = study.files(), ["--participant-label", "1", "--seed", "1"]
    assert study.run(*flags) == study.run(*flags, "--update") == 73
    assert study.files() == before
    assert study.run(*flags, "--overwrite") == study.run(*flags) == 0


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_our_own_image_without_its_sidecar_is_unfinished_and_is_made_again(study, dtype):
    assert study.run("--output-dtype", dtype, "--update") == 0
    study.sidecar.unlink()
    assert study.run("--output-dtype", dtype) == 0
    assert study.sidecar.exists()


def test_checkpoints_outlive_any_rerun_and_are_never_written_over_when_they_are_the_weights(study):
    def run(*flags):
        return study.run("--participant-label", "1", "--no-n4", "--overwrite", *flags, base=TINY_NETWORKS)

    assert run("--save-checkpoints") == 0
    kept = {path: path.read_bytes() for path in study.output.rglob("*.safetensors")}
    assert (run("--weights", min(kept)), run("--weights", min(kept), "--save-checkpoints")) == (0, 73)
    assert len(kept) == 2 and all(path.read_bytes() == content for path, content in kept.items())


def test_variants_share_a_folder_and_the_reports_tell_them_apart(study):
    assert study.run("--desc", "coarse", "--output-resolution", "2") == 0
    rows = study.rows()
    assert [(row["variant"], row["status"]) for row in rows[:2]] == [("smore", "done"), ("coarse", "done")]
    assert "sub-1_desc-coarse_T2w.nii.gz" in (study.output / "sub-1.html").read_text()


def test_a_multi_view_volume_is_judged_like_any_other_result(tmp_path, capsys):
    study, head = Study(tmp_path), head_phantom((32, 36, 40))
    for axis in (0, 1):
        write_scan(anat_path(study.root, f"sub-1_acq-{axis}_T2w.nii.gz"), simulate(head, k=4, axis=axis).scan)
    assert study.run("--multi-view") == 0
    before, narrow = study.files(), tmp_path / "filter.json"
    narrow.write_text('{"acquisition": "*"}')
    assert study.run("--multi-view", "--bids-filter-file", narrow) == 73
    assert "made from 3 images, not 2" in capsys.readouterr().err
    assert study.files() == before
    write_scan(anat_path(study.root, "sub-1_acq-0_T2w.nii.gz"), simulate(head, k=3, axis=0).scan)
    assert study.run("--update") == 0
    assert smore("slurm", study.root, study.output, "--multi-view", "--update", *NO_NETWORKS) == 0
    assert "need work: 1" in capsys.readouterr().out


def test_results_whose_source_is_gone_are_listed_and_kept(study, capsys):
    before = study.files()
    shutil.rmtree(study.root / "sub-2")
    anat_path(study.root, SCAN).rename(anat_path(study.root, "sub-1_FLAIR.nii.gz"))
    assert study.run("--dry-run") == 0
    assert capsys.readouterr().out.count("its source is gone") == 2
    assert [row["status"] for row in study.rows()] == ["never ran", "source gone", "source gone"]
    assert study.files() == before


@pytest.mark.parametrize(("name", "level"), [("sub-1.html", "participant"), ("group_metrics.tsv", "group")])
def test_an_edited_or_foreign_report_goes_only_with_overwrite(study, name, level, capsys):
    study.rows()
    for content in ((study.output / name).read_text() + "mine", "another tool's"):
        (study.output / name).write_text(content)
        study.run(level=level)
        assert "pass --overwrite" in capsys.readouterr().err
        assert (study.output / name).read_text() == content
        shutil.rmtree(study.output / "logs/written", ignore_errors=True)
    assert study.run("--overwrite", level=level) == 0
    assert "sub-1" in (study.output / name).read_text()


@pytest.mark.parametrize(
    ("command", "output", "taken"),
    [("evaluate", "t.tsv", "t.tsv"), ("simulate", "o.nii", "o.json"), ("enhance", "o.nii", "o.json")],
)
def test_no_command_replaces_a_users_file(tmp_path, command, output, taken):
    source = write_scan(tmp_path / "in.nii", small_case().truth if command == "simulate" else None)
    (tmp_path / taken).write_text("{}")
    arguments = [command, source, "-o", tmp_path / output, *(NO_NETWORKS if command == "enhance" else [])]
    assert (smore(*arguments), (tmp_path / taken).read_text()) == (73, "{}")
    assert smore(*arguments, "--overwrite") == 0


def test_no_file_holds_an_absolute_path(study, tmp_path):
    anat_path(study.root, "sub-2_T2w.json").write_text("{oops")
    write_scan(
        anat_path(study.root, "sub-3_T2w.nii.gz"),
        nib.Nifti1Image(
            voxels(small_case().scan), nib.affines.from_matvec(small_case().scan.affine[:3, :3], [900, 0, 0])
        ),
    )
    reference = write_scan(tmp_path / "my grids" / "grid.nii", small_case().truth)
    assert study.run("--reference", reference, "--update") == 65
    assert [row["status"] for row in study.rows()] == ["done", "failed", "failed"]
    assert [
        path
        for path in study.output.rglob("*")
        if path.is_file() and tmp_path.name.encode() in path.read_bytes()
    ] == []

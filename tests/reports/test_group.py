import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from smore_bids.cli.bids_app import main
from smore_bids.settings import Settings
from tests.reports.pages import MARKUP, run_group, text_of, write_done, write_note


def test_every_input_image_has_one_row_with_what_became_of_it(study):
    rows = run_group(*study)
    assert {name: row["status"] for name, row in rows.items()} == {
        "sub-01_ses-a_T1w.nii.gz": "skipped",
        "sub-01_ses-a_T2w.nii.gz": "done",
        "sub-01_ses-b_T2w.nii.gz": "done",
        "sub-02_T2w.nii.gz": "failed",
        "sub-03_T2w.nii.gz": "never ran",
    }
    assert rows["sub-01_ses-a_T1w.nii.gz"]["reason"].startswith("is nearly isotropic")
    assert rows["sub-02_T2w.nii.gz"]["reason"].startswith("is not a readable NIfTI file")
    done = rows["sub-01_ses-b_T2w.nii.gz"]
    columns = (
        "participant_id",
        "session_id",
        "pixel_size",
        "slice_spacing",
        "preset",
        "flagged",
        "final_loss",
    )
    assert [done[name] for name in columns] == ["sub-01", "ses-b", "1", "4", "bspline", "false", "n/a"]
    assert (study[1] / done["output"]).is_file()


def test_the_dictionary_describes_exactly_the_tables_columns(study):
    rows = list(run_group(*study).values())
    dictionary = json.loads((study[1] / "group_metrics.json").read_text())
    assert list(dictionary) == list(rows[0])
    assert all(entry["Description"] for entry in dictionary.values())
    assert set(dictionary["status"]["Levels"]) > {row["status"] for row in rows}


def test_the_labels_to_rerun_are_those_that_failed_or_never_ran(study):
    run_group(*study)
    assert text_of(study[1] / "group_report.html", "rerun").endswith("--participant-label 02 03")


def test_every_link_leads_to_a_file_and_a_place_in_it(study):
    output = study[1]
    run_group(*study)
    links = set(re.findall(r'href="([^"#]+)#?([^"]*)"', (output / "group_report.html").read_text()))
    assert {file for file, _ in links} == {
        "sub-01.html",
        "sub-02.html",
        "group_metrics.tsv",
        "group_metrics.json",
    }
    for file, place in links:
        assert not place or f'id="{unquote(place)}"' in (output / file).read_text()


def test_the_selection_flags_choose_the_rows(study):
    assert list(run_group(*study, "--modalities", "T1w")) == ["sub-01_ses-a_T1w.nii.gz"]


def test_the_group_level_and_reports_only_import_neither_torch_nor_ants(study):
    script = (
        "import sys; from smore_bids.cli.bids_app import main\n"
        "print(main([*sys.argv[1:], 'participant', '--reports-only', '--overwrite']),"
        " main([*sys.argv[1:], 'group']), {'torch', 'ants'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *study], text=True) == "0 0 set()\n"


def test_the_validator_finds_no_error_beside_the_reports(study):
    validator = shutil.which("bids-validator-deno") or Path(sys.executable).with_name("bids-validator-deno")
    run_group(*study)
    report = subprocess.run([validator, "--json", study[1]], capture_output=True, text=True, check=False)
    assert [
        issue for issue in json.loads(report.stdout)["issues"]["issues"] if issue["severity"] == "error"
    ] == []


@pytest.mark.parametrize("flag", ["--dry-run", "--no-reports"])
def test_a_flag_that_promises_no_files_is_refused(study, flag):
    assert main([*map(str, study), "group", flag]) == 64
    assert not list(study[1].glob("group*"))


def test_outliers_are_judged_within_their_protocol_and_preset(tmp_path):
    def write(label, psnr, settings=None, spacing=4.0):
        quality, sizes = {"ReacquisitionPSNR": psnr}, [0.9, 0.9, spacing]
        write_done(tmp_path, f"sub-{label}_T2w.nii.gz", settings, Quality=quality, InputVoxelSize=sizes)

    for index, psnr in enumerate([44, 45, 45.5, 46, 47, 60]):
        write(f"thin{index}", psnr, spacing=4 + index * 1e-5)
        write(f"thick{index}", psnr - 15, spacing=6.0)
    write("odd", 30)
    write("plain", 30, Settings(preset="bspline"))
    rows = run_group(tmp_path / "bids", tmp_path / "out")
    assert [name for name, row in rows.items() if row["flagged"] == "true"] == ["sub-odd_T2w.nii.gz"]
    expected = "sub-odd_T2w.nii.gz Re-acquisition PSNR is 30 dB; its protocol's median is 45.5."
    few = "Outliers were not looked for in 1 of the results: their protocols have fewer than 5 scans."
    assert text_of(tmp_path / "out/group_report.html", "check") == f"Results to check {expected} {few}"


def test_a_later_failure_outranks_an_earlier_output(tmp_path):
    write_note(tmp_path, write_done(tmp_path, "sub-01_T2w.nii.gz"), "failed", "out of memory")
    [row] = run_group(tmp_path / "bids", tmp_path / "out").values()
    assert row["status"] == "failed"
    assert row["reason"] == "out of memory (the output of an earlier run is still there)"


def test_a_map_that_was_asked_for_once_stays_done(tmp_path):
    job = write_done(tmp_path, "sub-01_T1map.nii.gz")
    write_note(tmp_path, job, "skipped", job.source.obstacle_in_name())
    [row] = run_group(tmp_path / "bids", tmp_path / "out").values()
    assert row["status"] == "done"


def test_damaged_records_spoil_only_their_own_rows(tmp_path):
    jobs = [write_done(tmp_path, f"sub-{index}_T2w.nii.gz") for index in range(3)]
    odd = {
        "Quality": [],
        "InputVoxelSize": "big",
        "TrainingCurves": {"a": ["x"]},
        "Settings": 1,
        "Warnings": "Hm.",
    }
    write_done(tmp_path, "sub-3_T2w.nii.gz", **odd)
    jobs[0].output.unlink()
    jobs[1].output.with_suffix("").with_suffix(".json").write_text("{")
    write_note(tmp_path, jobs[2], "failed", "")
    (tmp_path / "out/logs/sub-2/sub-2_T2w.nii.gz.json").write_text("")
    rows = list(run_group(tmp_path / "bids", tmp_path / "out").values())
    assert [row["status"] for row in rows] == ["never ran", "never ran", "failed", "done"]
    assert ["damaged" in row["reason"] for row in rows[:2]] == [True, True]
    assert "is not valid JSON" in rows[2]["reason"]


def test_a_users_text_stays_text_in_the_table_and_the_page(tmp_path):
    write_done(tmp_path, "sub-01_T2w.nii.gz", Warnings=["=1+1\tand\nmore"], Manufacturer=MARKUP)
    [row] = run_group(tmp_path / "bids", tmp_path / "out").values()
    assert row["flags"] == "'=1+1 and more"
    assert row["protocol"].endswith(MARKUP)
    assert MARKUP in text_of(tmp_path / "out/group_report.html", "protocols")

import json
import re
import shutil
import threading

import nibabel as nib
import numpy as np

from smore_bids.cli.bids_app import main
from smore_bids.dataset.planning import Request
from smore_bids.execution import participant
from smore_bids.pipeline import run as pipeline
from smore_bids.settings import Settings
from tests.reports.pages import MARKUP, pictures_in, text_of
from tests.support import NO_NETWORKS, anat_path, small_case, write_dataset, write_scan

BSPLINE = Settings(preset="bspline", n4=False, device="cpu")
SIDECAR = "sub-01/ses-a/anat/sub-01_ses-a_desc-smore_T2w.json"


def rebuild(root, output, *flags):
    return main([str(root), str(output), "participant", "--reports-only", *flags])


def change_sidecar(output, **fields):
    sidecar = json.loads((output / SIDECAR).read_text()) | fields
    (output / SIDECAR).write_text(json.dumps(sidecar))
    return sidecar


def test_a_run_leaves_a_page_for_each_selected_participant_with_skips_and_failures(study):
    _, output = study
    assert sorted(path.name for path in output.glob("*.html")) == ["sub-01.html", "sub-02.html"]
    assert "2 done 0 of them to check 0 failed 0 never ran 1 skipped" in text_of(output / "sub-01.html")
    assert "sub-01_ses-a_T1w.nii.gz skipped is nearly isotropic already" in text_of(output / "sub-01.html")
    assert "sub-02_T2w.nii.gz failed is not a readable NIfTI file" in text_of(output / "sub-02.html")


def test_reports_only_rebuilds_the_same_page_from_the_images_and_touches_no_output(study):
    root, output = study
    page, written = (output / "sub-01.html").read_bytes(), (output / SIDECAR).stat().st_mtime_ns
    (output / "sub-01.html").unlink()
    shutil.rmtree(output / "sub-01/figures")
    assert rebuild(root, output) == 0
    assert (output / "sub-01.html").read_bytes() == page
    assert (output / SIDECAR).stat().st_mtime_ns == written
    assert "sub-03_T2w.nii.gz never ran" in text_of(output / "sub-03.html")


def test_selecting_one_session_keeps_the_others_on_the_page(study):
    root, output = study
    (output / "sub-01.html").unlink()
    assert rebuild(root, output, "--session-label", "b") == 0
    assert len(pictures_in(output / "sub-01.html")) == 2


def test_an_input_that_has_changed_is_not_drawn_beside_the_old_result(study, caplog):
    root, output = study
    write_scan(anat_path(root, "sub-01_ses-a_T2w.nii.gz"), small_case(k=3).scan)
    assert rebuild(root, output, "--overwrite") == 1
    fault = "sub-01_ses-a_T2w.nii.gz: has changed since the scan was enhanced"
    assert fault in caplog.text
    assert f"No pictures: {fault}" in text_of(output / "sub-01.html")
    assert len(pictures_in(output / "sub-01.html")) == 1


def test_a_redraw_shows_the_saved_bias_field(study):
    root, output = study
    flags = ["--session-label", "a", "--preset", "bspline", "--overwrite"]
    assert main([str(root), str(output), "participant", *flags]) == 0
    [path] = output.rglob("*_biasfield.nii.gz")
    nib.save(nib.Nifti1Image(np.full((2, 2, 2), 1.25, np.float32), np.eye(4)), path)
    assert rebuild(root, output, "--overwrite") == 0
    assert "from 1.25 to 1.25 in these views" in text_of(output / "sub-01.html")


def test_curves_figures_and_warnings_are_the_sidecars(study):
    root, output = study
    curves, quality = {"SAA": [0.4, 0.3, 0.2], "SSR": [0.6, 0.5, 0.4]}, {"DroppedSliceGain": -1.5}
    change_sidecar(
        output,
        TrainingCurves=curves,
        Quality=quality,
        Warnings=[MARKUP],
        FineTuning={"Steps": 30, "KeptSteps": 30},
    )
    assert rebuild(root, output) == 0
    text = text_of(output / "sub-01.html", "sub-01_ses-a_T2w.nii.gz")
    assert "SAA SSR 0.6 0 10 step 30" in text
    assert "Dropped-slice gain -1.5 dB" in text
    assert MARKUP in text
    assert "1 of them to check" in text_of(output / "sub-01.html")


def test_what_is_not_known_or_did_not_run_is_said_so(study):
    root, output = study
    profile = json.loads((output / SIDECAR).read_text())["SliceProfile"] | {
        "EstimateNote": "It was too wide."
    }
    change_sidecar(
        output,
        SliceProfile=profile,
        TrainingCurves={"Cascade": [0.1]},
        FineTuning={"Steps": 4, "KeptSteps": 4},
    )
    assert rebuild(root, output) == 0
    text = text_of(output / "sub-01.html", "sub-01_ses-a_T2w.nii.gz")
    for words in (
        "Dropped-slice gain not run",
        "thickness is not known",
        "too short for a curve",
        "It was too wide.",
    ):
        assert words in text
    assert "mm thick" not in text and "not checked" in text_of(
        output / "sub-01.html", "sub-01_ses-b_T2w.nii.gz"
    )


def test_a_page_refers_to_nothing_outside_itself(study):
    targets = re.findall(r'(?:src|href)="([^"]*)"', (study[1] / "sub-01.html").read_text())
    assert {target for target in targets if target[0] != "#"} == {"group_report.html", "sub-02.html"}


def test_a_page_is_there_while_the_next_participant_is_still_in_the_networks(tmp_path, monkeypatch):
    """Nor does the fault in the second page, a folder in its place, fail a scan."""
    root, output = (
        write_dataset(tmp_path / "bids", "sub-01_T2w.nii.gz", "sub-02_T2w.nii.gz"),
        tmp_path / "out",
    )
    (output / "sub-02.html").mkdir(parents=True)
    written, seen = threading.Event(), []
    write_page, real = participant.write_page, pipeline.fit

    def slow(*arguments):
        seen.append(not seen or (written.wait(120) and "1 done" in text_of(output / "sub-01.html")))
        return real(*arguments)

    monkeypatch.setattr(
        participant, "write_page", lambda *given, **more: (write_page(*given, **more), written.set())
    )
    monkeypatch.setattr(pipeline, "fit", slow)
    assert participant.run(Request(root, output, settings=BSPLINE)) == 0
    assert seen == [True, True]
    assert (output / "sub-02/anat/sub-02_desc-smore_T2w.json").exists()


def test_a_page_that_cannot_be_written_is_an_error_and_stops_no_other(study, caplog):
    root, output = study
    (output / "sub-01.html").unlink()
    (output / "sub-01.html").mkdir()
    assert rebuild(root, output) == 1
    assert "sub-01.html: no report" in caplog.text
    assert (output / "sub-03.html").exists()


def test_figures_that_cannot_be_saved_cost_a_warning_and_not_the_scan(study, caplog):
    root, output = study
    (output / "sub-03").mkdir()
    (output / "sub-03/figures").touch()
    assert main([str(root), str(output), "participant", "--participant-label", "03", *NO_NETWORKS]) == 0
    assert "sub-03_T2w.nii.gz: the report's figures were not saved" in caplog.text


def test_no_reports_writes_only_the_image_and_its_sidecar(study):
    root, output = study
    flags = ["--participant-label", "03", "--no-reports", *NO_NETWORKS]
    assert main([str(root), str(output), "participant", *flags]) == 0
    assert not (output / "sub-03.html").exists()
    assert [path.name for path in (output / "sub-03").iterdir()] == ["anat"]

"""Both pages in Chromium, opened as files and used with the mouse and the keyboard."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from smore_bids.cli.bids_app import main
from tests.reports.pages import MARKUP, run_group, write_done
from tests.support import NO_NETWORKS, anat_path, write_dataset, write_scan

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

GREY = """(canvas, [x, y]) =>
  canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data[2]"""


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport={"width": 1366, "height": 650}
        )
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        yield page
        assert not faults


@pytest.fixture
def output(study):
    """With markup in a failure's reason and in a warning."""
    root, output = study
    for path, fields in {
        output / "logs/sub-02/sub-02_T2w.nii.gz.json": {"Reason": MARKUP},
        output / "sub-01/ses-a/anat/sub-01_ses-a_desc-smore_T2w.json": {"Warnings": [MARKUP]},
    }.items():
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    assert main([str(root), str(output), "participant", "--reports-only"]) == 0
    run_group(root, output)
    return output


def test_the_panels_stand_upright_move_together_and_show_what_the_b_spline_preset_gives(page, tmp_path):
    """The scan brightens to the right, twice as fast to the front, and four times as fast to the top."""
    x, y, z = np.indices((48, 48, 48))
    ramp = nib.Nifti1Image(np.float32(200 + x + 2 * y + 4 * z), np.eye(4)).slicer[..., ::3]
    root = write_dataset(tmp_path / "bids")
    write_scan(
        anat_path(root, "sub-1_T2w.nii"),
        ramp.as_reoriented([[2, -1], [0, 1], [1, -1]]),
        {"SkullStripped": True},
    )
    assert main([str(root), str(tmp_path / "out"), "participant", *NO_NETWORKS]) == 0
    page.goto((tmp_path / "out/sub-1.html").as_uri())
    page.wait_for_selector(".viewer[data-ready]")
    page.keyboard.press("j")
    sagittal, _, axial = panels = page.locator("canvas").all()
    controls = page.locator(".viewer form").bounding_box()
    assert page.locator(".scan h2").bounding_box()["y"] >= -1 and controls["y"] + controls["height"] <= 650

    def slopes(canvas):
        left, right, low, high = (
            canvas.evaluate(GREY, at) for at in [(0.2, 0.5), (0.8, 0.5), (0.4, 0.8), (0.4, 0.2)]
        )
        return right - left, high - low

    shown = {}
    for layer in ("bspline", "result"):
        for side in ("left", "right"):
            page.select_option(f"[name={side}]", layer)
        shown[layer] = np.array([slopes(canvas) for canvas in panels])
    np.testing.assert_allclose(
        shown["result"] / shown["result"][0, 1] * 4, [[2, 4], [1, 4], [1, 2]], atol=0.25
    )
    np.testing.assert_allclose(shown["bspline"], shown["result"], atol=3)
    box, before = sagittal.bounding_box(), axial.evaluate(GREY, (0.4, 0.5))
    sagittal.click(position={"x": box["width"] / 2, "y": 0.9 * box["height"]})
    assert axial.evaluate(GREY, (0.4, 0.5)) < before - 40
    expect(page.locator("output").nth(2)).to_have_text("z = 3.0 mm")
    axial.press("ArrowUp")
    assert page.locator("output").nth(2).inner_text() in ("z = 2.0 mm", "z = 4.0 mm")
    for _ in range(2):
        axial.press("+")
    assert slopes(axial)[1] == pytest.approx(shown["result"][2, 1] / 2, abs=3)
    page.mouse.move(box["x"] + 50, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    assert float(page.input_value("[name=wipe]")) == pytest.approx(80, abs=1)


def test_a_decision_survives_a_reload_and_reaches_the_groups_table_as_text(page, output):
    note = f'=1+1 "quoted" é {MARKUP}'
    page.goto((output / "sub-01.html").as_uri())
    for key in "jrn":
        page.keyboard.press(key)
    page.keyboard.type(note)
    for key in ("Enter", "j", "a"):
        page.keyboard.press(key)
    page.reload()
    expect(page.locator("[name=note]").first).to_have_value(note)
    page.keyboard.press("g")
    page.wait_for_url("**/group_report.html")
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(output / download.value.suggested_filename)
    rows = run_group(output.with_name("bids"), output)
    first, second = (rows[f"sub-01_ses-{session}_T2w.nii.gz"] for session in "ab")
    assert (first["rating"], first["rating_note"], second["rating"]) == ("reject", f"'{note}", "accept")
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("#images tbody")).to_contain_text(f"reject: {note}")
    assert page.title() == "Group report · smore-bids"


def test_the_groups_filter_still_holds_after_going_to_a_scan_and_back(page, output):
    page.goto((output / "group_report.html").as_uri())
    expect(page.locator("section").first).to_contain_text(MARKUP)
    page.fill("#search", "SES-B done")
    page.click("#images tbody tr:visible a")
    page.keyboard.press("]")
    page.wait_for_url("**/sub-02.html")
    for _ in range(2):
        page.go_back()
    expect(page.locator("#images tbody tr:visible")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_list_sorts_by_a_figure_with_checks_that_did_not_run_last(page, tmp_path):
    for number, gain in enumerate([2.5, None, -0.8, 10.5]):
        write_done(tmp_path, f"sub-{number}_T2w.nii.gz", Quality={"DroppedSliceGain": gain})
    run_group(tmp_path / "bids", tmp_path / "out")
    page.goto((tmp_path / "out/group_report.html").as_uri())
    for expected in (["-0.8", "2.5", "10.5"], ["10.5", "2.5", "-0.8"]):
        page.click("#images th:has-text('Dropped-slice gain') button")
        assert page.locator("#images td:nth-child(4)").all_inner_texts() == [*expected, "not run"]
    expect(page.locator("#check")).to_contain_text("Outliers were not looked for in 4")
    expect(page.locator("body")).not_to_contain_text("Each dot")

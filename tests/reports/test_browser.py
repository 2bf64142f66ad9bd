"""Both pages in Chromium, opened as files. A script added to a copy of the page plays the user."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from smore_bids.cli.bids_app import main
from tests.reports.pages import MARKUP, run_group

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1280,2000 --virtual-time-budget=5000 --dump-dom"""
_USER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const set = (selector, values) =>
  Object.assign(all(selector)[0], values).dispatchEvent(new Event("input", { bubbles: true }));
addEventListener("load", async () => {
  const seen = await (async () => { %s })().catch(String);
  const overflows = document.documentElement.scrollWidth > innerWidth;
  document.body.textContent = JSON.stringify([document.title, overflows, seen]);
});
</script>"""


def in_browser(page, script):
    """The page's title, whether it is wider than the window, and what the script returns."""
    copy = page.with_name("copy.html")
    copy.write_text(page.read_text() + _USER % script)
    flags = [*_FLAGS.split(), f"--user-data-dir={page.parents[1] / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    run = subprocess.run(
        [CHROMIUM, *flags, copy.as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", run.stdout, re.DOTALL)[1]))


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


def test_the_participants_page_shows_its_pictures_and_wipes_and_flickers(output):
    script = """
      const shown = () => [0.25, 0.75].map((share) => {
        const box = all(".compare div")[0].getBoundingClientRect();
        return document.elementFromPoint(box.x + share * box.width, box.y + box.height / 2).className;
      }).join(" ");
      const seen = { alert: all(".alert")[0].textContent };
      seen.pictures = all("img").filter((image) => image.naturalWidth && image.clientHeight > 100).length;
      seen.wipes = [shown()];
      for (const value of [10, 90]) { set("[name=wipe]", { value }); seen.wipes.push(shown()); }
      set("[name=baseline]", { value: "input" });
      set("[name=flicker]", { checked: true });
      seen.flicker = [];
      for (let i = 0; i < 3; i++) {
        seen.flicker.push(shown());
        await new Promise((resume) => setTimeout(resume, 650));
      }
      return seen;
    """
    seen = {
        "alert": MARKUP,
        "pictures": 2 * 2 * 5,
        "wipes": ["bspline result", "result result", "bspline bspline"],
        "flicker": ["result result", "input input", "result result"],
    }
    assert in_browser(output / "sub-01.html", script) == ["sub-01 · smore-bids", False, seen]


def test_the_group_page_shows_failures_first_and_filters_its_images(output):
    script = """
      const names = () => all("#images tbody .name").filter((c) => c.offsetHeight).map((c) => c.innerText);
      const seen = { first: all("section")[0].id, reason: all("#failed td")[1].innerText };
      seen.rows = names().length;
      set("#search", { value: "NEVER ran" });
      return { ...seen, filtered: names() };
    """
    seen = {"first": "failed", "reason": MARKUP, "rows": 5, "filtered": ["sub-03_T2w.nii.gz"]}
    assert in_browser(output / "group_report.html", script) == ["Group report · smore-bids", False, seen]

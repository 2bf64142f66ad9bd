import re
from pathlib import Path

import nibabel as nib
import pytest

import smore_bids.api
from smore_bids.cli.reference import page
from tests.support import INTERPOLATE, small_case, write_scan

ROOT = Path(__file__).parents[1]


def test_the_options_page_is_what_the_parsers_say():
    assert (ROOT / "docs/options.md").read_text() == page()


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_every_sidecar_field_is_documented():
    provenance = smore_bids.enhance(small_case().scan, INTERPOLATE).provenance
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/outputs.md").read_text()))
    fields = {*provenance, *provenance["Quality"], *provenance["SliceProfile"]}
    assert fields - documented == {"Description", "Resolution", "SkullStripped"}  # these are BIDS' own


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan(tmp_path / "scan.nii.gz")
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)
    exec(code, {})
    assert nib.load("iso.nii.gz").shape == (32, 36, 40)

import re
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import smore_bids.api
from smore_bids.cli.reference import page
from tests.support import INTERPOLATE, small_case, voxels, write_scan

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


def test_the_python_examples_run_and_a_mask_survives_the_round_trip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    enhance, scan = smore_bids.api.enhance, small_case().scan
    monkeypatch.setattr(
        smore_bids.api,
        "enhance",
        lambda image, settings, **more: enhance(image, replace(settings, steps=0, n4=False), **more),
    )
    write_scan(tmp_path / "scan.nii.gz")
    write_scan(tmp_path / "mask_thick.nii.gz", nib.Nifti1Image(np.uint8(voxels(scan) > 500), scan.affine))
    names = {}
    for example in reversed(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)
    ):
        exec(example, names)
    assert names["mask_iso"].shape == (32, 36, 40)
    np.testing.assert_array_equal(names["mask_back"].numpy(), voxels(scan) > 500)

"""Every released sidecar format stays readable. Add a file for a new format, and never edit an old one."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from smore_bids import Settings
from smore_bids.cli.bids_app import main
from smore_bids.dataset.store import read_stored
from smore_bids.pipeline.provenance import SIDECAR_FORMAT
from tests.support import anat_path, small_case, write_dataset, write_scan


@pytest.mark.parametrize("number", range(1, SIDECAR_FORMAT + 1))
def test_the_group_level_and_the_settings_read_a_stored_sidecar(number, tmp_path):
    stored = Path(__file__).with_name(f"sidecar-{number}.json")
    root, output = write_dataset(tmp_path / "bids", "sub-01_T2w.nii.gz"), tmp_path / "out"
    write_scan(anat_path(output, "sub-01_desc-smore_T2w.nii.gz"), small_case().truth)
    shutil.copy(stored, anat_path(output, "sub-01_desc-smore_T2w.json"))
    assert main([str(root), str(output), "group"]) == 0
    [row] = csv.DictReader((output / "group_metrics.tsv").read_text().splitlines(), delimiter="\t")
    assert (row["preset"], row["anisotropy"]) == (json.loads(stored.read_text())["Settings"]["preset"], "4")
    found = read_stored(anat_path(output, "sub-01_desc-smore_T2w.nii.gz"))
    assert (found.record.as_json(), found.edited) == (json.loads(stored.read_text()), False)
    settings = json.loads(stored.read_text())["Settings"]
    assert Settings(**settings).as_json().items() >= settings.items()

"""Read the reports as a user's tools would, and write outputs that no network had to make."""

import base64
import csv
import html
import io
import json
import re

import numpy as np
from PIL import Image

from smore_bids import __version__
from smore_bids.cli.bids_app import main
from smore_bids.dataset.entries import Entry
from smore_bids.dataset.freshness import Outcome
from smore_bids.dataset.naming import output_path
from smore_bids.dataset.notes import record_note
from smore_bids.image.nifti import sidecar_of
from smore_bids.pipeline.provenance import Provenance
from smore_bids.pipeline.task import Enhance
from smore_bids.scan.source import Source
from smore_bids.settings import Settings
from tests.support import anat_path

MARKUP = '<img src=x onerror="document.title=1"> & </script>'


def text_of(path, section=None):
    """The visible text of a page, or of its section with this id."""
    page = re.sub(r"<(style|script)[^>]*>.*?</\1>", "", path.read_text(), flags=re.DOTALL)
    if section:
        page = re.search(rf'<section[^>]* id="{re.escape(section)}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def volume_of(layer):
    """A layer of a page's pictures, as an array with the thick axis first."""
    (count, height, width), cell, columns = layer["Shape"], layer["Cell"], layer["Columns"]
    sheet = np.array(Image.open(io.BytesIO(base64.b64decode(layer["Sheet"].partition(",")[2]))), dtype=int)
    return (
        sheet.reshape(-1, cell[0], columns, cell[1])
        .swapaxes(1, 2)
        .reshape(-1, *cell)[:count, :height, :width]
    )


def pictures_in(path):
    return [
        json.loads(text)
        for text in re.findall(r'<script type="application/json">(.*?)</script>', path.read_text())
    ]


def run_group(root, output, *flags):
    """The table's rows by file name."""
    assert main([str(root), str(output), "group", *flags]) == 0
    with (output / "group_metrics.tsv").open() as file:
        return {row["source"].rpartition("/")[2]: row for row in csv.DictReader(file, delimiter="\t")}


def sidecar_for(settings=None, **fields):
    settings = settings or Settings()
    return {
        "Method": settings.method.name,
        "InputVoxelSize": [0.9, 0.9, 4.0],
        "ThickAxis": 2,
        "InferenceRotations": list(settings.recipe.inference_rotations),
        "Settings": settings.as_json(),
        "Versions": {"smore-bids": __version__},
        "Fingerprint": "0",
        **fields,
    }


def scan_named(folder, name, settings=None, **fields):
    """A done scan in memory."""
    source = Source(anat_path(folder / "bids", name), folder / "bids", "found")
    record = Provenance.model_validate(sidecar_for(settings, Sources=[source.uri], **fields))
    return Entry(
        name.split("_")[0], source, output_path(folder / "out", source, "smore"), "done", record=record
    )


def write_done(folder, name, settings=None, **fields):
    """Empty images with a sidecar: all that the group level reads."""
    scan = scan_named(folder, name, settings)
    for path in (scan.source.path, scan.output):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (folder / "bids/dataset_description.json").write_text('{"Name": "test", "BIDSVersion": "1.10.1"}')
    sidecar_of(scan.output).write_text(json.dumps(scan.record.as_json() | fields))
    return scan


def write_note(folder, scan, state, reason):
    task = Enhance(source=scan.source, settings=Settings(), output=scan.output)
    record_note(folder / "out", Outcome(task, state, reason))

"""Read the reports as a user's tools would, and write outputs that no network had to make."""

import base64
import csv
import html
import io
import json
import re

import numpy as np
from PIL import Image

from smore_bids.cli.bids_app import main
from smore_bids.dataset.description import job_for
from smore_bids.image.nifti import sidecar_of
from smore_bids.reports.scans import Scan
from smore_bids.scan.source import Source
from smore_bids.settings import Settings
from tests.support import anat_path

MARKUP = '<img src=x onerror="document.title=1"> & </script>'


def text_of(path, section=None):
    """The visible text of a page, or of its section with this id."""
    page = re.sub(r"<(style|script)>.*?</\1>", "", path.read_text(), flags=re.DOTALL)
    if section:
        page = re.search(rf'<section[^>]* id="{re.escape(section)}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def pixels(uri):
    return np.array(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))), dtype=int)


def pictures_in(path, kind):
    return [pixels(uri) for uri in re.findall(rf'<img class="{kind}" src="([^"]+)"', path.read_text())]


def run_group(root, output, *flags):
    """The table's rows by file name."""
    assert main([str(root), str(output), "group", *flags]) == 0
    with (output / "group_metrics.tsv").open() as file:
        return {row["source"].rpartition("/")[2]: row for row in csv.DictReader(file, delimiter="\t")}


def sidecar_for(settings=None, **fields):
    settings = settings or Settings()
    return {
        "Method": settings.recipe.method,
        "InputVoxelSize": [0.9, 0.9, 4.0],
        "ThickAxis": 2,
        "InferenceRotations": list(settings.recipe.inference_rotations),
        "Settings": settings.as_json(),
        "Versions": {"smore-bids": "1.2.3"},
        "Fingerprint": "0",
        **fields,
    }


def scan_named(folder, name, settings=None, **fields):
    """A done scan in memory."""
    job = job_for(folder / "out", Source(anat_path(folder / "bids", name), folder / "bids", "found"))
    return Scan(job, "done", sidecar=sidecar_for(settings, Sources=[job.uri], **fields))


def write_done(folder, name, settings=None, **fields):
    """Empty images with a sidecar: all that the group level reads."""
    scan = scan_named(folder, name, settings, **fields)
    for path in (scan.job.source, scan.job.output):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (folder / "bids/dataset_description.json").write_text('{"Name": "test", "BIDSVersion": "1.10.1"}')
    sidecar_of(scan.job.output).write_text(json.dumps(scan.sidecar))
    return scan.job

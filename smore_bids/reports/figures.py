"""The `figures` folder: each result's pictures, kept so that a page is cheap to rebuild."""

import logging
from contextlib import suppress
from pathlib import Path

from nibabel.spatialimages import SpatialImage

from smore_bids._support.files import read_json, sha256, write_json
from smore_bids.dataset.entries import Entry
from smore_bids.dataset.naming import companion_path, pictures_path
from smore_bids.errors import BadDataError, SmoreError, about, one_line
from smore_bids.image import nifti
from smore_bids.pipeline.provenance import Provenance
from smore_bids.pipeline.result import BIAS_FIELD, Result
from smore_bids.pipeline.task import Task
from smore_bids.reports.locking import exclusive
from smore_bids.reports.pictures import draw
from smore_bids.scan.source import Source

logger = logging.getLogger(__name__)


def save_pictures(folder: Path, task: Task, result: Result) -> None:
    """Draw a result that is still in memory. A fault costs a warning: its page can draw from the files."""
    assert task.output is not None
    try:
        _save(
            pictures_path(folder, task.output), task.inputs[0], result.image, result.bias_field, result.record
        )
    except Exception as error:
        logger.warning("%s: the report's figures were not saved: %s", task.subject.name, one_line(error))


def load_pictures(folder: Path, entry: Entry, *, redraw: bool = False) -> object:
    path, record = pictures_path(folder, entry.output), entry.record
    with suppress(SmoreError):
        if not redraw and (saved := read_json(path)).get("OutputSHA256") == record.output_sha256:
            return saved
    for file, digests in {
        entry.source.path: record.input_digests,
        entry.output: [record.output_sha256 or ""],
    }.items():
        if sha256(file) not in digests:
            raise BadDataError(f"{file.name}: has changed since the scan was enhanced; run the scan again")
    field = companion_path(entry.output, BIAS_FIELD)
    with about(entry.output.name):
        return _save(
            path,
            entry.source,
            nifti.open_image(entry.output),
            nifti.open_image(field) if field.exists() else None,
            record,
        )


def _save(
    path: Path, source: Source, result: SpatialImage, field: SpatialImage | None, record: Provenance
) -> object:
    pictures = draw(source.open(), result, field, axis=record.lead.thick_axis or 0)
    with exclusive(path):
        write_json(path, pictures := pictures | {"OutputSHA256": record.output_sha256})
    return pictures

"""The `figures` folder: each result's pictures, kept so that a page is cheap to rebuild."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
from nibabel.spatialimages import SpatialImage
from pydantic import ValidationError

from smore_bids._support.files import read_json, sha256, write_json
from smore_bids.dataset.entries import Entry
from smore_bids.dataset.naming import GUIDED, companion_path, pictures_path
from smore_bids.dataset.store import read_stored
from smore_bids.errors import BadDataError, SmoreError, about, one_line
from smore_bids.image import nifti
from smore_bids.pipeline.provenance import Provenance
from smore_bids.pipeline.result import BIAS_FIELD, Result
from smore_bids.pipeline.task import Task
from smore_bids.reports.locking import exclusive
from smore_bids.reports.pictures import Pictures, Subject, draw

logger = logging.getLogger(__name__)


def save_pictures(folder: Path, task: Task, result: Result) -> None:
    """Draw a result that is still in memory. A fault costs a warning: its page can draw from the files."""
    assert task.output is not None
    try:
        _save(folder, task.output, task.inputs[0].path, result.image, result.bias_field, result.record)
    except Exception as error:
        logger.warning("%s: the report's figures were not saved: %s", task.subject.name, one_line(error))


def load_pictures(folder: Path, entry: Entry, *, redraw: bool = False) -> Pictures:
    record = entry.record
    with suppress(SmoreError, ValidationError):
        saved = Pictures.model_validate(read_json(pictures_path(folder, entry.output)))
        if not redraw and saved.output_sha256 == record.output_sha256:
            return saved
    for file, digests in {
        entry.source.path: record.input_digests,
        entry.output: [record.output_sha256 or ""],
    }.items():
        if sha256(file) not in digests:
            raise BadDataError(f"{file.name}: has changed since the scan was enhanced; run the scan again")
    name = companion_path(entry.output, BIAS_FIELD)
    fields = [
        path for path in (name, pictures_path(folder, entry.output).with_name(name.name)) if path.exists()
    ]
    with about(entry.output.name):
        field = nifti.open_image(fields[0]) if fields else None
        return _save(folder, entry.output, entry.source.path, nifti.open_image(entry.output), field, record)


def _save(
    folder: Path,
    output: Path,
    source: Path,
    result: SpatialImage,
    field: SpatialImage | None,
    record: Provenance,
) -> Pictures:
    """A multi-view volume is shown beside its leading stack, and a guided one beside its best guide."""
    lead = source.with_name(Path(record.stacks[0].name or "").name) if record.stacks else source
    best = max(
        (each for each in record.guides if each.motion), key=lambda each: each.worth or 0, default=None
    )
    guide = source.with_name(Path(best.name or "").name) if best else None
    subject = Subject(
        nifti.open_image(lead),
        record.lead.thick_axis or 0,
        result,
        field,
        unguided=_unguided(output, record) if record.guides else None,
        guide=nifti.open_image(guide)
        if best and guide and guide.exists() and sha256(guide) == best.sha256
        else None,
        motion=np.array(best.motion) if best else None,
        faceless=record.copied("SkullStripped") is True,
    )
    pictures, path = (
        draw(subject).model_copy(update={"output_sha256": record.output_sha256}),
        pictures_path(folder, output),
    )
    with exclusive(path):
        write_json(path, pictures.as_json())
    return pictures


def _unguided(output: Path, record: Provenance) -> SpatialImage | None:
    """The plain result beside a guided one, if it was made from the same scan in the same way."""
    path = output.with_name("_".join(output.name.rsplit(f"{GUIDED}_", 1)))
    stored = read_stored(path)
    alike = stored and (stored.record.input_sha256, stored.record.settings) == (
        record.input_sha256,
        record.settings,
    )
    return nifti.open_image(path) if alike and path.exists() else None

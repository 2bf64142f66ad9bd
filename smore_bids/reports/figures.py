"""The `figures` folder: each scan's pictures and bias field, kept so that a page is cheap to rebuild."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nibabel.spatialimages import SpatialImage

from smore_bids._support.files import read_json, sha256, write_json
from smore_bids.dataset.job import Job
from smore_bids.dataset.store import field_path
from smore_bids.errors import BadDataError, SmoreError, about
from smore_bids.image import nifti
from smore_bids.pipeline.finish import Result
from smore_bids.reports.locking import exclusive
from smore_bids.reports.pictures import draw


def save_figures(job: Job, result: Result, sidecar: Mapping[str, Any]) -> None:
    """While the result is in memory. Both files carry the output's hash, so a stale one is never shown."""
    with exclusive(_path(job, "")):
        _save_pictures(job, result.image, result.bias_field, sidecar)


def load_pictures(job: Job, sidecar: Mapping[str, Any], *, redraw: bool = False) -> dict[str, Any]:
    """The saved pictures; or, if they are absent or of another output, new ones from the image files."""
    with suppress(SmoreError):
        saved = read_json(_path(job, "pictures.json"))
        if not redraw and saved.get("OutputSHA256") == sidecar["OutputSHA256"]:
            return saved
    for path, key in [(job.source, "InputSHA256"), (job.output, "OutputSHA256")]:
        if sha256(path) != sidecar[key]:
            raise BadDataError(f"{path.name}: has changed since the scan was enhanced; run the scan again")
    with exclusive(_path(job, "")), about(job.output.name):
        return _save_pictures(job, nifti.open_image(job.output), _saved_field(job, sidecar), sidecar)


def _save_pictures(
    job: Job, result: SpatialImage, field: SpatialImage | None, sidecar: Mapping[str, Any]
) -> dict[str, Any]:
    pictures = draw(nifti.open_image(job.source), result, field, axis=sidecar["ThickAxis"])
    pictures["OutputSHA256"] = sidecar["OutputSHA256"]
    write_json(_path(job, "pictures.json"), pictures)
    return pictures


def _saved_field(job: Job, sidecar: Mapping[str, Any]) -> SpatialImage | None:
    path = field_path(job.output)
    return nifti.open_image(path) if path.exists() and sidecar["Settings"]["n4"] is not False else None


def _path(job: Job, ending: str) -> Path:
    assert job.figures is not None
    return job.figures / f"{nifti.stem(job.output)}_{ending}"

"""A result's files: written together, and recognised again as ours and unedited."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import SystemRandom

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from pydantic import ValidationError

from smore_bids._support.files import Staging, json_bytes, read_json, sha256, writing
from smore_bids.dataset.naming import companion_path
from smore_bids.errors import OutputError, SmoreError
from smore_bids.image import nifti
from smore_bids.pipeline.origin import digest_of
from smore_bids.pipeline.provenance import Origin, Provenance
from smore_bids.pipeline.result import Result
from smore_bids.scan.metadata import CARRIED
from smore_bids.settings import Settings

_ATTEMPTS = 30


@dataclass(frozen=True)
class Stored:
    """A sidecar of ours, as it was read. `edited` says that someone has changed its content since."""

    record: Provenance
    edited: bool

    @property
    def companions(self) -> dict[str, str]:
        """The SHA-256 of each file that may lie beside the image, by the ending of its name."""
        second = self.record.second_echo.checkpoints if self.record.second_echo else {}
        hashes_by_role = self.record.checkpoints | {f"{role}2": hashes for role, hashes in second.items()}
        tuned = {f"{role}.safetensors": hashes.fine_tuned or "" for role, hashes in hashes_by_role.items()}
        return tuned | self.record.companion_sha256


def read_stored(output: Path) -> Stored | None:
    """None if there is no sidecar, or it is not one of ours. A field of the wrong type is left out."""
    try:
        content = read_json(nifti.sidecar_of(output))
    except SmoreError:
        return None
    if "Fingerprint" not in content:
        return None
    try:
        record = Provenance.model_validate(content)
    except ValidationError as error:
        spoilt = {fault["loc"][0] for fault in error.errors()}
        return Stored(Provenance.model_validate({k: v for k, v in content.items() if k not in spoilt}), True)
    if seal := content.pop("SidecarSHA256", None):
        return Stored(record, seal != digest_of(content))
    return Stored(record, not (record.model_extra or {}).keys() <= {*CARRIED})


def is_unfinished_image(output: Path) -> bool:
    """Whether a kill parted an image of ours from its sidecar. Its header then holds its own hash."""
    with suppress(SmoreError, OSError, EOFError):
        if isinstance(image := nifti.open_image(output), nib.Nifti1Image):
            mark = image.header["descrip"].item()
            return mark.startswith(b"smore-bids") and mark == _mark(image)
    return False


def _mark(image: nib.Nifti1Image) -> bytes:
    """A hash of the numbers that the file holds, before any scaling."""
    counts = image.dataobj.get_unscaled() if isinstance(image.dataobj, ArrayProxy) else image.dataobj
    return (
        b"smore-bids " + hashlib.sha256(np.ascontiguousarray(np.asarray(counts).T).data).hexdigest().encode()
    )


def save(
    result: Result, output: Path, origin: Origin, settings: Settings, may_write: Callable[[], object]
) -> Provenance:
    """Write the image, its companions and its sidecar, which is returned. `may_write` can still refuse.

    All is written under hidden names first, so a full disk leaves an earlier result as it was. The
    old sidecar goes before the new image comes, so that no moment shows a pair that does not match.
    A job that another overtakes on the same output writes again, so the last to finish wins whole.
    """
    sidecar, image = nifti.sidecar_of(output), nifti.as_written(result.image)
    image.header["descrip"] = _mark(image)
    for attempt in range(_ATTEMPTS):
        staging = Staging()
        try:
            with writing(output), staging:
                digest, companions = sha256(staging.add(output, nifti.image_writer(image, output))), {}
                for ending, content in result.companions(settings).items():
                    path = companion_path(output, ending)
                    written = staging.add(
                        path, content if isinstance(content, bytes) else nifti.image_writer(content, path)
                    )
                    companions[ending] = sha256(written)
                record = result.record.updated(
                    origin, Provenance(output_sha256=digest, companion_sha256=companions)
                )
                record = record.updated(Provenance(sidecar_sha256=digest_of(record.as_json())))
                staging.add(sidecar, json_bytes(record.as_json()))
                staging.evict_rivals(
                    [output, sidecar, *(companion_path(output, ending) for ending in companions)]
                )
                may_write()
                _remove_result(output)
            return record
        except SmoreError:
            if not staging.overtaken:
                raise
        time.sleep(SystemRandom().uniform(0, 0.1 * attempt))  # two jobs in step would evict each other again
    raise OutputError(f"{output}: cannot be written: other jobs keep writing it")


def _remove_result(output: Path) -> None:
    """Remove the sidecar, and the unedited companions that would not fit a new image. Checkpoints stay."""
    stored = read_stored(output)
    nifti.sidecar_of(output).unlink(missing_ok=True)
    for ending, digest in stored.record.companion_sha256.items() if stored else ():
        path = companion_path(output, Path(ending).name)
        if path.suffix != ".safetensors" and path.is_file() and sha256(path) == digest:
            path.unlink()

"""A scan's output files: written together, and recognised again on a rerun."""

import hashlib
import json
import time
from collections.abc import Mapping
from pathlib import Path
from random import SystemRandom
from typing import Any

from smore_bids._support.files import Staging, json_bytes, read_json, require_writable, sha256, writing
from smore_bids.errors import OutputError, SmoreError
from smore_bids.image import nifti
from smore_bids.pipeline.finish import Result
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.scan.metadata import Metadata
from smore_bids.settings import Settings
from smore_bids.version import __version__

# The first two only say where the work runs, and the rest count by their files' hashes.
_NOT_IN_FINGERPRINT = {"device", "threads", "save_checkpoints", "weights", "reference", "slice_profile_file"}
_ATTEMPTS = 30


def fingerprint(inputs: list[tuple[str, Metadata]], settings: Settings) -> str:
    """A hash of all that decides a result: each input's hash and sidecars, settings, weights and version."""
    sidecars = [(digest, metadata.own, metadata.inherited) for digest, metadata in inputs]
    chosen = {name: value for name, value in settings.as_json().items() if name not in _NOT_IN_FINGERPRINT}
    record = json.dumps([sidecars, chosen, file_hashes(settings), __version__], sort_keys=True)
    return hashlib.sha256(record.encode()).hexdigest()


def checkpoint_path(output: Path, role: str) -> Path:
    return output.with_name(f"{nifti.stem(output)}_{role}.safetensors")


def field_path(output: Path) -> Path:
    return output.with_name(f"{nifti.stem(output)}_biasfield.nii.gz")


def finished_sidecar(output: Path) -> dict[str, Any] | None:
    """The sidecar of an output of ours. It is written last, so with it the image is whole."""
    try:
        sidecar = read_json(nifti.sidecar_of(output))
    except SmoreError:
        return None
    return sidecar if "Fingerprint" in sidecar and output.is_file() else None


def is_up_to_date(output: Path, expected: str, settings: Settings) -> bool:
    sidecar = finished_sidecar(output)
    if not sidecar or sidecar["Fingerprint"] != expected:
        return False
    files = {output: sidecar["OutputSHA256"]}
    if settings.save_checkpoints:
        files |= {
            checkpoint_path(output, role): hashes["FineTuned"]
            for role, hashes in sidecar["Checkpoints"].items()
        }
    return all(path.is_file() and sha256(path) == digest for path, digest in files.items())


def require_free(output: Path, sources: list[Path], overwrite: bool) -> None:
    """Outside a derivative dataset, replace neither an input nor, unasked, a file that is not ours."""
    nifti.require_nifti_name(output)
    targets = [output, nifti.sidecar_of(output)]
    inputs = {path.resolve() for source in sources for path in (source, nifti.sidecar_of(source))}
    if clash := next((path for path in targets if path.resolve() in inputs), None):
        raise OutputError(f"{clash}: belongs to the input; choose another name for the output")
    if not overwrite and not finished_sidecar(output) and (taken := next(filter(Path.exists, targets), None)):
        raise OutputError(
            f"{taken}: exists and is not a finished output of ours; pass --overwrite to replace it"
        )
    require_writable(output.parent)


def save(result: Result, output: Path, identity: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Write the image, any checkpoints and the sidecar, which is returned. `identity` goes into it.

    All is written under hidden names first, so a full disk leaves an earlier result as it was. The
    old sidecar goes before the new image comes, so that no moment shows a pair that does not match.
    A job that another overtakes on the same output writes again, so the last to finish wins whole.
    """
    sidecar = nifti.sidecar_of(output)
    kept = result.checkpoints if settings.save_checkpoints else {}
    checkpoints = {role: checkpoint_path(output, role) for role in ("SAA", "SSR", *kept)}
    for attempt in range(_ATTEMPTS):
        staging = Staging()
        try:
            with writing(output), staging:
                written = staging.add(output, nifti.image_writer(result.image, output))
                for role, checkpoint in kept.items():
                    staging.add(checkpoints[role], checkpoint)
                if result.bias_field:
                    staging.add(field_path(output), nifti.image_writer(result.bias_field, field_path(output)))
                content = {**result.provenance, **identity, "OutputSHA256": sha256(written)}
                staging.add(sidecar, json_bytes(content))
                staging.evict_rivals([output, sidecar, field_path(output), *checkpoints.values()])
                for stale in [sidecar, *(checkpoints[role] for role in checkpoints.keys() - kept)]:
                    stale.unlink(missing_ok=True)
            return content
        except SmoreError:
            if not staging.overtaken:
                raise
        time.sleep(SystemRandom().uniform(0, 0.1 * attempt))  # two jobs in step would evict each other again
    raise OutputError(f"{output}: cannot be written: other jobs keep writing it")

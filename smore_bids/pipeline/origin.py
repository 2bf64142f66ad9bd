"""What a task's result depends on, and how that differs from what a stored result was made from."""

import hashlib
import json
import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from smore_bids import weights
from smore_bids._support.files import sha256
from smore_bids.errors import UsageError
from smore_bids.pipeline.provenance import Origin
from smore_bids.pipeline.reference import read_reference
from smore_bids.scan.source import Source
from smore_bids.settings import Settings
from smore_bids.version import __version__

NO_EFFECT_ON_IMAGE = {"device", "threads", "save_checkpoints", "save_uncertainty"}
_COUNTED_BY_HASH = {"weights", "reference", "slice_profile_file"}


@cache
def software_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "antspyx", "nibabel", "numpy", "scipy", "pybids")}
    return {"smore-bids": __version__, "python": platform.python_version(), **libraries}


def file_hashes(settings: Settings) -> dict[str, str]:
    """SHA-256 of each file that the settings bring in: weights, profile and reference. It checks them too."""
    names = [] if settings.from_scratch else [*settings.method.networks.values()]
    if settings.estimates_profile:
        names.append("width")
    files: dict[str, Path | None] = {name: weights.locate(name, settings.weights) for name in names}
    if settings.weights and settings.weights not in files.values():
        raise UsageError(f"{settings.weights}: holds no network that the preset {settings.preset} uses")
    if settings.reference:
        read_reference(settings.reference)
    files |= {"slice_profile_file": settings.slice_profile_file, "reference": settings.reference}
    return {name: sha256(path) for name, path in files.items() if path}


def origin_of(inputs: Sequence[Source], others: Sequence[Source], settings: Settings) -> Origin:
    digests = [source.sha256 for source in inputs]
    origin = Origin(
        sources=[source.uri for source in inputs],
        input_sha256=digests if len(digests) > 1 else digests[0],
        input_sidecars_sha256=sidecars_digest([*inputs, *others]),
        other_inputs={source.uri: source.sha256 for source in others},
        settings=settings.as_json(),
        file_sha256=file_hashes(settings),
        versions=software_versions(),
    )
    decisive = [digests, origin.input_sidecars_sha256, origin.other_inputs, _decisive(origin), __version__]
    return origin.updated(Origin(fingerprint=digest_of([*decisive, origin.file_sha256])))


def sidecars_digest(sources: Sequence[Source]) -> str:
    return digest_of([(source.metadata.own, source.metadata.inherited) for source in sources])


def digest_of(content: object) -> str:
    """SHA-256 of JSON content, whatever its layout and the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def differences(stored: Origin, wanted: Origin) -> list[str]:
    """Each way in which a stored result is out of date, as a phrase."""
    found = []
    if len(stored.sources) != len(wanted.sources):
        found.append(f"it was made from {len(stored.sources)} images, not {len(wanted.sources)}")
    elif sorted(stored.input_digests) != sorted(wanted.input_digests):
        found.append("its input has changed, or is another file")
    elif stored.other_inputs != wanted.other_inputs:
        changed = min(stored.other_inputs.items() ^ wanted.other_inputs.items())[0]
        found.append(f"its use of {changed.rpartition('/')[2]} has changed")
    elif stored.input_sidecars_sha256 not in (None, wanted.input_sidecars_sha256):
        found.append("its input's sidecar has changed")
    before, now = _decisive(stored), _decisive(wanted)
    # A change of preset is given alone, since the many settings that follow from it would bury it.
    if before.get("preset") != now.get("preset"):
        found.append(f"preset was {before.get('preset')}, and is now {now.get('preset')}")
    else:
        found += [
            f"{name} was {json.dumps(before[name])}, and is now {json.dumps(now[name])}"
            for name in now
            if before.get(name, now[name]) != now[name]
        ]
        files = {name for name, _ in stored.file_sha256.items() ^ wanted.file_sha256.items()}
        if stored.version == wanted.version:
            found += sorted(
                {f"its {name if name in _COUNTED_BY_HASH else 'weights'} file differs" for name in files}
            )
    if stored.version != wanted.version:
        found.append(f"it was made by version {stored.version}, not {wanted.version}")
    return found


def _decisive(origin: Origin) -> dict[str, object]:
    ignored = NO_EFFECT_ON_IMAGE | _COUNTED_BY_HASH
    return {name: value for name, value in origin.settings.items() if name not in ignored}

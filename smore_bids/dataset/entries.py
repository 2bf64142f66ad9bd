"""What a derivative dataset holds for a participant, and how each result stands against the input today."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from smore_bids._support.files import read_json
from smore_bids.dataset import naming
from smore_bids.dataset.notes import Note, without_folders
from smore_bids.dataset.query import images_of
from smore_bids.dataset.store import read_stored
from smore_bids.errors import SmoreError, one_line
from smore_bids.image import nifti
from smore_bids.pipeline.origin import differences, sidecars_digest
from smore_bids.pipeline.provenance import Origin, Provenance
from smore_bids.scan.names import Name
from smore_bids.scan.source import Source
from smore_bids.version import __version__

STATES = {
    "done": "The result is there and up to date.",
    "out of date": "The result is there, but its input, its settings or the version differ from today's.",
    "edited": "A file of the result was changed or put there by someone else, so the last run left it alone.",
    "source gone": "The result is there, but its input has been removed or renamed.",
    "failed": "The last attempt ended in an error.",
    "never ran": "No run has finished this image: it was not selected, not reached, or its run was killed.",
    "skipped": "The image is not one to enhance.",
}


@dataclass(frozen=True, eq=False)
class Entry:
    """One result, or an input image that has none. `record` is empty unless the result is there."""

    participant: str
    source: Source
    output: Path
    state: str
    reason: str = ""
    record: Provenance = field(default_factory=Provenance)

    @property
    def finished(self) -> bool:
        return self.record.fingerprint is not None

    @property
    def is_copy(self) -> bool:
        """Whether it is a mask, or another image that was only put on a new grid."""
        return bool(self.record.alignment) or self.record.method == "mask"

    @property
    def unchecked(self) -> bool:
        """Whether it is an enhanced scan on which the dropped-slice test did not run."""
        return not self.is_copy and self.record.lead.quality.dropped_slice_gain is None

    @property
    def steps(self) -> int:
        """The steps of fine-tuning that were taken."""
        tuning, planned = self.record.fine_tuning, self.record.settings.get("steps")
        return tuning.steps if tuning else planned if isinstance(planned, int) else 0

    @cached_property
    def variant(self) -> str:
        """What tells this result from the others of its source, such as smore or smoreGuided."""
        own, source = Name.of(self.output).entities, self.source.name.entities
        desc = own.get("desc", "").removeprefix(source.get("desc", ""))
        desc = desc[:1].lower() + desc[1:] if "desc" in source else desc
        return desc if own.get("space") == source.get("space") else f"{desc}, space {own.get('space')}"

    @property
    def label(self) -> str:
        """Its name in reports: the source's for the plain result, and else its own."""
        return self.source.path.name if self.variant == naming.DEFAULT_DESC else self.output.name


def read_entries(
    root: Path,
    folder: Path,
    participant: str,
    expected: Sequence[Source],
    desc: str = naming.DEFAULT_DESC,
    wanted: Origin | None = None,
) -> list[Entry]:
    """Every result and note in `folder`, and an entry for each `expected` source that has neither.

    `wanted` holds the settings that results named `desc` should have, if they are known. Only sidecars
    are read, and an input only if it was touched after its result was written.
    """
    notes = dict(_notes(root, folder, participant, expected))
    entries = []
    for output in images_of(folder / participant):
        if (stored := read_stored(output)) and stored.record.sources:
            record = stored.record
            entry = Entry(participant, _source(root, record.sources[0]), output, "done", record=record)
            own = entry.variant.partition(",")[0] in (desc, desc + naming.GUIDED, desc + naming.MULTI_VIEW)
            state, reason = _standing(
                root, entry, notes.pop((output, entry.source.uri), None), wanted if own else None
            )
            entries.append(
                Entry(participant, entry.source, output, state, without_folders(reason, root, folder), record)
            )
    for (output, uri), note in notes.items():
        if os.path.lexists((source := _source(root, uri)).path):
            state = note.state if note.state in ("skipped", "edited") else "failed"
            entries.append(
                Entry(participant, source, output, state, without_folders(note.reason, root, folder))
            )
    known = {entry.source.path for entry in entries}
    for source in (source for source in expected if source.path not in known):
        output, skip = naming.output_path(folder, source, desc), source.obstacle_in_name()
        remains = output.exists() or nifti.sidecar_of(output).exists()
        reason = skip or ("its output or the output's sidecar is missing or damaged" if remains else "")
        entries.append(Entry(participant, source, output, "skipped" if skip else "never ran", reason))
    # An image that several runs skipped is listed once, and not at all if one of them enhanced it.
    shown = {entry.source.path for entry in entries if entry.state != "skipped"}
    skipped = {entry.source.path: entry for entry in entries if entry.source.path not in shown}
    entries = [*(entry for entry in entries if entry.state != "skipped"), *skipped.values()]
    return sorted(entries, key=lambda entry: (entry.source.path, len(entry.output.name), entry.output))


def count_states(entries: Iterable[Entry]) -> dict[str, int]:
    """In the order of `STATES`. The rarer states appear only where they occur."""
    counts = Counter(entry.state for entry in entries)
    return {
        state: counts[state]
        for state in STATES
        if counts[state] or state in ("done", "failed", "never ran", "skipped")
    }


def _source(root: Path, uri: str) -> Source:
    return Source(root / uri.removeprefix("bids:raw:"), root, "found")


def _notes(
    root: Path, folder: Path, participant: str, expected: Sequence[Source]
) -> Iterable[tuple[tuple[Path, str], Note]]:
    """Each note, by its output and its source."""
    by_name = {source.path.name: source.uri for source in expected}
    for path in sorted((folder / "logs" / participant).glob("sub-*.json")):
        try:
            note = Note.model_validate(read_json(path))
        except (SmoreError, ValidationError) as error:
            note = Note(source=by_name.get(path.stem), reason=one_line(error))
        if note.source and note.source.startswith(f"bids:raw:{participant}/"):
            source = _source(root, note.source)
            # Without `Output`, a note is named after its source, or else after its multi-view volume.
            output = naming.output_path(folder, source, naming.DEFAULT_DESC)
            output = output if path.stem == source.path.name else output.with_name(path.stem)
            yield (folder / note.output if note.output else output, note.source), note


def _standing(root: Path, entry: Entry, note: Note | None, wanted: Origin | None) -> tuple[str, str]:
    record = entry.record
    inputs, others = ([_source(root, uri) for uri in uris] for uris in (record.sources, record.other_inputs))
    if gone := [source.path.name for source in inputs if not os.path.lexists(source.path)]:
        return "source gone", f"{', '.join(gone)} is no longer in the dataset"
    if note and note.state in ("out of date", "edited"):
        return note.state, note.reason
    # A map that one run asked for stays done when the next does not ask.
    if note and not (note.state == "skipped" and "--modalities" in note.reason):
        return (
            "failed" if note.state == "failed" else "out of date",
            f"{note.reason} (the output of an earlier run is still there)",
        )
    written = nifti.sidecar_of(entry.output).stat().st_mtime_ns

    def digest(source: Source, before: str) -> str:
        """A file whose content DataLad has dropped is taken as unchanged."""
        if not source.path.exists():
            return before if os.path.lexists(source.path) else ""
        stat = source.path.stat()
        return source.sha256 if max(stat.st_mtime_ns, stat.st_ctime_ns) >= written else before

    try:
        today = Origin(
            sources=record.sources,
            input_sha256=list(map(digest, inputs, record.input_digests)),
            other_inputs={
                s.uri: digest(s, before)
                for s, before in zip(others, record.other_inputs.values(), strict=True)
            },
            input_sidecars_sha256=sidecars_digest([*inputs, *others]),
            settings=(wanted or record).settings,
            file_sha256=(wanted or record).file_sha256,
            versions={"smore-bids": __version__},
        )
    except (SmoreError, OSError) as error:
        return "out of date", one_line(error)
    changes = differences(record, today)
    return ("out of date", "; ".join(changes)) if changes else ("done", "")

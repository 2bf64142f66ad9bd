"""The notes in `logs/` that tell the reports why a result is missing or was left alone."""

import re
from pathlib import Path

from smore_bids._support.files import write_json
from smore_bids._support.record import Record
from smore_bids.dataset.freshness import Outcome
from smore_bids.dataset.naming import note_path
from smore_bids.settings import SETTINGS
from smore_bids.version import __version__

_ABSOLUTE_PATH = re.compile(r"(?<![\w./])(?:/[^/\s'\"]+)+/(?=[^/\s])")


class Note(Record):
    """What the last run made of one task. `output` is relative to the derivative dataset."""

    source: str | None = None
    output: str | None = None
    state: str = "failed"
    reason: str = ""
    version: str | None = None


def record_note(folder: Path, outcome: Outcome) -> None:
    """Leave a note of anything but a result that is there and current, or clear an earlier note."""
    task, source = outcome.task, outcome.task.inputs[0]
    assert task.output is not None and source.root is not None
    path = note_path(folder, task.output, source)
    if outcome.state in ("done", "up to date"):
        path.unlink(missing_ok=True)
        return
    files = [value for name in SETTINGS if isinstance(value := getattr(task.settings, name), Path)]
    note = Note(
        source=source.uri,
        output=task.output.relative_to(folder).as_posix(),
        state=outcome.state,
        reason=without_folders(outcome.message, folder, source.root, *(file.parent for file in files)),
        version=__version__,
    )
    write_json(path, note.as_json())


def without_folders(message: str, *folders: Path) -> str:
    """The message with paths made relative to these folders, and any other absolute path cut to its name."""
    spellings = {str(form) for folder in folders for form in (folder, folder.absolute(), folder.resolve())}
    for spelling in sorted(spellings - {".", "/"}, key=len, reverse=True):
        message = re.sub(rf"(?<![\w./-]){re.escape(spelling)}/", "", message)
    return _ABSOLUTE_PATH.sub("", message)

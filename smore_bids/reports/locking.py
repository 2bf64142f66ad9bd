"""One writer at a time for a report's files, since jobs on one participant may run side by side."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from smore_bids._support.files import writing


@contextmanager
def exclusive(prefix: Path, locks: Path | None = None) -> Iterator[None]:
    """Hold the files whose names start as `prefix` does. The lock lies beside them, or in `locks`."""
    with writing(prefix), FileLock((locks or prefix.parent) / f".{prefix.name}.lock"):
        for left_by_a_kill in prefix.parent.glob(f".{glob.escape(prefix.name)}*.partial"):
            left_by_a_kill.unlink()
        yield

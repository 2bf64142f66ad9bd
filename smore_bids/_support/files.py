"""Files that are either whole or absent, and the small text formats that users edit."""

import glob
import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from smore_bids._support.json_value import Json
from smore_bids.errors import BadDataError, MissingInputError, OutputError, one_line

MAX_TEXT_BYTES = 16_000_000


class Staging:
    """Files written under hidden names, which take their real names, in order, if the `with` block succeeds.

    After a failure, `overtaken` tells whether another job's `evict_rivals` was the cause.
    """

    def __init__(self) -> None:
        self._temporaries: dict[Path, Path] = {}
        self.overtaken = False

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            for path in list(self._temporaries) if error is None else ():
                with writing(path):
                    self._temporaries[path].replace(path)
                del self._temporaries[path]
        finally:
            for path, temporary in self._temporaries.items():
                with writing(path):
                    try:
                        temporary.unlink()
                    except FileNotFoundError:
                        self.overtaken = True

    def add(self, path: Path, content: bytes | Callable[[BinaryIO], object]) -> Path:
        """Write `content`, or let it write to the open file. Returns the hidden name."""
        temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                self._temporaries[path] = temporary
                _ = file.write(content) if isinstance(content, bytes) else content(file)
                file.flush()
                os.fsync(file.fileno())
        return temporary

    def evict_rivals(self, paths: Iterable[Path]) -> None:
        """Remove what other jobs, running or killed, have staged for `paths`, so that they cannot finish.

        Call it after the last `add`. Of two jobs, at least one then sees the other's files, so their
        renames never mix. This takes no lock: cluster file systems often have none that spans nodes.
        """
        for path in paths:
            for temporary in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
                if temporary != self._temporaries.get(path):
                    temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal, such as a full disk, into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or one_line(error)}") from None


def write_bytes(path: Path, content: bytes | Callable[[BinaryIO], object]) -> None:
    with Staging() as staging:
        staging.add(path, content)


def json_bytes(content: object) -> bytes:
    return json.dumps(content, indent=2, allow_nan=False).encode() + b"\n"


def write_json(path: Path, content: object) -> None:
    write_bytes(path, json_bytes(content))


def require_file(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise MissingInputError(
            f"{path}: is a link to nothing; in a DataLad dataset, run `datalad get` first"
        )
    if not path.is_file():
        raise MissingInputError(f"{path}: no such file")
    if not os.access(path, os.R_OK):
        raise MissingInputError(f"{path}: no permission to read it")


def require_writable(folder: Path) -> None:
    """Make `folder` and prove that a file can be made in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".{secrets.token_hex(4)}.partial"
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise OutputError(
            f"{folder}: cannot be written: {error.strerror}; in a container, check its bind mount and --user"
        ) from None


def require_free(targets: Sequence[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace an input, or, without `overwrite`, any file at all."""
    taken = {path.resolve() for path in inputs}
    for path in targets:
        if path.resolve() in taken:
            raise OutputError(f"{path}: belongs to the input; choose another name for the output")
        if os.path.lexists(path) and not overwrite:
            raise OutputError(f"{path}: exists; pass --overwrite to replace it")
    require_writable(targets[0].parent)


def read_small(path: Path) -> bytes:
    require_file(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise BadDataError(f"{path}: is larger than the limit of {MAX_TEXT_BYTES // 10**6} MB for text files")
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        return read_small(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadDataError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path) -> dict[str, Json]:
    """A JSON object. NaN and Infinity, which some converters write, are read as null."""

    def unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        result: dict[str, Json] = {}
        for key, value in pairs:
            if result.setdefault(key, value) != value:
                raise ValueError(f"{key!r} is given twice, with different values")
        return result

    try:
        content = json.loads(read_small(path), parse_constant=lambda _: None, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise BadDataError(f"{path}: is not valid JSON: {one_line(error)}") from None
    if not isinstance(content, dict):
        raise BadDataError(f"{path}: must hold a JSON object, {{...}}")
    return content


def sha256(path: Path) -> str:
    require_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

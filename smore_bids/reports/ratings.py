"""A reviewer's decisions, as the pages export them to `ratings*.tsv` in the output folder."""

import csv
import io
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from smore_bids._support.files import read_text
from smore_bids.dataset.entries import Entry
from smore_bids.errors import BadDataError

logger = logging.getLogger(__name__)

DECISIONS = ("accept", "reject")


@dataclass(frozen=True)
class Rating:
    """`rated_at` is an ISO time in UTC, which decides between two files."""

    decision: str
    note: str
    rated_at: str


def read_ratings(folder: Path, results: Sequence[Entry]) -> dict[Entry, Rating]:
    """The latest rating of each result. One that was given to an image since replaced does not count."""
    by_name, found = {entry.output.name: entry for entry in results}, dict[Entry, Rating]()
    for path in sorted(folder.glob("ratings*.tsv")):
        for name, digest, rating in _rows(path):
            if not (entry := by_name.get(name)):
                continue
            if digest and digest != entry.record.output_sha256:
                logger.warning(
                    "%s: %s was made again after it was rated, so it counts as unrated", path.name, name
                )
            elif entry not in found or found[entry].rated_at <= rating.rated_at:
                found[entry] = rating
    return found


def _rows(path: Path) -> Iterator[tuple[str, str, Rating]]:
    reader = csv.reader(io.StringIO(read_text(path).strip(), newline=""), delimiter="\t", strict=True)
    try:
        columns = ["_".join(name.lower().split()) for name in next(reader, [])]
        if not {"output", "rating"} <= set(columns):
            raise BadDataError(f"{path}: needs the columns output and rating, separated by tabs")
        for cells in reader:
            row = {
                name: cell.strip()
                for name, cell in zip(columns, cells, strict=False)
                if cell.strip() != "n/a"
            }
            if (decision := row.get("rating", "").lower()) not in ("", *DECISIONS):
                raise BadDataError(
                    f"{path}: line {reader.line_num}: a rating is accept or reject, not {decision!r}"
                )
            note = row.get("note", "")
            note = note[1:] if note[:2] in ("'=", "'+", "'-", "'@") else note  # the guard against formulas
            rating = Rating(decision, note, _in_utc(row.get("rated_at", "")))
            yield Path(row.get("output", "")).name, row.get("output_sha256", ""), rating
    except (csv.Error, ValueError) as error:
        raise BadDataError(f"{path}: line {reader.line_num}: {error}") from None


def _in_utc(time: str) -> str:
    """As a browser writes it, so that two can be compared as text."""
    return time and datetime.fromisoformat(time).astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"

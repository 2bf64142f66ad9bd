"""Rows of values: grouped, and as tab-separated text."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Cell = str | float | None


T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(rows: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def tsv(rows: Sequence[Mapping[str, Cell]]) -> str:
    """A missing value is n/a, as in BIDS. Text that a spreadsheet would run as a formula gets a quote."""

    def cell(value: Cell) -> str:
        if isinstance(value, str):
            text = " ".join(value.split()) or "n/a"
            return f"'{text}" if text[0] in "=+-@" else text
        return "n/a" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    columns, buffer = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerows([columns, *([cell(row.get(name)) for name in columns] for row in rows)])
    return buffer.getvalue()

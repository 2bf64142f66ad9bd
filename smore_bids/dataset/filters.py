"""A `--bids-filter-file`: one query of pybids entities, or named queries as fMRIPrep has them."""

import re
from collections.abc import Callable
from pathlib import Path

from smore_bids._support.files import read_json
from smore_bids.errors import UsageError

_NAMED_QUERIES = {"t1w", "t2w", "flair", "pdw", "t2starw", "pdt2", "bold", "roi"}
_LABEL = re.compile(r"\s*(\*|\.?[A-Za-z0-9]+([-+.][A-Za-z0-9]+)*)\s*")  # with its prefix, or an extension
_PREFIXES = {"subject": "sub-", "session": "ses-", "extension": "."}

Query = dict[str, list[str | None]]
"""For each entity the values that it may have. None means that it is absent, and "*" that it is there."""


def read_filters(path: Path) -> Callable[[Path], bool]:
    """A test of whether a file, given by its path within the dataset, matches any of the queries."""
    from bids.layout import Config

    entities = {
        key: entity for name in ("bids", "derivatives") for key, entity in Config.load(name).entities.items()
    }
    queries = _queries(path, set(entities))

    def matches(file: Path, key: str, allowed: list[str | None]) -> bool:
        # pybids searches a whole path, so it must not see the folders above the dataset.
        found = entities[key].regex.search(f"/{file.as_posix()}")
        return not {_plain(key, found[1]), "*"}.isdisjoint(allowed) if found else None in allowed

    return lambda file: any(all(matches(file, *item) for item in query.items()) for query in queries)


def _queries(path: Path, entities: set[str]) -> list[Query]:
    content, queries = read_json(path), []
    parts = {name: query for name, query in content.items() if isinstance(query, dict)}
    named = 0 < len(parts) == len(content)
    for name, query in (parts if named else {"": content}).items():
        implied: Query = {"suffix": [name.lower()]} if name.lower() in _NAMED_QUERIES else {}
        if named and not implied and "suffix" not in query and "datatype" not in query:
            raise UsageError(f"{path}: the query {name!r} is not named after a suffix, so it must give one")
        if unknown := sorted(query.keys() - entities):
            raise UsageError(
                f"{path}: unknown filter key {unknown[0]!r}; the keys are {', '.join(sorted(entities))}"
            )
        queries.append(implied | {key: _values(path, key, value) for key, value in query.items()})
    return queries


def _values(path: Path, key: str, value: object) -> list[str | None]:
    items = value if isinstance(value, list) else [value]
    if not items or not all(
        item is None or (isinstance(item, str | int) and _LABEL.fullmatch(str(item))) for item in items
    ):
        raise UsageError(f'{path}: {key} must be a label, a list of labels, null or "*", not {value!r}')
    return [None if item is None else _plain(key, str(item)) for item in items]


def _plain(key: str, label: str) -> str:
    """Without its prefix, its letter case or, for a number, its leading zeros."""
    label = label.strip().lower().removeprefix(_PREFIXES.get(key, ""))
    return str(int(label)) if label.isdecimal() and key in ("run", "echo", "flip", "inv", "chunk") else label

"""Find the anatomical images of a dataset that the user's labels and filters select."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids.layout import BIDSLayout, BIDSLayoutIndexer, Query

from smore_bids.errors import NothingSelectedError, UsageError
from smore_bids.files import read_json

_EXTENSIONS = [".nii", ".nii.gz"]
_NAMED_QUERIES = {
    name.lower(): name for name in ("T1w", "T2w", "FLAIR", "PDw", "T2starw", "PDT2", "bold", "roi")
}


@dataclass(frozen=True)
class Selection:
    """Empty means all. Labels may come with or without their `sub-` or `ses-`."""

    participants: Sequence[str] = ()
    sessions: Sequence[str] = ()
    modalities: Sequence[str] = ()
    filter_file: Path | None = None


def find_images(root: Path, selection: Selection) -> list[Path]:
    """Sorted paths below `root`. Selecting nothing, or a participant who is not there, is an error."""
    labels = [label.rstrip("/").removeprefix("sub-") for label in selection.participants]
    if absent := [label for label in labels if not (root / f"sub-{label}").is_dir()]:
        raise NothingSelectedError(f"{root}: has no participant {', '.join(absent)}")
    # pybids looks at every entry of the folder that it is given, which one participant's job must not pay.
    if len(labels) == 1:
        top, participants = root / f"sub-{labels[0]}", ""
    else:
        top, participants = root, f"/sub-({'|'.join(map(re.escape, labels)) or '[^/]+'})"
    layout = _index(top, participants)
    found = {
        Path(path)
        for query in _queries(selection.filter_file, set(layout.entities))
        for path in layout.get(return_type="filename", **query)
    }
    chosen = {
        "session": [label.rstrip("/").removeprefix("ses-") for label in selection.sessions],
        "suffix": list(selection.modalities),
    }
    wanted = {key: values for key, values in chosen.items() if values}
    found &= set(
        map(Path, layout.get(return_type="filename", datatype="anat", extension=_EXTENSIONS, **wanted))
    )
    if not found:
        raise NothingSelectedError(f"{root}: the labels and filters select no image in an anat folder")
    return sorted(top / path.relative_to(layout.root) for path in found)


def _index(top: Path, participants: str) -> BIDSLayout:
    """The anat folders below a pattern of folders, and no sidecar: a broken one must harm no other scan."""
    wanted = rf"{participants}(/ses-[^/]+)?(/anat(/sub-[^/]+\.nii(\.gz)?)?)?$"
    indexer = BIDSLayoutIndexer(
        validate=False, index_metadata=False, ignore=[re.compile(rf"^(?!{wanted})/[^.]|/\.[^/]")]
    )
    return BIDSLayout(top, validate=False, config=["bids", "derivatives"], indexer=indexer)


def _queries(path: Path | None, entities: set[str]) -> list[dict[str, Any]]:
    """A filter file is one query of entities, or named queries as fMRIPrep has them."""
    if path is None:
        return [{}]
    content = read_json(path)
    named = [isinstance(value, dict) for value in content.values()]
    queries = []
    for name, query in content.items() if named and all(named) else [(None, content)]:
        if (
            name is not None
            and "suffix" not in query
            and "datatype" not in query
            and name.lower() not in _NAMED_QUERIES
        ):
            raise UsageError(f"{path}: the query {name!r} is not named after a suffix, so it must give one")
        if unknown := sorted(query.keys() - entities):
            raise UsageError(
                f"{path}: unknown filter key {unknown[0]!r}; the keys are {', '.join(sorted(entities))}"
            )
        implied = {"suffix": _NAMED_QUERIES[name.lower()]} if name and name.lower() in _NAMED_QUERIES else {}
        queries.append(implied | {key: _values(path, key, value) for key, value in query.items()})
    return queries


def _values(path: Path, key: str, value: Any) -> list[Any]:
    """null means that the entity is absent, and "*" that it has any value."""
    items = value if isinstance(value, list) else [value]
    if not items or not all(item is None or isinstance(item, str | int) for item in items):
        raise UsageError(f'{path}: {key} must be a label, a list of labels, null or "*", not {value!r}')
    prefix = {"subject": "sub-", "session": "ses-"}.get(key, "")
    special = {None: Query.NONE, "*": Query.ANY}
    return [special.get(item) or str(item).strip().removeprefix(prefix) for item in items]

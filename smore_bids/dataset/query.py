"""Find the anatomical images of a dataset that the user's labels and filters select."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from smore_bids._support.files import read_text
from smore_bids.dataset.filters import read_filters
from smore_bids.errors import NothingSelectedError
from smore_bids.image import nifti
from smore_bids.scan.kind import kind_by_name
from smore_bids.scan.names import Name
from smore_bids.scan.source import Source, Standing

_LESION = re.compile(r"lesion|tumou?r|stroke|^label-L$", re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    """Labels, suffixes and a filter file. Empty means all. A label may have its `sub-` or `ses-`."""

    participants: Sequence[str] = ()
    sessions: Sequence[str] = ()
    modalities: Sequence[str] = ()
    filter_file: Path | None = None


def find_sources(root: Path, selection: Selection) -> list[Source]:
    """The selected images, sorted. Selecting nothing, or by a value that no image has, is an error.

    Only the selected participants' folders are listed, unless a value is found in none of them.
    """
    paths = [path for folder in _participants(root, selection.participants) for path in images_of(folder)]
    sessions = _matched(root, paths, _labels(selection.sessions, "ses-"), _session, "session")
    suffixes = _matched(root, paths, selection.modalities, _suffix, "image with the suffix")
    passes = read_filters(selection.filter_file) if selection.filter_file else lambda _: True
    chosen = [
        path
        for path in paths
        if (not sessions or _session(path) in sessions) and (not suffixes or _suffix(path) in suffixes)
        if passes(path.relative_to(root))
    ]
    if not chosen:
        raise NothingSelectedError(f"{root}: the labels and filters select no image in an anat folder")
    return [source_in(root, path, named=bool(suffixes)) for path in chosen]


def images_of(participant: Path) -> list[Path]:
    """Every image in a participant's anat folders."""
    folders = [participant / "anat", *sorted(participant.glob("ses-*/anat"))]
    return [path for folder in folders if folder.is_dir() for path in images_in(folder)]


def images_in(folder: Path) -> list[Path]:
    return _listing(folder, folder.stat().st_mtime_ns)


def source_in(root: Path, path: Path, *, named: bool = False) -> Source:
    """An image of a dataset. `named` says that the user asked for its suffix."""
    name = Name.of(path)
    # A suffix that BIDS lacks has to be in .bidsignore, so asking for it outweighs that.
    asked_for_anyway = named and kind_by_name(name).kind == "unknown"
    ignored = not asked_for_anyway and _ignored(root).match_file(path.relative_to(root))
    masks = [other for other in images_in(path.parent) if _marks_lesions(Name.of(other), name)]
    standing: Standing = "ignored" if ignored else "named" if named else "found"
    return Source(path, root, standing, tuple(masks))


def _marks_lesions(mask: Name, scan: Name) -> bool:
    in_its_space = mask.entities.get("space", "orig") in (scan.entities.get("space"), "orig", scan.suffix)
    return (
        in_its_space
        and kind_by_name(mask).kind == "mask"
        and any(map(_LESION.search, str(mask).split("_")[1:]))
    )


@lru_cache(maxsize=16)
def _listing(folder: Path, modified: int) -> list[Path]:
    return sorted(filter(nifti.is_nifti, folder.glob("sub-*")))


def _ignored(root: Path) -> GitIgnoreSpec:
    path = root / ".bidsignore"
    return _patterns(path, path.stat().st_mtime_ns if path.exists() else None)


@lru_cache(maxsize=1)
def _patterns(path: Path, modified: int | None) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(read_text(path).splitlines() if modified else [])


def _labels(labels: Sequence[str], prefix: str) -> list[str]:
    return [re.sub(f"(?i)^{prefix}", "", label.rstrip("/")) for label in labels]


def _participants(root: Path, labels: Sequence[str]) -> list[Path]:
    if not labels:
        return sorted(filter(Path.is_dir, root.glob("sub-*")))
    folders = set()
    for label in _labels(labels, "sub-"):
        folder = root / f"sub-{label}"
        alike = (
            [folder]
            if folder.is_dir()
            else [p for p in _participants(root, ()) if _same(p.name, folder.name)]
        )
        if len(alike) != 1 or "/" in label:
            raise NothingSelectedError(f"{root}: has no participant {label}")
        folders.add(alike[0])
    return sorted(folders)


def _same(first: str, second: str) -> bool:
    return first.casefold() == second.casefold()


def _session(path: Path) -> str:
    return path.parents[1].name.removeprefix("ses-") if path.parents[1].name.startswith("ses-") else ""


def _suffix(path: Path) -> str:
    return Name.of(path).suffix


def _matched(
    root: Path, paths: list[Path], values: Sequence[str], read: Callable[[Path], str], noun: str
) -> set[str]:
    """The values as the dataset spells them. One participant may lack a value that another has."""

    def whole_dataset() -> Iterator[str]:
        return (read(path) for folder in _participants(root, ()) for path in images_of(folder))

    here, matched = set(map(read, paths)) if values else set(), set(values)
    for value in sorted(matched - here):
        alike = {found for found in here if _same(found, value)}
        if not alike and not any(_same(found, value) for found in whole_dataset()):
            raise NothingSelectedError(f"{root}: has no {noun} {value} in any anat folder")
        matched |= alike
    return matched

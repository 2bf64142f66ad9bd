"""A scan's sidecars, merged by the BIDS inheritance principle."""

from functools import lru_cache
from pathlib import Path

from smore_bids._support.files import read_json
from smore_bids._support.json_value import Json
from smore_bids.image.nifti import is_nifti, sidecar_of, stem
from smore_bids.scan.metadata import Metadata
from smore_bids.scan.names import Name


def read_metadata(path: Path, root: Path | None = None) -> Metadata:
    """The JSON file beside `path`, and with a dataset's `root` those that it inherits from."""
    own, name = sidecar_of(path), Name.of(path)
    inherited: dict[str, Json] = {}
    for folder in [root / part for part in reversed(path.relative_to(root).parents)] if root else []:
        for sidecar, shared in _shared_sidecars(folder, folder.stat().st_mtime_ns):
            if shared.suffix == name.suffix and shared.entities.items() <= name.entities.items():
                inherited |= read_json(sidecar)
    return Metadata(read_json(own) if own.exists() or own.is_symlink() else {}, inherited)


@lru_cache(maxsize=16)
def _shared_sidecars(folder: Path, modified: int) -> list[tuple[Path, Name]]:
    """Least specific first. A sidecar that has an image of its own describes that image alone."""
    paths = list(folder.iterdir())
    images = {stem(path) for path in paths if is_nifti(path)}
    found = [(path, Name.of(path)) for path in paths if path.match("[!.]*.json") and path.stem not in images]
    return sorted(found, key=lambda item: (len(item[1].entities), item[0]))

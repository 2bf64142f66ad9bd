"""A scan's sidecars, merged by the BIDS inheritance principle."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from smore_bids.files import read_json
from smore_bids.image.nifti import sidecar_of
from smore_bids.scan.metadata import Metadata
from smore_bids.scan.names import Name, bias_policy, has_image


def read_metadata(path: Path, root: Path | None = None) -> Metadata:
    """The JSON file beside `path`, and with a dataset's `root` those that it inherits from."""
    own, name = sidecar_of(path), Name.of(path)
    inherited: dict[str, Any] = {}
    for folder in [root / part for part in reversed(path.relative_to(root).parents)] if root else []:
        for sidecar, shared in _shared_sidecars(folder, folder.stat().st_mtime_ns):
            if shared.suffix == name.suffix and shared.entities.items() <= name.entities.items():
                inherited |= read_json(sidecar)
    return Metadata(read_json(own) if own.exists() or own.is_symlink() else {}, inherited, bias_policy(path))


@lru_cache(maxsize=16)
def _shared_sidecars(folder: Path, modified: int) -> list[tuple[Path, Name]]:
    """Least specific first. A sidecar that has an image of its own describes that image alone."""
    found = [
        (path, Name.of(path)) for path in folder.glob("[!.]*.json") if not has_image(path.with_suffix(""))
    ]
    return sorted(found, key=lambda item: (len(item[1].entities), item[0]))

"""Files that every run writes anew, such as reports, without replacing what a user put or changed there."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from smore_bids._support.files import Staging, sha256, write_bytes
from smore_bids.errors import OutputError


@dataclass(frozen=True)
class OwnFiles:
    """`ledger` is a folder with the hashes of what was written. A file that it does not list is ours if
    it has a match for `signature`.
    """

    ledger: Path
    signature: bytes
    overwrite: bool = False

    def write(self, files: Mapping[Path, bytes]) -> None:
        """All of the files, or none if one of them is someone else's."""
        present = {path: sha256(path) for path in files if path.exists()}
        for path, digest in present.items():
            entry = self._entry(path)
            ours = (
                digest in entry.read_text()
                if entry.exists()
                else re.search(self.signature, path.read_bytes())
            )
            if not (ours or self.overwrite):
                raise OutputError(
                    f"{path}: was edited, or smore-bids did not write it; pass --overwrite to replace it"
                )
        with Staging() as staging:
            for path, content in files.items():
                digest = hashlib.sha256(content).hexdigest()
                if digest != present.get(path):
                    # The old hash stays until the next time, in case a kill comes before the rename.
                    write_bytes(self._entry(path), f"{digest}\n{present.get(path, '')}\n".encode())
                    staging.add(path, content)

    def _entry(self, path: Path) -> Path:
        return self.ledger / f"{path.name}.sha256"

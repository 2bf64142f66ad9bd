"""The top-level files of the derivative dataset."""

import logging
import os
from pathlib import Path

from pydantic import ValidationError

from smore_bids._support.files import read_json, read_text, write_bytes, write_json
from smore_bids._support.json_value import Json
from smore_bids._support.record import Record
from smore_bids.dataset.naming import IGNORED_BY_BIDS
from smore_bids.errors import BadDataError
from smore_bids.version import __version__

logger = logging.getLogger(__name__)

_README = """\
Isotropic volumes made from thick-slice scans by smore-bids.

Detail finer than the acquired slices is an estimate by a neural network, not a measurement.
Each image's JSON sidecar names its source and records how it was made.

Method: Zhao et al. (2018), A Deep Learning Based Anti-aliasing Self Super-Resolution Algorithm
for MRI, MICCAI.
"""
_DEFAULTS: dict[str, Json] = {
    "Name": "Isotropic volumes by smore-bids",
    "BIDSVersion": "1.10.1",
    "DatasetType": "derivative",
}


class _Generator(Record):
    name: str
    version: str | None = None


class _Description(Record):
    generated_by: list[_Generator] = []
    dataset_links: dict[str, str] = {}


def describe_dataset(root: Path, output: Path) -> None:
    """Write the description, the README and .bidsignore. What the user added to them stays."""
    path = output / "dataset_description.json"
    content = read_json(path) if path.exists() else {}
    try:
        before = _Description.model_validate(_DEFAULTS | content)
    except ValidationError as error:
        raise BadDataError(f"{path}: {error.errors()[0]['loc'][0]} is not as BIDS defines it") from None
    generators = before.generated_by
    if ("smore-bids", __version__) not in [(each.name, each.version) for each in generators]:
        generators = [_Generator(name="smore-bids", version=__version__), *generators]
    links = before.dataset_links | {"raw": _link(root, output, before.dataset_links.get("raw"))}
    description = before.updated(_Description(generated_by=generators, dataset_links=links)).as_json()
    if description != content:
        write_json(path, description)
    ignored = read_text(output / ".bidsignore").splitlines() if (output / ".bidsignore").exists() else []
    if lacking := [pattern for pattern in IGNORED_BY_BIDS if pattern not in ignored]:
        write_bytes(output / ".bidsignore", "\n".join([*ignored, *lacking, ""]).encode())
    if not (output / "README").exists():
        write_bytes(output / "README", _README.encode())


def _link(root: Path, output: Path, before: str | None) -> str:
    """The input's place relative to the output. A link that the user gave, or that still leads to another
    dataset, stays.
    """
    link = os.path.relpath(root.resolve(), output.resolve())
    if not before or before == link or before.startswith(("file:", "/")):
        return link
    if (output / before / "dataset_description.json").exists():
        logger.warning("%s: was made from the dataset at %s, and its link to that stays", output, before)
        return before
    return before if ":" in before else link

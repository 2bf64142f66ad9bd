"""Checks on the two folders of a run, quick enough to refuse it at once."""

from pathlib import Path

from smore_bids._support.files import read_json, require_writable
from smore_bids.errors import InvalidDatasetError, MissingInputError, OutputError


def require_dataset(root: Path) -> None:
    if not root.is_dir():
        raise MissingInputError(f"{root}: no such folder; in a container, check its bind mount")
    if not (root / "dataset_description.json").is_file():
        raise InvalidDatasetError(f"{root}: is not a BIDS dataset: it has no dataset_description.json")


def require_output_folder(root: Path, output: Path) -> None:
    """Refuse a folder that is the input, that holds another dataset, or that cannot be written."""
    source, target = root.resolve(), output.resolve()
    inside = target.relative_to(source).parts if target.is_relative_to(source) else None
    if inside == () or (inside and inside[0].startswith("sub-")):
        raise OutputError(
            f"{output}: is part of the input dataset; use a folder such as {root}/derivatives/smore"
        )
    description = output / "dataset_description.json"
    if description.exists() and "smore-bids" not in str(read_json(description).get("GeneratedBy")):
        raise OutputError(f"{output}: holds a dataset that smore-bids did not make; use another folder")
    require_writable(output)

"""The shipped weights, and the safetensors files that can stand in for them.

A file holds one network or several: each tensor's name starts with its network's, as in `saa.head.bias`.
"""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from smore_bids._support.files import require_file
from smore_bids.errors import BadDataError, one_line

MAX_BYTES = 1_000_000_000

TRAINED_ON = "13 public isotropic scans of human heads (nine T1w, three FLAIR and one T2w)"
"""What the shipped weights saw, for a methods section. MODEL_CARD.md credits each scan."""


def networks_in(path: Path) -> set[str]:
    require_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise BadDataError(f"{path}: is larger than the limit of {MAX_BYTES // 10**9} GB for weights")
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
    except SafetensorError as error:
        raise BadDataError(f"{path}: is not a safetensors file: {one_line(error)}") from None
    return {name.split(".")[0] for name in names}


def locate(network: str, custom: Path | None = None) -> Path:
    """The user's file if it holds this network, else the shipped one."""
    if custom and network in networks_in(custom):
        return custom
    return Path(__file__).with_name(f"{network}.safetensors")

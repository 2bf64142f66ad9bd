"""Isotropic volumes from thick-slice MRI, by self super-resolution."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from smore_bids.errors import SmoreError
from smore_bids.settings import Settings
from smore_bids.version import __version__

if TYPE_CHECKING:
    from smore_bids.api import Result, enhance

__all__ = ["Result", "Settings", "SmoreError", "__version__", "enhance"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `--help` does not wait for torch."""
    if name in __all__:
        return getattr(import_module("smore_bids.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""The templates. All that goes into them is escaped, and a page needs no other file and no network."""

from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from smore_bids.dataset.entries import Entry
from smore_bids.dataset.naming import page_name
from smore_bids.version import __version__


def render(template: str, **context: Any) -> bytes:
    # A file name need not be valid Unicode.
    return _environment().get_template(template).render(context).encode(errors="backslashreplace")


def _url(text: object) -> str:
    return quote(str(text), errors="backslashreplace")


def _link(scan: Entry) -> str:
    return f"{_url(page_name(scan.participant))}#{_url(scan.label)}"


def _figure(value: object, unit: str = "") -> str:
    if value is None:
        return "n/a"
    text = f"{value:,.0f}" if isinstance(value, int | float) and abs(value) >= 1000 else None
    return f"{text or (f'{value:.3g}' if isinstance(value, float) else value)} {unit}".strip()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("smore_bids.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "link": _link, "url": _url}
    environment.globals |= {"version": __version__, "page_name": page_name}
    return environment

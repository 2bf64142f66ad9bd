"""Settings from a YAML file."""

from pathlib import Path
from typing import Any

import yaml

from smore_bids._support import validators
from smore_bids._support.files import read_small
from smore_bids.errors import UsageError, about, one_line
from smore_bids.settings import SETTINGS, parse_setting


def read_config(path: Path) -> dict[str, object]:
    """Checked values by setting. A key may be spelled as its flag is; a path is relative to the file."""
    with about(path):
        try:
            document = yaml.compose(read_small(path), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"is not valid YAML: {one_line(error)}") from None
        if document is not None and not isinstance(document, yaml.MappingNode):
            raise UsageError("must hold lines of the form `setting: value`")
        given: dict[str, object] = {}
        for key, node in document.value if document else []:
            name = str(_text(key)).strip().lstrip("-").replace("-", "_").lower()
            value = _text(node)
            if (
                name.startswith("no_")
                and name[3:] in SETTINGS
                and SETTINGS[name[3:]].metadata["parse"] is validators.boolean
            ):
                name, value = name[3:], not parse_setting(name[3:], value)
            value = parse_setting(name, value)
            value = path.parent / value if isinstance(value, Path) else value
            if given.setdefault(name, value) != value:
                raise UsageError(f"{name} is given twice, with different values")
        return given


def _text(node: yaml.Node) -> Any:
    """Values stay text, for each setting's own parser: YAML would read 010 as 8, and 1e-4 as a word."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.value in ("", "~", "null") else node.value
    if isinstance(node, yaml.SequenceNode) and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    raise UsageError(f"line {node.start_mark.line + 1}: a setting takes one value or a plain list")

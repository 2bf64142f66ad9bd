"""Parsers for one value, whether it comes typed from Python or as text from a flag or a file."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

Parser = Callable[[Any], Any]


def number(low: float, high: float) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        try:
            result = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            result = math.nan
        if not low <= result <= high:
            raise ValueError(f"must be a number from {low:g} to {high:g}, not {value!r}")
        return result

    return parse


def integer(low: int, high: int, multiple_of: int = 1) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        result = number(low, high)(value)
        if result % multiple_of:
            kind = "a whole number" if multiple_of == 1 else f"a multiple of {multiple_of}"
            raise ValueError(f"must be {kind}, not {value!r}")
        return int(result)

    return parse


def one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (text := str(value).strip().lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return text

    return parse


def boolean(value: Any) -> bool:
    return one_of("true", "false", "yes", "no", "on", "off")(value) in ("true", "yes", "on")


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"must be a path, not {value!r}")
    return Path(value).expanduser()


def device(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text := str(value).strip().lower()):
        raise ValueError(f"must be auto, cpu, cuda or cuda:N, not {value!r}")
    return text


def angles(value: Any) -> tuple[float, ...]:
    items = value if isinstance(value, list | tuple) else str(value).replace(",", " ").split()
    if not 0 < len(items) <= 360:
        raise ValueError(f"must be a list of 1 to 360 angles in degrees, not {value!r}")
    return tuple(number(-360, 360)(item) % 360 for item in items)

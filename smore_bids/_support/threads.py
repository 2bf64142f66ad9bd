"""Spread array work over the cores. NumPy, SciPy and torch release the interpreter's lock for it."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS, _SLAB = 8, 32


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(function, items))


def slabs(size: int) -> list[slice]:
    """Pieces of an axis. They are the same for any number of cores, and so are the results."""
    return [slice(start, min(start + _SLAB, size)) for start in range(0, size, _SLAB)]

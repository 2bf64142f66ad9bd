"""Progress with a time estimate: a bar on a terminal, a line now and then in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    """Yields a function to call with each further share of the work that is done.

    A first share of 0 starts the clock again, so that what came before does not inflate the estimate.
    """
    layout, on_terminal = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left", sys.stderr.isatty()
    start = shown = time.monotonic()
    done = 0.0

    def advance(share: float) -> None:
        nonlocal start, done, shown
        done, now = done + share, time.monotonic()
        if not done:
            start = now
            bar.reset()
        bar.update(min(share, 1 - bar.n))
        if not on_terminal and share and now - shown >= _SECONDS_BETWEEN_LINES and done < 0.99:
            shown, left = now, tqdm.format_interval((now - start) * (1 - done) / done)
            logger.info("%s: %.0f%%, about %s left", label, 100 * done, left)

    with tqdm(
        desc=label,
        total=1.0,
        bar_format=layout,
        miniters=0,
        smoothing=0,
        leave=False,
        disable=not on_terminal,
    ) as bar:
        yield advance

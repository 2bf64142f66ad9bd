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
    """Yields a function to call with each further share of the work that is done."""
    if sys.stderr.isatty():
        layout = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
        with tqdm(desc=label, total=1.0, bar_format=layout, miniters=0, smoothing=0, leave=False) as bar:
            yield lambda share: bar.update(min(share, 1 - bar.n))
        return
    start = shown = time.monotonic()
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done, shown
        done += share
        if (now := time.monotonic()) - shown >= _SECONDS_BETWEEN_LINES and 0 < done < 0.99:
            shown, left = now, tqdm.format_interval((now - start) * (1 - done) / done)
            logger.info("%s: %.0f%%, about %s left", label, 100 * done, left)

    yield advance

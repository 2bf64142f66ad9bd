"""Wall time and peak memory of a whole command, its helper processes included."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

SMORE, SMORE_BIDS = (Path(sys.executable).with_name(name) for name in ("smore", "smore-bids"))

TINY_FLAGS = ["--steps", 2, "--patch-size", 8, "--inference-rotations", 0]
"""What shortens a command's training and prediction in a --tiny run."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    log: str = field(repr=False)


def measure(*command: object) -> Cost:
    """Memory is the largest sum of resident sizes, sampled four times a second."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, start_new_session=True)
        while process.poll() is None:
            sizes = subprocess.run(
                ["ps", "-o", "rss=", "--sid", str(process.pid)], capture_output=True, check=False
            )
            peak = max(peak, sum(map(int, sizes.stdout.split())))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        log.seek(0)
        cost = Cost(time.perf_counter() - start, peak * 1024 / 1e9, log.read())
    if process.returncode:
        raise SystemExit(f"{command[0]} failed:\n{cost.log[-2000:]}")
    return cost

"""Where, at what precision and with what random numbers the networks run."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from smore_bids.errors import UsageError

logger = logging.getLogger(__name__)

_GPU_HINT = "in a container, pass --gpus all to Docker or --nv to Singularity"


@cache
def choose_device(name: str) -> torch.device:
    """Resolve auto, cpu, cuda or cuda:N. Asking for a GPU that is not there is an error."""
    if name == "auto":
        if not torch.cuda.is_available():
            logger.warning("No GPU is visible, so the CPU does the work (%s)", _GPU_HINT)
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    index = int(re.sub(r"\D", "", name) or 0)
    if index >= torch.cuda.device_count():
        raise UsageError(f"device {name}: {torch.cuda.device_count()} GPUs are visible ({_GPU_HINT})")
    return torch.device("cuda", index)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", "CPU"))


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    if fast_dtype(device) == torch.float32:
        yield
    else:
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            yield


@contextmanager
def reproducible(device: torch.device, seed: int, threads: int | None = None) -> Iterator[None]:
    """Seeded and deterministic inside, whatever ran before; the caller's state is put back after."""
    before = torch.get_num_threads()
    gpus = [device] if device.type == "cuda" else []
    with (
        torch.random.fork_rng(gpus),
        torch.cuda.device(device if gpus else -1),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        torch.manual_seed(seed)
        torch.set_num_threads(threads or before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

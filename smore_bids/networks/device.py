"""Where, at what precision and with what random numbers the networks run."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import cast

import torch

from smore_bids.errors import SmoreError, UsageError
from smore_bids.networks.gpu_diagnosis import diagnosis, driver_gpus

logger = logging.getLogger(__name__)

_GPU_HINT = "in a container, pass --gpus all to Docker or --nv to Singularity"
_ONE_AT_A_TIME = threading.RLock()  # torch's seeds, threads and flags belong to the whole process


@cache
def choose_device(name: str) -> torch.device:
    """The device for auto, cpu, cuda or cuda:N. A GPU is returned only once a kernel has run on it.

    auto takes the CPU only if there is no GPU at all. One that is there but cannot be used is an error.
    """
    if name == "cpu":
        return torch.device("cpu")
    index = int(re.sub(r"\D", "", name) or 0)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        available, fault = torch.cuda.is_available(), cast(object, None)
        if available and index < torch.cuda.device_count():
            try:
                _run_a_kernel(device := torch.device("cuda", index))
                return device
            except (RuntimeError, AssertionError) as error:
                fault = error
    gpus, fault = driver_gpus(), fault or (said[0].message if said and not available else None)
    if fault or (not available and (gpus or torch.cuda.device_count())):
        raise UsageError(diagnosis(gpus[min(index, len(gpus) - 1)] if gpus else None, fault))
    if name != "auto":
        raise UsageError(f"device {name}: {torch.cuda.device_count()} GPUs are visible ({_GPU_HINT})")
    logger.warning("No GPU is visible, so the CPU does the work (%s)", _GPU_HINT)
    return torch.device("cpu")


def _run_a_kernel(device: torch.device) -> None:
    """A convolution, since torch, cuDNN and the driver can each refuse a card."""
    ones = torch.ones(1, 1, 3, 3, 3, device=device)
    if torch.nn.functional.conv3d(ones, ones).item() != 27:
        raise RuntimeError("a small convolution gave a wrong result")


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
    cudnn, gpus = torch.backends.cudnn, [device] if device.type == "cuda" else []
    with _ONE_AT_A_TIME, torch.random.fork_rng(gpus), torch.cuda.device(device if gpus else -1):
        # Not `cudnn.flags`, which raises once a caller has set `fp32_precision`.
        before = torch.get_num_threads(), cudnn.benchmark, cudnn.deterministic
        for generator in (torch.default_generator, *(torch.cuda.default_generators[g.index] for g in gpus)):
            generator.manual_seed(seed)
        torch.set_num_threads(threads or before[0])
        cudnn.benchmark, cudnn.deterministic = False, True
        try:
            yield
        except torch.OutOfMemoryError:
            raise SmoreError(
                f"{device} is full, even for the smallest tiles; free it, or pass --device cpu"
            ) from None
        finally:
            torch.set_num_threads(before[0])
            cudnn.benchmark, cudnn.deterministic = before[1:]

"""`smore check`: whether this machine gives right results, and how fast."""

import platform
import resource
import sys
import time
from dataclasses import replace

import numpy as np
import torch

from smore_bids.errors import SmoreError
from smore_bids.evaluation.demo import demo_case
from smore_bids.image.intensity import IntensityScale
from smore_bids.networks.device import choose_device, device_name, fast_dtype
from smore_bids.networks.gpu_diagnosis import driver_gpus
from smore_bids.pipeline.origin import software_versions
from smore_bids.settings import Settings

_STEPS = 12
_LEAST_GAIN, _MOST_GAP, _MOST_DIFFERENCE = 3.0, 0.5, 0.02
"""In dB over B-spline; in dB between two devices; and between their images, in the brightest tissue."""


def check_machine(settings: Settings) -> None:
    """Print what a bug report needs, and raise if the demo scan does not come out right."""
    _show("System", platform.platform())
    _show("Versions", ", ".join(f"{name} {version}" for name, version in software_versions().items()))
    _show("torch build", f"CUDA {torch.version.cuda}" if torch.version.cuda else "CPU only")
    _show("GPUs", "; ".join(f"{gpu.name}, driver {gpu.driver}" for gpu in driver_gpus()) or "none reported")
    device, case = choose_device(settings.device), demo_case()
    _show("Device", f"{device} ({device_name(device)}), {str(fast_dtype(device)).removeprefix('torch.')}")
    results = []
    # A CPU is compared with itself: the same seed must give the same image.
    for name in (str(device), "cpu"):
        start = time.perf_counter()
        results.append(case.enhanced(replace(settings, preset="fast", steps=_STEPS, device=name), n4=None))
        how = "from a captured graph" if name != "cpu" else "directly"
        seconds, gain = time.perf_counter() - start, case.gain(results[-1])
        _show(f"Demo on {name}", f"{gain:+.2f} dB over B-spline in {seconds:.1f} s; {_STEPS} steps run {how}")
    gains = list(map(case.gain, results))
    difference = float(np.std(results[0] - results[1])) / IntensityScale.of(case.truth).level
    _show("Difference from the CPU", f"{difference:.2%} of the brightest tissue")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    on_gpu = (
        f", and {torch.cuda.max_memory_allocated(device) / 1e9:.2f} GB on the GPU"
        if device.index is not None
        else ""
    )
    _show("Peak memory", f"{peak / 1e9:.2f} GB{on_gpu}")
    if not min(gains) >= _LEAST_GAIN:
        raise SmoreError(f"the demo scan gained {min(gains):.2f} dB, and should gain {_LEAST_GAIN:g} or more")
    if np.ptp(gains) > _MOST_GAP or difference > _MOST_DIFFERENCE:
        raise SmoreError(f"the result on {device} differs from the CPU's; do not use that device")
    _show("Result", "this machine works")


def _show(label: str, text: str) -> None:
    print(f"{label + ':':<25}{text}", flush=True)

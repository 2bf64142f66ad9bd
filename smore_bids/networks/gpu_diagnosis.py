"""Why a GPU that is there cannot be used, and what to install so that it can."""

import os
import shutil
import subprocess
from dataclasses import dataclass

import torch

from smore_bids.errors import one_line

_LEAST_DRIVER = {12: 525, 13: 580}
"""NVIDIA's oldest driver for each major version of CUDA."""

_INSTALL = "pip install --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl/{}"


@dataclass(frozen=True)
class Gpu:
    """A card as the driver reports it. `capability` is its compute capability, such as 7.0 for a V100."""

    name: str
    driver: int
    capability: float


def driver_gpus() -> list[Gpu]:
    """The cards that the driver lets this process see, whether or not torch can use them."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return []
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):  # old drivers lack the last
        query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        listing = subprocess.run(query, capture_output=True, text=True, errors="replace", check=False)
        rows = [[*line.split(", "), "0"] for line in listing.stdout.splitlines() if ", " in line]
        if listing.returncode == 0:
            return [Gpu(row[0], int(row[1].split(".")[0]), float(row[2].strip("[N/A]") or 0)) for row in rows]
    return []


def diagnosis(gpu: Gpu | None, fault: object) -> str:
    """One line with the cause and the cure. `fault` is what torch said, if anything."""
    cuda = int(str(torch.version.cuda or 0).split(".")[0])
    said = one_line(Exception(fault)).split(" CUDA kernel errors")[0] if fault else "torch finds no GPU"
    newest = gpu is not None and gpu.capability >= 10
    cure = f"run `{_INSTALL.format('cu130' if newest else 'cu126')}`, or use the container's default build"
    if "out of memory" in said or "busy" in said:
        cause, cure = f"another job holds it ({said})", "choose another with --device cuda:N"
    elif gpu and gpu.driver < _LEAST_DRIVER[12]:
        cause, cure = f"its driver {gpu.driver} is too old", f"update it to {_LEAST_DRIVER[12]} or later"
    elif not cuda:
        cause = f"torch {torch.__version__} is built for the CPU alone"
    elif gpu and gpu.driver < _LEAST_DRIVER.get(cuda, 0):
        cause = (
            f"this torch is built for CUDA {cuda}, which needs driver {_LEAST_DRIVER[cuda]}, not {gpu.driver}"
        )
    elif "no kernel image" in said:
        cause = f"this torch, built for CUDA {torch.version.cuda}, has no kernels for its architecture"
    else:
        cause = said
    return f"the GPU{f' ({gpu.name})' if gpu else ''} cannot be used: {cause}; {cure}; or pass --device cpu"

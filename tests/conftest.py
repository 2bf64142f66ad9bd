import os

import pytest
import torch

from smore_bids.networks import device
from smore_bids.training import optimiser

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already use every core
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="session")
def float32_on_every_cpu():
    """So that tolerances mean the same on any machine. bfloat16 has a test of its own."""
    native = device.fast_dtype
    with pytest.MonkeyPatch.context() as patch:
        for module in (device, optimiser):
            patch.setattr(module, "fast_dtype", lambda on: torch.float32 if on.type == "cpu" else native(on))
        yield

import os

import torch

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already use every core
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"

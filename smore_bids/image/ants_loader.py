"""ANTs, loaded on first use: importing it takes seconds, which a run without it should not pay."""

import os
from types import ModuleType


def load_ants() -> ModuleType:
    # ITK's sums depend on the number of threads, so that is the same on every machine. It is read once.
    os.environ.setdefault("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "4")
    import ants

    return ants

"""ANTs, loaded on first use: importing it takes seconds, which a run without it should not pay."""

import os
from types import ModuleType


def load_ants() -> ModuleType:
    # With more threads, ITK's registration differs from run to run. The variable is read once.
    os.environ.setdefault("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "1")
    import ants

    return ants

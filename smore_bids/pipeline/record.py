"""What reconstruction hands on, in a form that needs no torch to read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smore_bids.pipeline.profile_choice import ProfileChoice


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """`volume` is a stack on the fine grid. `checkpoints` are safetensors files' contents, by role."""

    volume: np.ndarray
    choice: ProfileChoice
    variations: list[tuple[list[str], float]]
    curves: dict[str, list[float]]
    checkpoints: dict[str, bytes]
    quality: dict[str, Any]
    warnings: tuple[str, ...]
    device: dict[str, Any]
    seconds: dict[str, float]
    later_echoes: tuple["Reconstruction", ...] = ()

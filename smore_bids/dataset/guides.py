"""Which of a session's other scans can guide a thick-slice scan."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from smore_bids.errors import SmoreError
from smore_bids.image.geometry import Grid
from smore_bids.pipeline.task import SHARPER, Enhance, Load, ScanTask
from smore_bids.scan.contrast import is_after_contrast

_ALIKE = 0.85
"""The cosine above which two stacks have one orientation."""


def choose_guides(scan: Enhance, candidates: Sequence[ScanTask]) -> tuple[ScanTask, ...]:
    """The sharpest sharp scan; without one, the sharpest thick scan of each other orientation.

    A scan from before contrast is preferred, since enhancement is structure that the scan lacks.
    """
    geometry, ranked = scan.plan.geometry, []
    for index, task in enumerate(candidates):
        with suppress(SmoreError):
            grid = Grid.of(task.source.open())
            resolution = grid.resolution_along(geometry.normal)
            if task.source.path != scan.source.path and resolution <= SHARPER * geometry.slice_spacing:
                ranked.append(
                    (not isinstance(task, Load), is_after_contrast(task.source), grid.spacing.prod(), index)
                )
    chosen: list[ScanTask] = []
    normals: list[np.ndarray] = []
    for task in (candidates[rank[-1]] for rank in sorted(ranked)):
        if not isinstance(task, Enhance):
            return (task,)
        if len(chosen) < 2 and all(abs(task.plan.geometry.normal @ normal) < _ALIKE for normal in normals):
            chosen.append(task)
            normals.append(task.plan.geometry.normal)
    return tuple(chosen)

"""The tasks that only put an image on another grid: an aligned scan, and a mask."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smore_bids.errors import about
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.space import Space
from smore_bids.pipeline.task import TRANSFORM, Enhance, Guided, ScanTask, Task
from smore_bids.scan.source import Source


@dataclass(frozen=True, eq=False, kw_only=True)
class Copy(Task):
    """An image put on a grid that is not its own. It has no plan, since no method runs for it."""

    @property
    def space(self) -> Space:
        """That of the image which gives the grid."""
        raise NotImplementedError

    @property
    def has_bias_field(self) -> bool:
        return False

    @property
    def warnings(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Align(Copy):
    """A scan in the space of its session or participant. All the `members` of that set the grid."""

    scan: ScanTask | Guided
    reference: ScanTask
    members: tuple[Source, ...]
    scope: str

    @property
    def inputs(self) -> tuple[Source, ...]:
        return self.scan.inputs

    @property
    def other_inputs(self) -> tuple[Source, ...]:
        return tuple({s.path: s for s in (*self.scan.other_inputs, *self.members)}.values())

    @property
    def needs(self) -> tuple[Task, ...]:
        return self.reference, self.scan

    @property
    def companions(self) -> list[str]:
        return [TRANSFORM]

    @property
    def space(self) -> Space:
        return Space.of(self.reference.source.open())

    @property
    def reference_grid(self) -> Grid:
        """The reference's field of view, in cubic voxels."""
        grid, size = Grid.of(self.reference.source.open()), self.settings.output_resolution
        return grid.with_spacing(np.full(3, size / self.space.unit_mm if size else grid.spacing.min()))

    def require_feasible(self) -> None:
        self.reference_grid.require_within_limit()

    @property
    def output_bytes(self) -> int:
        return math.prod(self.reference_grid.shape) * np.dtype(self.settings.output_dtype).itemsize

    def describe(self) -> str:
        return f"aligned to {self.reference.source.path.name}"


@dataclass(frozen=True, eq=False, kw_only=True)
class MoveMask(Copy):
    """A mask or a label map, on the grid that the task `like` gives to its scan."""

    source: Source
    like: ScanTask | Align

    @property
    def inputs(self) -> tuple[Source, ...]:
        return (self.source,)

    @property
    def subject(self) -> Path:
        return self.source.path

    @property
    def other_inputs(self) -> tuple[Source, ...]:
        return self.like.members if isinstance(self.like, Align) else self.like.inputs

    @property
    def needs(self) -> tuple[Task, ...]:
        return (self.like,) if isinstance(self.like, Align) else ()

    @property
    def space(self) -> Space:
        return self.like.space if isinstance(self.like, Align) else Space.of(self.like.source.open())

    @property
    def grid(self) -> Grid:
        """As far as the headers tell: that of an alignment may still grow."""
        if isinstance(self.like, Align):
            return self.like.reference_grid
        with about(self.like.source.path):
            return (
                self.like.plan.output if isinstance(self.like, Enhance) else Grid.of(self.like.source.open())
            )

    def require_feasible(self) -> None:
        with about(self.source.path):
            nifti.require_one_volume(self.source.open())
        self.grid.require_within_limit()

    @property
    def output_bytes(self) -> int:
        return math.prod(self.grid.shape)

    def describe(self) -> str:
        return f"the mask of {self.like.inputs[0].path.name}"

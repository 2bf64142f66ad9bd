"""The one pipeline, which every command and the API use to turn a task into its result."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from smore_bids.errors import about
from smore_bids.image.geometry import Grid
from smore_bids.methods.stack import Advance
from smore_bids.pipeline.alignment import aligned, common_grid, find_alignment
from smore_bids.pipeline.combine import combine
from smore_bids.pipeline.copy_tasks import Align, MoveMask
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import fit
from smore_bids.pipeline.guide import guided
from smore_bids.pipeline.mask import moved_mask
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.provenance import AlignmentRecord
from smore_bids.pipeline.result import Result, enhanced_result
from smore_bids.pipeline.task import Combine, Enhance, Guided, ScanTask, Task
from smore_bids.pipeline.volume import Volume, read_volume

Progress = Callable[[str], AbstractContextManager[Advance]]
"""Given a label, a context in which to report the shares of one piece of work."""


class Pipeline:
    """Runs tasks, and keeps what they share until it is told that no later task needs it.

    A task's needs are always computed in memory, so a result never depends on what is on the disk.
    """

    def __init__(self, preparer: Preparer | None = None, progress: Progress | None = None) -> None:
        self._preparer = preparer or Preparer()
        self._progress = progress or (lambda _: nullcontext(lambda _: None))
        self._estimates: dict[Task, list[Estimate]] = {}
        self._volumes: dict[Task, Volume] = {}
        self._alignments: dict[Task, AlignmentRecord] = {}
        self._grids: dict[Task, Grid] = {}

    def run(self, task: Task) -> Result:
        match task:
            case Enhance() | Guided():
                return enhanced_result(self.estimates(task))
            case Combine():
                task.require_feasible()
                stacks = [(stack.source.path.name, self.estimates(stack)[0]) for stack in task.stacks]
                with self._progress(task.subject.name) as advance:
                    return combine(stacks, listed=task.listed, preparer=self._preparer, advance=advance)
            case Align():
                echoes = self.estimates(task.scan) if isinstance(task.scan, Enhance | Guided) else []
                return aligned(task, echoes, *self._alignment(task))
            case MoveMask(like=Align() as like):
                alignment, grid = self._alignment(like)
                return moved_mask(task, grid, alignment)
            case MoveMask():
                return moved_mask(task, task.grid)
        raise TypeError(task)

    def estimates(self, task: Enhance | Guided) -> list[Estimate]:
        """One for each echo."""
        if task not in self._estimates:
            self._estimates[task] = self._enhance(task) if isinstance(task, Enhance) else self._guide(task)
        return self._estimates[task]

    def volume(self, task: ScanTask) -> Volume:
        if task not in self._volumes:
            with about(task.source.path):
                self._volumes[task] = (
                    self.estimates(task)[0].as_volume
                    if isinstance(task, Enhance)
                    else read_volume(task.source)
                )
        return self._volumes[task]

    def _enhance(self, task: Enhance) -> list[Estimate]:
        with about(task.source.path):
            echoes = self._preparer.prepared(task)
            with self._progress(task.source.path.name) as advance:
                return [fit(echo, lambda done: advance(done / len(echoes))) for echo in echoes]

    def _guide(self, task: Guided) -> list[Estimate]:
        task.require_feasible()
        guides, echoes = (
            [(guide.source, self.volume(guide)) for guide in task.guides],
            self.estimates(task.base),
        )
        with self._progress(task.subject.name) as advance:
            return [
                guided(echo, guides, self._preparer, lambda done: advance(done / len(echoes)))
                for echo in echoes
            ]

    def _alignment(self, task: Align) -> tuple[AlignmentRecord, Grid]:
        """A guided result takes the motion that was found for its scan."""
        scan, reference = task.scan.base if isinstance(task.scan, Guided) else task.scan, task.reference
        if reference not in self._grids:
            self._grids[reference] = common_grid(task)
        if scan not in self._alignments:
            moving = self.estimates(scan)[0] if isinstance(scan, Enhance) else self.volume(scan)
            self._alignments[scan] = find_alignment(task, moving, self.volume(reference), self._preparer)
        return self._alignments[scan], self._grids[reference]

    def has(self, task: Task) -> bool:
        return task in self._estimates

    def forget(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            for kept in (self._estimates, self._volumes, self._alignments, self._grids):
                kept.pop(task, None)
            self._preparer.forget(task)

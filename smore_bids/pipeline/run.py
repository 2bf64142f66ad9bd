"""The one pipeline, which every command and the API use to turn a task into its result."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from smore_bids.errors import about
from smore_bids.methods.stack import Advance
from smore_bids.pipeline.combine import combine
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import fit
from smore_bids.pipeline.guide import guided
from smore_bids.pipeline.preparer import Preparer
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

    def run(self, task: Task) -> Result:
        match task:
            case Enhance() | Guided():
                return enhanced_result(self.estimates(task))
            case Combine():
                _ = task.plan
                stacks = [(stack.source.path.name, self.estimates(stack)[0]) for stack in task.stacks]
                with self._progress(task.subject.name) as advance:
                    return combine(stacks, listed=task.listed, preparer=self._preparer, advance=advance)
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
                    self.estimates(task)[0].as_volume()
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
        _ = task.plan
        guides, echoes = (
            [(guide.source, self.volume(guide)) for guide in task.guides],
            self.estimates(task.base),
        )
        with self._progress(task.subject.name) as advance:
            return [
                guided(echo, guides, self._preparer, lambda done: advance(done / len(echoes)))
                for echo in echoes
            ]

    def has(self, task: Task) -> bool:
        return task in self._estimates

    def forget(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._estimates.pop(task, None)
            self._volumes.pop(task, None)
            self._preparer.forget(task)

"""Reading and cleaning scans ahead of their turn. It needs no torch, so it can start while that loads."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from smore_bids.pipeline.prepare import Prepared, prepare
from smore_bids.pipeline.task import Enhance, Task

T = TypeVar("T")


class Preparer:
    """Runs the work that needs ANTs: in a helper process if it has one to `submit` to, else when asked."""

    def __init__(self, submit: Callable[..., Future[Any]] | None = None) -> None:
        self._submit = submit
        self._started: dict[Hashable, Future[Any]] = {}

    def start(self, task: Task) -> None:
        if self._submit and isinstance(task, Enhance) and task not in self._started:
            self._started[task] = self._submit(prepare, task.source, task.plan)

    def prepared(self, task: Enhance) -> list[Prepared]:
        started = self._started.pop(task, None)
        return started.result() if started else self.call(prepare, task.source, task.plan)

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        return self._submit(function, *arguments).result() if self._submit else function(*arguments)

    def forget(self, task: Task) -> None:
        self._started.pop(task, None)

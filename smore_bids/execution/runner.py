"""Run many tasks: the next scan is read and the last result written while the networks work."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from typing import TYPE_CHECKING

from smore_bids._support.progress import progress_bar
from smore_bids.dataset.freshness import Outcome, Policy, decide, task_origin
from smore_bids.dataset.store import save
from smore_bids.errors import OutputError
from smore_bids.execution.worker import Worker
from smore_bids.pipeline.origin import file_hashes
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.result import Result
from smore_bids.pipeline.task import Task

if TYPE_CHECKING:
    from smore_bids.pipeline.run import Pipeline

logger = logging.getLogger(__name__)

Afterwards = Callable[[Outcome, Result | None], object]


def run_tasks(
    tasks: Sequence[Task], policy: Policy, afterwards: Afterwards = lambda *_: None
) -> list[Outcome]:
    """Each task's outcome, in order. One bad scan stops no other.

    A thread saves each result, logs its outcome and calls `afterwards`, while the next task runs.
    """
    file_hashes(tasks[0].settings)  # a fault in the settings' files is no scan's fault
    decision = cache(lambda task: decide(task, policy))
    last_use = {need: index for index, task in enumerate(tasks) for need in task.lineage()}
    concluded: list[Future[Outcome]] = []
    with closing(Worker()) as helper, ExitStack() as stack:
        preparer, clerk, pipeline = Preparer(helper.submit), ThreadPoolExecutor(1), None
        stack.callback(clerk.shutdown, cancel_futures=True)
        for index, task in enumerate(tasks):
            outcome, result = decision(task), None
            if outcome.needs_work:
                upcoming = next((later for later in tasks[index + 1 :] if decision(later).needs_work), task)
                for need in dict.fromkeys([*task.lineage(), upcoming.lineage()[0]]):
                    if not (pipeline and pipeline.has(need)):
                        preparer.start(need)
                pipeline = pipeline or _load_pipeline(preparer, task)
                logger.info("%s (%d of %d): %s", task.subject.name, index + 1, len(tasks), task.describe())
                try:
                    result = pipeline.run(task)
                except Exception as error:
                    outcome = Outcome.of_error(task, error)
                if concluded:
                    concluded[-1].result()  # so that only one volume ever waits to be written
            if pipeline:
                pipeline.forget(need for need in task.lineage() if last_use[need] == index)
            concluded.append(clerk.submit(_conclude, outcome, result, policy, afterwards))
            del result
        return [future.result() for future in concluded]


def exit_status(outcomes: Iterable[Outcome]) -> int:
    """0 if all is well; else the troubles' common status, or 1 if they differ."""
    statuses = {outcome.exit_status for outcome in outcomes} - {0}
    return statuses.pop() if len(statuses) == 1 else int(bool(statuses))


def log_outcome(outcome: Outcome) -> None:
    words = ": ".join(filter(None, [outcome.state, outcome.message]))
    logger.log(logging.ERROR if outcome.exit_status else logging.INFO, "%s: %s", outcome.task.subject, words)


def _load_pipeline(preparer: Preparer, task: Task) -> "Pipeline":
    """Importing torch takes seconds, which the first scan's N4 shares and a run with no work spares."""
    from smore_bids.networks.device import choose_device
    from smore_bids.pipeline.run import Pipeline

    choose_device(task.settings.device)
    return Pipeline(preparer, progress_bar)


def _conclude(outcome: Outcome, result: Result | None, policy: Policy, afterwards: Afterwards) -> Outcome:
    task = outcome.task

    def may_write() -> None:
        """Someone may have put a file there while the networks worked."""
        if (now := decide(task, policy)).exit_status:
            raise OutputError(now.message)

    if result:
        assert task.output is not None
        try:
            result = result.with_record(
                save(result, task.output, task_origin(task), task.settings, may_write)
            )
            for warning in result.record.warnings:
                logger.warning("%s: %s", task.subject.name, warning)
            outcome = Outcome(task, "done", f"{task.output} in {result.record.timings.get('Total', 0):.0f} s")
        except Exception as error:
            outcome, result = Outcome.of_error(task, error), None
    log_outcome(outcome)
    afterwards(outcome, result)
    return outcome

"""Run many jobs: the next scan is read and the last one written while the networks work."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from smore_bids._support.progress import progress_bar
from smore_bids.dataset.job import Job, Outcome
from smore_bids.execution import steps
from smore_bids.execution.worker import Worker
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.pipeline.record import Reconstruction
from smore_bids.settings import Settings

logger = logging.getLogger(__name__)


def run_jobs(
    jobs: Sequence[Job],
    settings: Settings,
    *,
    overwrite: bool = False,
    afterwards: Callable[[Outcome], object] = lambda _: None,
) -> Iterator[Outcome]:
    """Yield each job's outcome in order, once it is logged and recorded. One bad scan stops no other.

    A thread records each outcome and calls `afterwards` with it at once, while the next scan trains.
    """
    file_hashes(settings)  # a fault in the settings' files is no scan's fault
    with closing(Worker()) as reader, closing(Worker()) as writer, ExitStack() as stack:
        loading = reader.submit(steps.load, jobs[0], settings, overwrite)
        # Importing torch takes seconds, which the first scan's N4 now shares.
        from smore_bids.networks.device import choose_device
        from smore_bids.pipeline.reconstruct import reconstruct

        def conclude(job: Job, loaded: Any, result: Reconstruction | Outcome) -> Outcome:
            outcome = result if isinstance(result, Outcome) else _stored(writer, job, loaded, result)
            afterwards(steps.concluded(outcome))
            return outcome

        choose_device(settings.device)
        clerk = ThreadPoolExecutor(1)
        stack.callback(clerk.shutdown, cancel_futures=True)
        writer.submit(steps.warm_up)  # while this process waits for the first scan anyway
        pending: list[Future[Outcome]] = []
        for index, job in enumerate(jobs):
            loaded = _attempt(job, loading.result)
            if index + 1 < len(jobs):
                loading = reader.submit(steps.load, jobs[index + 1], settings, overwrite)
            if loaded is None or isinstance(loaded, Outcome):
                pending.append(clerk.submit(conclude, job, None, loaded or Outcome(job, "up to date")))
                continue
            logger.info(
                "%s (%d of %d): %s", job.source.name, index + 1, len(jobs), loaded.prepared.plan.describe()
            )
            with progress_bar(job.source.name) as advance:
                reconstruction = _attempt(job, reconstruct, loaded.prepared, advance)
            yield from map(Future.result, pending)  # so that only one volume ever waits to be written
            pending = [clerk.submit(conclude, job, loaded, reconstruction)]
            del reconstruction
        yield from map(Future.result, pending)


def _attempt(job: Job, step: Callable[..., Any], *arguments: Any) -> Any:
    """The step's result, or the job's outcome if it raised."""
    try:
        return step(*arguments)
    except Exception as error:
        return steps.outcome_of(job, error)


def _stored(writer: Worker, job: Job, loaded: steps.Loaded, reconstruction: Reconstruction) -> Outcome:
    sidecar = _attempt(job, writer.submit(steps.store, job, loaded, reconstruction).result)
    if isinstance(sidecar, Outcome):
        return sidecar
    for warning in sidecar["Warnings"]:
        logger.warning("%s: %s", job.source.name, warning)
    return Outcome(job, "done", f"{job.output} in {sidecar['Timings']['Total']:.0f} s")

"""Run many jobs: the next scan is read and the last one written while the networks work."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from smore_bids.errors import SmoreError
from smore_bids.jobs import steps
from smore_bids.jobs.job import Job, Outcome
from smore_bids.jobs.worker import Worker
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.progress import progress_bar
from smore_bids.settings import Settings

logger = logging.getLogger(__name__)


def run_jobs(jobs: Sequence[Job], settings: Settings, *, overwrite: bool = False) -> Iterator[Outcome]:
    """Yield each job's outcome, once it is logged and recorded. One bad scan stops no other."""
    file_hashes(settings)  # a fault in the settings' files is no scan's fault
    with closing(Worker()) as reader, closing(Worker()) as writer:
        loading = reader.submit(steps.load, jobs[0], settings, overwrite)
        # Importing torch takes seconds, which the first scan's N4 now shares.
        from smore_bids.method.device import choose_device
        from smore_bids.pipeline.reconstruct import reconstruct

        choose_device(settings.device)
        storing: list[tuple[Job, Future[dict[str, Any]]]] = []
        for index, job in enumerate(jobs):
            loaded = _attempt(job, loading.result)
            if index + 1 < len(jobs):
                loading = reader.submit(steps.load, jobs[index + 1], settings, overwrite)
            if loaded is None or isinstance(loaded, Outcome):
                yield _concluded(loaded or Outcome(job, "up to date"))
                continue
            logger.info(
                "%s (%d of %d): %s", job.source.name, index + 1, len(jobs), loaded.prepared.plan.describe()
            )
            writer.submit(int)  # start it now, so that it is ready when the scan is
            with progress_bar(job.source.name) as advance:
                reconstruction = _attempt(job, reconstruct, loaded.prepared, advance)
            yield from _stored(storing)
            if isinstance(reconstruction, Outcome):
                yield _concluded(reconstruction)
            else:
                storing.append((job, writer.submit(steps.store, job, loaded, reconstruction)))
            del reconstruction
        yield from _stored(storing)


def _attempt(job: Job, step: Callable[..., Any], *arguments: Any) -> Any:
    """The step's result, or the job's outcome if it raised."""
    try:
        return step(*arguments)
    except Exception as error:
        return steps.outcome_of(job, error)


def _stored(storing: list[tuple[Job, Future[dict[str, Any]]]]) -> Iterator[Outcome]:
    while storing:
        job, future = storing.pop()
        sidecar = _attempt(job, future.result)
        if isinstance(sidecar, Outcome):
            yield _concluded(sidecar)
            continue
        for warning in sidecar["Warnings"]:
            logger.warning("%s: %s", job.source.name, warning)
        yield _concluded(Outcome(job, "done", f"{job.output} in {sidecar['Timings']['Total']:.0f} s"))


def _concluded(outcome: Outcome) -> Outcome:
    level = logging.ERROR if outcome.state == "failed" else logging.INFO
    logger.log(level, "%s: %s", outcome.job.source, ": ".join(filter(None, [outcome.state, outcome.message])))
    try:
        steps.record_status(outcome)
    except SmoreError as error:
        logger.error("%s", error)
    return outcome

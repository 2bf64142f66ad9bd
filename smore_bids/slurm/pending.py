"""Which participants still need work."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from smore_bids.jobs import outputs, steps
from smore_bids.jobs.job import Job
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.progress import progress_bar
from smore_bids.settings import Settings

_READERS = 4  # hashing waits on the disk, and a login node is shared


def pending_participants(jobs: Sequence[Job], settings: Settings, *, overwrite: bool) -> list[str]:
    """Each as sub-LABEL. A skipped scan is recorded here, so that no task queues only to skip it."""
    file_hashes(settings)  # a fault in the settings' files is no scan's fault
    pending = set()
    with ThreadPoolExecutor(_READERS) as pool, progress_bar("Checking outputs") as advance:
        needs = pool.map(lambda job: _needs_work(job, settings, overwrite), jobs)
        for job, needed in zip(jobs, needs, strict=True):
            if needed:
                pending.add(job.uri.removeprefix("bids:raw:").split("/")[0])
            advance(1 / len(jobs))
    return sorted(pending)


def _needs_work(job: Job, settings: Settings, overwrite: bool) -> bool:
    try:
        steps.plan_job(job, settings)
        if overwrite or not job.output.exists():
            return True
        return not outputs.is_up_to_date(job.output, steps.identify(job, settings)["Fingerprint"], settings)
    except Exception as error:
        if (outcome := steps.outcome_of(job, error)).state == "failed":
            return True  # its task tries it, and puts the cause in the reports
        steps.record_status(outcome)
        return False

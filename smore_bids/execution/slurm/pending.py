"""Which participants still need work."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from smore_bids._support.progress import progress_bar
from smore_bids.dataset import store as outputs
from smore_bids.dataset.job import Job, Outcome, State
from smore_bids.dataset.multiview_groups import multi_view_groups
from smore_bids.execution import steps
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.reports.rendering import page_name
from smore_bids.settings import Settings

_READERS = 4  # hashing waits on the disk, and a login node is shared


def pending_participants(
    jobs: Sequence[Job], output: Path, settings: Settings, *, overwrite: bool, reports: bool, multi_view: bool
) -> list[str]:
    """Each as sub-LABEL. A skipped scan is recorded here, so that no task queues only to skip it."""
    file_hashes(settings)  # a fault in the settings' files is no scan's fault
    pending, finished = set(), []
    with ThreadPoolExecutor(_READERS) as pool, progress_bar("Checking outputs") as advance:
        states = pool.map(lambda job: _settled_state(job, settings, overwrite), jobs)
        for job, state in zip(jobs, states, strict=True):
            lacks_page = reports and not (output / page_name(job.participant)).exists()
            if state is None or (state == "up to date" and lacks_page):
                pending.add(job.participant)
            elif state == "up to date":
                finished.append(job)
            advance(1 / len(jobs))
    for combined, stacks in multi_view_groups(finished, settings).items() if multi_view else ():
        if not outputs.finished_sidecar(combined):
            pending.add(stacks[0].participant)
    return sorted(pending)


def _settled_state(job: Job, settings: Settings, overwrite: bool) -> State | None:
    """None if a task has to try the scan. That holds for a bad one too: the task reports the cause."""
    try:
        steps.plan_job(job, settings)
        if overwrite or not job.output.exists():
            return None
        if not outputs.is_up_to_date(job.output, steps.identify([job], settings)["Fingerprint"], settings):
            return None
        outcome = Outcome(job, "up to date")
    except Exception as error:
        outcome = steps.outcome_of(job, error)
    if outcome.state == "failed":
        return None
    steps.record_status(outcome)
    return outcome.state

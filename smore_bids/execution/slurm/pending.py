"""Which participants still need work."""

from concurrent.futures import ThreadPoolExecutor

from smore_bids._support.progress import progress_bar
from smore_bids.dataset.freshness import Outcome, Policy, decide
from smore_bids.dataset.naming import page_name
from smore_bids.dataset.notes import record_note
from smore_bids.dataset.planning import Request, plan_tasks
from smore_bids.execution.participant import participant
from smore_bids.execution.runner import log_outcome
from smore_bids.pipeline.origin import file_hashes

_READERS = 4  # hashing waits on the disk, and a login node is shared


def pending_participants(
    request: Request, policy: Policy, *, reports: bool
) -> tuple[list[str], list[Outcome]]:
    """Each as sub-LABEL, and the outcomes of the results that `policy` leaves alone though they differ.

    What is settled is noted here, so that no job queues only to skip it. A bad scan is queued: its job
    reports the cause.
    """
    file_hashes(request.settings)  # a fault in the settings' files is no scan's fault
    tasks, pending, left_alone = plan_tasks(request), set(), []
    with ThreadPoolExecutor(_READERS) as pool, progress_bar("Checking outputs") as advance:
        for outcome in pool.map(lambda task: decide(task, policy), tasks):
            whose = participant(request, outcome.task)
            lacks_page = (
                reports and outcome.state == "up to date" and not (request.output / page_name(whose)).exists()
            )
            if outcome.needs_work or outcome.state == "failed" or lacks_page:
                pending.add(whose)
            else:
                record_note(request.output, outcome)
                if outcome.exit_status:
                    log_outcome(outcome)
                    left_alone.append(outcome)
            advance(1 / len(tasks))
    return sorted(pending), left_alone

"""The participant level: every task that a request plans for a dataset."""

import logging
from collections import Counter
from itertools import groupby

from smore_bids.dataset.description import describe_dataset
from smore_bids.dataset.entries import read_entries
from smore_bids.dataset.freshness import Outcome, Policy, decide
from smore_bids.dataset.naming import participant_of
from smore_bids.dataset.notes import record_note
from smore_bids.dataset.planning import Request, feasible, guided_tasks, plan_tasks
from smore_bids.dataset.query import find_sources
from smore_bids.errors import SmoreError
from smore_bids.execution.runner import exit_status, run_tasks
from smore_bids.pipeline.copy_tasks import Copy
from smore_bids.pipeline.origin import file_hashes
from smore_bids.pipeline.result import Result
from smore_bids.pipeline.task import Combine, Enhance, Guided, Task
from smore_bids.reports.figures import save_pictures
from smore_bids.reports.participant_page import write_page

logger = logging.getLogger(__name__)


def run(request: Request, policy: Policy = "keep", *, reports: bool = True) -> int:
    tasks, output = plan_tasks(request), request.output
    describe_dataset(request.root, output)
    last = {participant(request, task): task for task in tasks}

    def report(outcome: Outcome, result: Result | None) -> None:
        task, whose = outcome.task, participant(request, outcome.task)
        try:
            record_note(output, outcome)
        except SmoreError as error:
            logger.error("%s", error)
        if reports and result and not isinstance(task, Copy):
            save_pictures(output, task, result)
        if reports and task is last[whose]:
            write_page(request.root, output, whose, overwrite=policy == "overwrite")

    outcomes = run_tasks(tasks, policy, report)
    for advice in _remarks(request, tasks):
        logger.warning("%s", advice)
    counts = Counter(outcome.state for outcome in outcomes)
    logger.info("%s", ", ".join(f"{count} {state}" for state, count in counts.items()))
    return exit_status(outcomes)


def participant(request: Request, task: Task) -> str:
    return participant_of(request.root, task.inputs[0].path)


def rebuild_reports(request: Request, *, overwrite: bool) -> int:
    """Write the selected participants' pages from what is on disk. Returns 1 if one is not whole."""
    sources = find_sources(request.root, request.selection)
    describe_dataset(request.root, request.output)
    participants = dict.fromkeys(participant_of(request.root, source.path) for source in sources)
    whole = [
        write_page(request.root, request.output, name, overwrite=overwrite, redraw=overwrite)
        for name in participants
    ]
    return int(not all(whole))


def dry_run(request: Request, policy: Policy) -> int:
    """Print what a run would make, keep and replace."""
    file_hashes(request.settings)
    tasks, outcomes = plan_tasks(request), []
    for task in tasks:
        outcome = decide(task, policy)
        if outcome.needs_work and isinstance(task, Enhance):
            try:
                task.source.read_stacks(task.plan.geometry.axis)
            except SmoreError as error:
                outcome = Outcome.of_error(task, error)
        outcomes.append(outcome)
        named = task.subject.relative_to(request.output if task.subject == task.output else request.root)
        print(f"{named}: {_forecast(outcome)}")
    for remark in _remarks(request, tasks):
        print(remark)
    work, scans = (
        [o.task for o in outcomes if o.needs_work],
        [o for o in outcomes if isinstance(o.task, Enhance)],
    )
    print(f"{sum(outcome.needs_work for outcome in scans)} of {len(scans)} scans to enhance")
    print(
        "Results: "
        + ", ".join(f"{count} {state}" for state, count in Counter(o.state for o in outcomes).items())
    )
    print(f"Total output size: {sum(task.output_bytes for task in work) / 1e6:,.1f} MB before compression")
    return exit_status(outcomes)


def _forecast(outcome: Outcome) -> str:
    task = outcome.task
    assert task.output is not None
    if outcome.state == "up to date":
        return f"up to date; would keep {task.output.name}"
    if not outcome.needs_work:
        return f"{outcome.state}: {outcome.message}"
    action = f"would {outcome.state.removeprefix('to ')} {task.output.name}"
    return " ".join(
        [
            f"{task.describe()}; {action}{f', as {outcome.message}' if outcome.message else ''}.",
            *task.warnings,
        ]
    )


def _remarks(request: Request, tasks: list[Task]) -> list[str]:
    """What the user should know of the run as a whole."""
    remarks = []
    if request.multi_view and not any(isinstance(task, Combine) for task in tasks):
        remarks.append("No session has differently oriented stacks of one contrast, so none are combined")
    thick = feasible([task for task in tasks if isinstance(task, Enhance)])
    if request.guided:
        if lacking := len(thick) - sum(isinstance(task, Guided) for task in tasks):
            remarks.append(
                f"{lacking} of {len(thick)} scans have no guide in their session, and so no guided result"
            )
    elif request.settings.method.models_acquisition and not request.settings.from_scratch:
        sessions = groupby(thick, lambda task: task.source.path.parent)
        if count := sum(len(guided_tasks(request, list(scans))) for _, scans in sessions):
            remarks.append(
                f"{count} of {len(thick)} scans have a guide in their session; --guided would use it"
            )
    chosen = request.selection.participants
    names = (
        {participant(request, task) for task in tasks}
        if chosen
        else {p.name for p in request.output.glob("sub-*/")}
    )
    for name in sorted(names):
        remarks += [
            f"{entry.output.relative_to(request.output)}: its source is gone ({entry.reason}); it is kept"
            for entry in read_entries(request.root, request.output, name, [])
            if entry.state == "source gone"
        ]
    return remarks

"""The participant level: every selected scan of a dataset."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from smore_bids.dataset.description import describe_dataset, job_for
from smore_bids.dataset.job import Job, Outcome
from smore_bids.dataset.query import Selection, find_sources
from smore_bids.errors import SmoreError
from smore_bids.execution import steps
from smore_bids.execution.runner import run_jobs
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.reports.participant_page import write_page
from smore_bids.settings import Settings

logger = logging.getLogger(__name__)


def find_jobs(root: Path, output: Path, selection: Selection) -> list[Job]:
    return [job_for(output, source) for source in find_sources(root, selection)]


def exit_status(outcomes: Iterable[Outcome]) -> int:
    """0 if nothing failed; else the failures' common status, or 1 if they differ."""
    statuses = {outcome.exit_status for outcome in outcomes} - {0}
    return statuses.pop() if len(statuses) == 1 else int(bool(statuses))


def run(
    root: Path,
    output: Path,
    selection: Selection,
    settings: Settings,
    *,
    overwrite: bool = False,
    reports: bool = True,
    multi_view: bool = False,
) -> int:
    jobs = find_jobs(root, output, selection)
    describe_dataset(root, output)
    pages = _pages(root, output, selection, jobs) if reports else {}
    jobs = jobs if reports else [replace(job, figures=None) for job in jobs]
    last = {job.participant: job for job in jobs}

    def report(outcome: Outcome) -> None:
        if reports and outcome.job == last[outcome.job.participant]:
            write_page(output, pages[outcome.job.participant])

    outcomes = list(run_jobs(jobs, settings, overwrite=overwrite, afterwards=report))
    if multi_view:
        from smore_bids.execution.combine import (
            combine_groups,  # it loads torch, which the group level spares
        )

        for outcome in combine_groups(tuple(outcomes), settings, overwrite=overwrite):
            outcomes.append(outcome)
            if reports:
                write_page(output, pages[outcome.job.participant])
    counts = Counter(outcome.state for outcome in outcomes)
    logger.info("%s", ", ".join(f"{count} {state}" for state, count in counts.items()))
    return exit_status(outcomes)


def rebuild_reports(root: Path, output: Path, selection: Selection, *, redraw: bool = False) -> int:
    """Write the selected participants' pages from what is on disk. Returns 1 if one is not whole."""
    pages = _pages(root, output, selection, find_jobs(root, output, selection))
    describe_dataset(root, output)
    whole = [write_page(output, jobs, redraw=redraw) for jobs in pages.values()]
    return int(not all(whole))


def _pages(root: Path, output: Path, selection: Selection, jobs: list[Job]) -> dict[str, list[Job]]:
    """Every image of each participant of `jobs`: a run on one session must not drop the others' pictures."""
    pages: dict[str, list[Job]] = {job.participant: [] for job in jobs}
    narrowed = selection.sessions or selection.modalities or selection.filter_file
    for job in find_jobs(root, output, Selection(list(pages))) if narrowed else jobs:
        pages[job.participant].append(job)
    return pages


def dry_run(root: Path, output: Path, selection: Selection, settings: Settings) -> int:
    """Print each scan's plan from its header, or why it has none."""
    sizes, others = [], []
    file_hashes(settings)
    for job in find_jobs(root, output, selection):
        try:
            plan = steps.plan_job(job, settings)
            job.input.read_stacks(plan.geometry.axis)
        except SmoreError as error:
            others.append(steps.outcome_of(job, error))
            line = f"{others[-1].state}: {others[-1].message}"
        else:
            sizes.append(plan.output_bytes)
            line = " ".join([plan.describe(), *plan.warnings])
        print(f"{job.source.relative_to(root)}: {line}")
    print(f"{len(sizes)} of {len(sizes) + len(others)} scans to enhance")
    print(f"Total output size: {sum(sizes) / 1e6:,.1f} MB before compression")
    return exit_status(others)

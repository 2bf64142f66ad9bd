"""The steps of a job that touch files. They need no torch, and run beside the networks in other processes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from smore_bids._support.files import sha256, write_json
from smore_bids.dataset import store as outputs
from smore_bids.dataset.job import Job, Outcome
from smore_bids.errors import SmoreError, UnsuitableScanError, one_line
from smore_bids.pipeline.finish import finish
from smore_bids.pipeline.plan import Plan, make_plan
from smore_bids.pipeline.prepare import Prepared, prepare
from smore_bids.pipeline.record import Reconstruction
from smore_bids.reports.figures import save_figures
from smore_bids.scan.sidecars import read_metadata
from smore_bids.settings import Settings
from smore_bids.version import __version__

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Loaded:
    """`identity` is the part of the sidecar that ties the output to its input."""

    prepared: Prepared
    identity: dict[str, Any]


def plan_job(job: Job, settings: Settings) -> Plan:
    """From the name, the header and the sidecars. It raises `UnsuitableScanError` for a scan to skip."""
    return make_plan(job.input, settings)


def identify(jobs: Sequence[Job], settings: Settings) -> dict[str, Any]:
    """What ties one output to the sources of `jobs`."""
    inputs = [(sha256(job.source), read_metadata(job.source, job.root)) for job in jobs]
    digests = [digest for digest, _ in inputs]
    return {
        "Sources": [job.uri for job in jobs],
        "InputSHA256": digests if len(jobs) > 1 else digests[0],
        "Fingerprint": outputs.fingerprint(inputs, settings),
    }


def load(job: Job, settings: Settings, overwrite: bool) -> Loaded | None:
    """None if the output is up to date."""
    plan, identity = plan_job(job, settings), identify([job], settings)
    if not overwrite and outputs.is_up_to_date(job.output, identity["Fingerprint"], settings):
        return None
    return Loaded(prepare(job.input, plan), identity)


def warm_up() -> None:
    """Nothing, but a process that is asked to run it starts and loads this module's libraries."""


def store(job: Job, loaded: Loaded, reconstruction: Reconstruction) -> dict[str, Any]:
    """Returns the sidecar."""
    result = finish(loaded.prepared, reconstruction)
    sidecar = outputs.save(result, job.output, loaded.identity, loaded.prepared.plan.settings)
    if job.figures:
        try:
            save_figures(job, result, sidecar)
        except Exception as error:  # the scan is safe; its page draws from the files, or says why it cannot
            logger.warning("%s: the report's figures were not saved: %s", job.source.name, one_line(error))
    return sidecar


def outcome_of(job: Job, error: Exception) -> Outcome:
    """In a dataset, an image that is not a thick-slice scan is skipped. Any other error is a failure."""
    message = one_line(error).removeprefix(f"{job.source}: ")
    if isinstance(error, UnsuitableScanError) and job.root:
        return Outcome(job, "skipped", message)
    if isinstance(error, SmoreError):
        return Outcome(job, "failed", message, error.exit_status)
    logger.debug("Traceback for %s", job.source, exc_info=error)
    return Outcome(job, "failed", f"{type(error).__name__}: {message}", 1)


def concluded(outcome: Outcome) -> Outcome:
    """Log the outcome and record it."""
    level = logging.ERROR if outcome.state == "failed" else logging.INFO
    logger.log(level, "%s: %s", outcome.job.source, ": ".join(filter(None, [outcome.state, outcome.message])))
    try:
        record_status(outcome)
    except SmoreError as error:
        logger.error("%s", error)
    return outcome


def record_status(outcome: Outcome) -> None:
    """Leave a note of a skip or a failure for the group level, or clear an earlier one."""
    if (path := outcome.job.status) is None:
        return
    if outcome.state in ("skipped", "failed"):
        write_json(
            path,
            {
                "Source": outcome.job.uri,
                "State": outcome.state,
                "Reason": outcome.message,
                "Version": __version__,
            },
        )
    else:
        path.unlink(missing_ok=True)

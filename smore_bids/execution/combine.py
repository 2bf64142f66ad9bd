"""Multi-view reconstruction over files: those named to `smore combine`, or a dataset's own groups."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import nibabel as nib

from smore_bids._support.files import read_json
from smore_bids._support.progress import progress_bar
from smore_bids.dataset import store as outputs
from smore_bids.dataset.job import Job, Outcome, State
from smore_bids.dataset.multiview_groups import multi_view_groups
from smore_bids.errors import BadDataError, about
from smore_bids.execution import steps
from smore_bids.image import nifti
from smore_bids.networks.device import choose_device
from smore_bids.pipeline.combine import EnhancedStack, combine, require_stack_count
from smore_bids.pipeline.finish import Result, finish
from smore_bids.pipeline.prepare import Prepared, prepare
from smore_bids.pipeline.reconstruct import reconstruct
from smore_bids.scan.contrast import contrast_difference
from smore_bids.settings import Settings

logger = logging.getLogger(__name__)


def combine_files(jobs: Sequence[Job], output: Path, settings: Settings, *, overwrite: bool) -> None:
    """Enhance each job's source in memory, and write their combination."""

    def enhance(job: Job, prepared: Prepared) -> Result:
        with progress_bar(job.source.name) as advance:
            return finish(prepared, reconstruct(prepared, advance))

    choose_device(settings.device)
    logger.info("%s: %s", output, _combine(jobs, output, settings, enhance, overwrite))


def combine_groups(outcomes: Sequence[Outcome], settings: Settings, *, overwrite: bool) -> Iterator[Outcome]:
    """Combine each folder's enhanced stacks of one contrast, where they differ in orientation."""

    def saved(job: Job, _: Prepared) -> Result:
        return Result(nib.Nifti1Image.from_filename(job.output), read_json(nifti.sidecar_of(job.output)))

    oriented = multi_view_groups([o.job for o in outcomes if o.state in ("done", "up to date")], settings)
    if not oriented:
        logger.warning("No session has differently oriented stacks of one contrast, so none were combined")
    for output, jobs in oriented.items():
        jobs.sort(key=lambda job: read_json(nifti.sidecar_of(job.output))["Quality"]["PacketShift"] or 0)
        combined = jobs[0].combined_into(output)
        try:
            outcome = Outcome(combined, _combine(jobs, output, settings, saved, overwrite), str(output))
        except Exception as error:
            outcome = steps.outcome_of(combined, error)
        yield steps.concluded(outcome)


def _combine(
    jobs: Sequence[Job],
    output: Path,
    settings: Settings,
    enhanced: Callable[[Job, Prepared], Result],
    overwrite: bool,
) -> State:
    require_stack_count(len(jobs))
    plans = []
    for job in jobs:
        with about(job.source):
            plans.append(steps.plan_job(job, settings))
            nifti.require_one_volume(job.input.open())
            if difference := contrast_difference(jobs[0].input, job.input):
                raise BadDataError(f"has another contrast than {jobs[0].source.name}: {difference}")
    identity = steps.identify(jobs, settings)
    if not overwrite and outputs.is_up_to_date(
        output, identity["Fingerprint"], replace(settings, save_checkpoints=False)
    ):
        return "up to date"
    stacks = []
    for job, plan in zip(jobs, plans, strict=True):
        with about(job.source):
            prepared = prepare(job.input, plan)
            stacks.append(EnhancedStack(job.source.name, prepared, enhanced(job, prepared)))
    logger.info("Registering and combining %s", ", ".join(stack.name for stack in stacks))
    result = combine(stacks, need_all=jobs[0].root is None)
    for warning in outputs.save(result, output, identity, settings)["Warnings"]:
        logger.warning("%s: %s", output.name, warning)
    return "done"

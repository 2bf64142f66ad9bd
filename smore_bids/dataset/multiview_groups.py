"""Which scans of a dataset are views of one contrast."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smore_bids.dataset.job import Job
from smore_bids.execution import steps
from smore_bids.scan.contrast import contrast_difference
from smore_bids.scan.names import Name
from smore_bids.settings import Settings

_MIN_DEGREES = 30
_TELL_STACKS_APART = ("acq", "run", "chunk")


def multi_view_groups(finished: Sequence[Job], settings: Settings) -> dict[Path, list[Job]]:
    """Each folder's stacks of one contrast, if they differ in orientation, by the file that combines them."""
    alike: dict[Path, list[list[Job]]] = defaultdict(list)
    for job in finished:
        groups = alike[_combined_path(job.output, _TELL_STACKS_APART)]
        group = next((g for g in groups if not any(contrast_difference(o.input, job.input) for o in g)), None)
        group.append(job) if group else groups.append([job])
    found: dict[Path, list[Job]] = {}
    for output, groups in alike.items():
        groups = [jobs for jobs in groups if _differ_in_orientation(jobs, settings)]
        # Where two contrasts would share a name, each takes that of its first stack.
        found |= {output if len(groups) == 1 else _combined_path(jobs[0].output, ()): jobs for jobs in groups}
    return found


def _combined_path(output: Path, dropped: tuple[str, ...]) -> Path:
    name = Name.of(output).without(*dropped)
    return output.with_name(
        f"{Name(name.entities | {'desc': name.entities['desc'] + 'Multiview'}, name.suffix)}.nii.gz"
    )


def _differ_in_orientation(jobs: Sequence[Job], settings: Settings) -> bool:
    geometries = [steps.plan_job(job, settings).geometry for job in jobs]
    normals = [geometry.grid.affine[:3, geometry.axis] / geometry.slice_spacing for geometry in geometries]
    return any(abs(a @ b) < np.cos(np.radians(_MIN_DEGREES)) for a, b in itertools.combinations(normals, 2))

"""Which scans of a dataset are views of one contrast."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smore_bids.jobs import steps
from smore_bids.jobs.job import Job
from smore_bids.scan.names import Name
from smore_bids.settings import Settings

_MIN_DEGREES = 30
_TELL_STACKS_APART = {"acq", "run"}


def multi_view_groups(finished: Sequence[Job], settings: Settings) -> dict[Path, list[Job]]:
    """Each folder's stacks of one contrast, if they differ in orientation, by the file that combines them."""
    groups = defaultdict(list)
    for job in finished:
        groups[_combined_path(job.output)].append(job)
    return {output: jobs for output, jobs in groups.items() if _differ_in_orientation(jobs, settings)}


def _combined_path(output: Path) -> Path:
    name = Name.of(output)
    entities = {key: value for key, value in name.entities.items() if key not in _TELL_STACKS_APART}
    return output.with_name(
        f"{Name(entities | {'desc': entities['desc'] + 'Multiview'}, name.suffix)}.nii.gz"
    )


def _differ_in_orientation(jobs: Sequence[Job], settings: Settings) -> bool:
    geometries = [steps.plan_job(job, settings).geometry for job in jobs]
    normals = [geometry.grid.affine[:3, geometry.axis] / geometry.slice_spacing for geometry in geometries]
    return any(abs(a @ b) < np.cos(np.radians(_MIN_DEGREES)) for a, b in itertools.combinations(normals, 2))

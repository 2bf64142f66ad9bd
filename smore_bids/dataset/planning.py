"""The tasks of a dataset run, planned session by session."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smore_bids.dataset import naming
from smore_bids.dataset.guides import choose_guides
from smore_bids.dataset.query import Selection, find_sources, images_in, source_in
from smore_bids.errors import SmoreError
from smore_bids.pipeline.task import Combine, Enhance, Guided, Task, volume_task
from smore_bids.scan.contrast import contrast_difference
from smore_bids.scan.names import Name
from smore_bids.scan.source import Source
from smore_bids.settings import Settings

MIN_DEGREES = 30
"""The angle from which two stacks count as differently oriented."""

_TELL_STACKS_APART = ("acq", "run", "chunk")


@dataclass(frozen=True)
class Request:
    """What a user asks of a dataset: which scans, which results of them, and where these go."""

    root: Path
    output: Path
    selection: Selection = Selection()
    settings: Settings = Settings()
    desc: str = naming.DEFAULT_DESC
    multi_view: bool = False
    guided: bool = False


def plan_tasks(request: Request) -> list[Task]:
    """Every task of the run, each after those that it needs, and a participant's all together."""
    if request.guided:
        request.settings.require_guidable()
    tasks: list[Task] = []
    for _, sources in itertools.groupby(
        find_sources(request.root, request.selection), lambda s: s.path.parent
    ):
        tasks += _session_tasks(request, list(sources))
    return tasks


def _session_tasks(request: Request, sources: Sequence[Source]) -> list[Task]:
    singles = [
        Enhance(
            source=source,
            settings=request.settings,
            output=naming.output_path(request.output, source, request.desc),
        )
        for source in sources
    ]
    tasks: list[Task] = [*singles]
    if request.guided:
        tasks += guided_tasks(request, singles)
    if request.multi_view:
        tasks += _combinations(request, feasible(singles))
    return tasks


def guided_tasks(request: Request, singles: Sequence[Enhance]) -> list[Guided]:
    """One for each scan of a session that has a guide. Any scan can be one, whether it is selected or not."""
    if not (thick := feasible(singles)):
        return []
    selected, candidates = {task.source.path: task for task in singles}, []
    for path in images_in(singles[0].source.path.parent):
        with suppress(SmoreError):
            task = selected.get(path) or Enhance(
                source=source_in(request.root, path), settings=request.settings
            )
            if task.source.require_anatomical().kind != "map":
                candidates.append(volume_task(task))
    return [
        Guided(
            base=task,
            guides=guides,
            settings=request.settings,
            output=naming.output_path(request.output, task.source, request.desc + naming.GUIDED),
        )
        for task in thick
        if task.source.require_anatomical().kind != "map" and (guides := choose_guides(task, candidates))
    ]


def feasible(tasks: Sequence[Enhance]) -> list[Enhance]:
    """Those that the headers allow. Each of the others reports its own cause when its turn comes."""
    found = []
    for task in tasks:
        with suppress(SmoreError):
            _ = task.plan
            found.append(task)
    return found


def _combinations(request: Request, singles: Sequence[Enhance]) -> list[Combine]:
    """One for each set of stacks that share a contrast and differ in orientation."""
    by_name: dict[str, list[list[Enhance]]] = defaultdict(list)
    for task in (task for task in singles if task.plan.echoes == 1):
        groups = by_name[str(task.source.name.without(*_TELL_STACKS_APART))]
        alike = [g for g in groups if not any(contrast_difference(other.source, task.source) for other in g)]
        if alike:
            alike[0].append(task)
        else:
            groups.append([task])
    tasks = []
    for groups in by_name.values():
        groups = [stacks for stacks in groups if _differ_in_orientation(stacks)]
        for stacks in groups:
            # Where two contrasts would share a name, each takes that of its first stack.
            first = stacks[0].source
            name: Name = first.name.without(*_TELL_STACKS_APART) if len(groups) == 1 else first.name
            output = naming.output_path(request.output, first, request.desc + naming.MULTI_VIEW, name)
            tasks.append(
                Combine(stacks=tuple(stacks), listed=False, settings=request.settings, output=output)
            )
    return tasks


def _differ_in_orientation(stacks: Sequence[Enhance]) -> bool:
    normals = [stack.plan.geometry.normal for stack in stacks]
    return any(abs(a @ b) < np.cos(np.radians(MIN_DEGREES)) for a, b in itertools.combinations(normals, 2))

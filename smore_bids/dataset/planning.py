"""The tasks of a dataset run, planned session by session."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smore_bids.dataset import naming
from smore_bids.dataset.alignment import choose_reference, owner_of
from smore_bids.dataset.guides import choose_guides
from smore_bids.dataset.query import Selection, find_sources, images_in, images_of, source_in
from smore_bids.errors import SmoreError, UsageError
from smore_bids.pipeline.copy_tasks import Align, MoveMask
from smore_bids.pipeline.task import Combine, Enhance, Guided, ScanTask, Task, volume_task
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
    align: str | None = None


def plan_tasks(request: Request) -> list[Task]:
    """Every task of the run, each after those that it needs, and a participant's all together."""
    if request.guided:
        request.settings.require_guidable()
    if request.align and request.settings.reference:
        raise UsageError("--align chooses its own reference; give --align or --reference, not both")
    tasks: list[Task] = []
    sources = find_sources(request.root, request.selection)
    for participant, own in itertools.groupby(sources, lambda s: naming.participant_of(request.root, s.path)):
        singles = [_single(request, source) for source in own]
        scope = (
            _scans(request, images_of(request.root / participant), singles)
            if request.align == "participant"
            else None
        )
        for folder, session in itertools.groupby(singles, lambda task: task.source.path.parent):
            chosen = list(session)
            tasks += _session_tasks(
                request,
                chosen,
                scope or _scans(request, images_in(folder), chosen)
                if request.align or request.guided
                else [],
            )
    return tasks


def _single(request: Request, source: Source) -> Enhance:
    return Enhance(
        source=source,
        settings=request.settings,
        output=naming.output_path(request.output, source, request.desc),
    )


def _scans(request: Request, paths: Sequence[Path], singles: Sequence[Enhance]) -> list[ScanTask]:
    """How to get the fine volume of each anatomical image, whether it is selected or not."""
    selected, scans = {task.source.path: task for task in singles}, []
    for path in paths:
        with suppress(SmoreError):
            scans.append(
                volume_task(
                    selected.get(path)
                    or Enhance(source=source_in(request.root, path), settings=request.settings)
                )
            )
    return scans


def _session_tasks(request: Request, singles: Sequence[Enhance], scans: Sequence[ScanTask]) -> list[Task]:
    """`scans` are those of the session, or with `--align participant` of all its visits."""
    folder, thick = singles[0].source.path.parent, feasible(singles)
    guided = (
        guided_tasks(request, singles, [s for s in scans if s.source.path.parent == folder])
        if request.guided
        else []
    )
    selected = {task.source.path for task in singles}
    aligned = (
        _alignments(request, [*(scan for scan in scans if scan.source.path in selected), *guided], scans)
        if request.align and scans
        else []
    )
    masks = _masks(
        request, folder, [*thick, *(task for task in aligned if not isinstance(task.scan, Guided))]
    )
    moved = {task.source.path for task in masks}
    combined = _combinations(request, thick) if request.multi_view else []
    return [
        *(task for task in singles if task.source.path not in moved),
        *guided,
        *combined,
        *aligned,
        *masks,
    ]


def guided_tasks(
    request: Request, singles: Sequence[Enhance], scans: Sequence[ScanTask] | None = None
) -> list[Guided]:
    """One for each scan of a session that has a guide among its `scans`."""
    if not (thick := feasible(singles)):
        return []
    scans = scans or _scans(request, images_in(singles[0].source.path.parent), singles)
    candidates = [scan for scan in scans if scan.source.require_anatomical().kind != "map"]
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


def _alignments(
    request: Request, tasks: Sequence[ScanTask | Guided], scans: Sequence[ScanTask]
) -> list[Align]:
    assert request.align is not None
    reference, members = choose_reference(scans), tuple(scan.source for scan in scans)
    return [
        Align(
            scan=task,
            reference=reference,
            members=members,
            scope=request.align,
            settings=request.settings,
            output=naming.output_path(
                request.output,
                task.inputs[0],
                request.desc + naming.GUIDED if isinstance(task, Guided) else request.desc,
                naming.in_space(task.inputs[0].name, request.align),
            ),
        )
        for task in tasks
    ]


def _masks(request: Request, folder: Path, results: Sequence[Enhance | Align]) -> list[MoveMask]:
    """Each mask in the folder, on the grid of each result of the scan that it belongs to."""
    tasks, scans = [], list({task.inputs[0].path: task.inputs[0] for task in results}.values())
    for mask in (Source(path, request.root) for path in images_in(folder)):
        owner = owner_of(mask, scans)
        for like in (task for task in results if owner and task.inputs[0].path == owner.path):
            name = naming.in_space(mask.name, like.scope) if isinstance(like, Align) else mask.name
            output = naming.output_path(request.output, mask, request.desc, name)
            tasks.append(MoveMask(source=mask, like=like, settings=request.settings, output=output))
    return tasks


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

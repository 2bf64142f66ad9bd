"""The one check of what a run may do with a task's files: make, keep or replace them, or leave them alone."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from smore_bids._support.files import sha256
from smore_bids.dataset.naming import companion_path
from smore_bids.dataset.store import Stored, is_unfinished_image, read_stored
from smore_bids.errors import OutputError, SmoreError, UnsuitableScanError, one_line
from smore_bids.image import nifti
from smore_bids.pipeline.origin import differences, origin_of
from smore_bids.pipeline.provenance import Origin
from smore_bids.pipeline.result import BIAS_FIELD
from smore_bids.pipeline.task import Task

logger = logging.getLogger(__name__)

Policy = Literal["keep", "update", "overwrite"]
"""Replace nothing; replace what is out of date; or replace whatever is in the way."""

State = Literal["to make", "to replace", "done", "up to date", "out of date", "edited", "skipped", "failed"]


@dataclass(frozen=True)
class Outcome:
    """Where a task stands. `message` is one line, and `exit_status` what a run of this task alone returns."""

    task: Task
    state: State
    message: str = ""
    exit_status: int = 0

    @classmethod
    def of_error(cls, task: Task, error: Exception) -> "Outcome":
        """In a dataset, an image that is not a thick-slice scan is skipped. Any other error is a failure."""
        message, source = one_line(error).removeprefix(f"{task.subject}: "), task.inputs[0]
        if isinstance(error, UnsuitableScanError) and source.root and task.subject == source.path:
            return cls(task, "skipped", message)
        if isinstance(error, SmoreError):
            return cls(task, "failed", message, error.exit_status)
        logger.debug("Traceback for %s", task.subject, exc_info=error)
        return cls(task, "failed", f"{type(error).__name__}: {message}", 1)

    @property
    def needs_work(self) -> bool:
        return self.state in ("to make", "to replace")


def task_origin(task: Task) -> Origin:
    return origin_of(task.inputs, task.other_inputs, task.settings)


def decide(task: Task, policy: Policy) -> Outcome:
    """What to do with a task, from its headers and the files that are there. It changes nothing."""
    try:
        task.require_feasible()
        _require_apart_from_inputs(task)
        return _judge(task, policy)
    except Exception as error:
        return Outcome.of_error(task, error)


def _judge(task: Task, policy: Policy) -> Outcome:
    assert task.output is not None
    output, stored = task.output, read_stored(task.output)
    if policy == "overwrite":
        return Outcome(task, "to replace" if any(map(os.path.lexists, _targets(task))) else "to make")
    if not (stored and output.exists()):
        if not stored and not nifti.sidecar_of(output).exists() and is_unfinished_image(output):
            return Outcome(task, "to make")
        return _if_nothing_is_lost(Outcome(task, "to make"), stored)
    if sha256(output) != stored.record.output_sha256:
        if read_stored(output) != stored:  # another job replaced it meanwhile
            return _judge(task, policy)
        return _left_alone(task, output, "was edited or damaged")
    changes = differences(stored.record, task_origin(task))
    # A guide that was set aside has no checkpoint.
    possible = [e for e in task.companions if e in stored.companions or not e.endswith(".safetensors")]
    lacking = [ending for ending in possible if not _is_intact(output, ending, stored)]
    if not (changes := changes or [f"it lacks its {ending}" for ending in lacking]):
        return Outcome(task, "up to date")
    if policy == "update":
        return _if_nothing_is_lost(Outcome(task, "to replace", "; ".join(changes)), stored)
    advice = "It was left alone: pass --update to replace it, or write to another name"
    return Outcome(task, "out of date", f"{'; '.join(changes)}. {advice}", OutputError.exit_status)


def _if_nothing_is_lost(outcome: Outcome, stored: Stored | None) -> Outcome:
    """The outcome, unless writing would replace a file that is not ours as we wrote it."""
    task, output = outcome.task, outcome.task.output
    assert output is not None
    if stored and stored.edited:
        return _left_alone(task, nifti.sidecar_of(output), "was edited")
    ours = {companion_path(output, e) for e in _endings(task) if stored and _is_intact(output, e, stored)}
    ours |= {output, nifti.sidecar_of(output)} if stored else set()
    for path in _targets(task):
        if os.path.lexists(path) and path not in ours:
            return _left_alone(task, path, "is in the way, and is not as smore-bids wrote it for this result")
    return outcome


def _left_alone(task: Task, path: Path, cause: str) -> Outcome:
    message = f"{path.name} {cause}. It was left alone: pass --overwrite to replace it"
    return Outcome(task, "edited", message, OutputError.exit_status)


def _is_intact(output: Path, ending: str, stored: Stored) -> bool:
    path = companion_path(output, ending)
    return path.is_file() and sha256(path) == stored.companions.get(ending)


def _endings(task: Task) -> list[str]:
    return [*task.companions, *([BIAS_FIELD] if task.has_bias_field else [])]


def _targets(task: Task) -> list[Path]:
    assert task.output is not None
    return [
        task.output,
        nifti.sidecar_of(task.output),
        *(companion_path(task.output, e) for e in _endings(task)),
    ]


def _require_apart_from_inputs(task: Task) -> None:
    """No flag lets a result replace what it is made from."""
    settings = task.settings
    images = [
        *(source.path for source in (*task.inputs, *task.other_inputs)),
        *filter(None, [settings.reference]),
    ]
    files = [
        *images,
        *map(nifti.sidecar_of, images),
        *filter(None, [settings.weights, settings.slice_profile_file]),
    ]
    if clash := {path.resolve() for path in files} & {path.resolve() for path in _targets(task)}:
        raise OutputError(f"{min(clash).name}: belongs to the input; choose another name for the output")

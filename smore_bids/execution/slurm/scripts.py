"""The three scripts of a submission. Users' text reaches them only quoted, and never an #SBATCH line."""

import math
import os
import re
import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from smore_bids._support.files import write_bytes

_DISPLACED_BY = {
    "partition": set[str](),
    "time": set[str](),
    "mem": {"mem-per-cpu", "mem-per-gpu"},
    "cpus-per-task": {"cpus-per-gpu"},
    "gres": {"gpus", "gpus-per-node", "gpus-per-task"},
}
_FOR_TASKS_ONLY = re.compile(r"--(constraint|prefer|gres|[a-z-]*gpu[a-z-]*)\b")


@dataclass(frozen=True)
class Resources:
    """What to ask of SLURM. `gpus` is N or TYPE:N, and `extra` holds sbatch's own options for both jobs."""

    time: str
    memory: str
    cpus: int
    gpus: str | None
    participants_per_task: int
    max_running: int | None
    partition: str | None
    group_partition: str | None
    extra: Sequence[str]

    def task_options(self) -> list[str]:
        gres = self.gpus and f"gpu:{self.gpus}"
        return _options(self.extra, self.partition, self.time, self.memory, self.cpus, gres)

    def group_options(self) -> list[str]:
        """The group job has no GPU, so it takes no option that asks for one, or for a GPU's node."""
        extra = [option for option in self.extra if not _FOR_TASKS_ONLY.match(option)]
        return _options(extra, self.group_partition or self.partition, "30", "4G", 1, None)


def _options(extra: Sequence[str], *values: object) -> list[str]:
    """Ours, then the user's. One of theirs displaces any of ours that sbatch refuses beside it."""
    given = {option.removeprefix("--").partition("=")[0] for option in extra}
    ours = [
        f"--{name}={value}"
        for name, value in zip(_DISPLACED_BY, values, strict=True)
        if value and not given & _DISPLACED_BY[name]
    ]
    return [*ours, *extra]


def write_scripts(
    output: Path, participants: Sequence[str], resources: Resources, task_command: str, group_command: str
) -> Path:
    """Returns submit.sh. Each call gets a new folder, so that it disturbs no earlier submission."""
    templates = Environment(
        loader=PackageLoader("smore_bids.execution.slurm"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    templates.filters |= {"quote": shlex.quote, "words": shlex.join}
    folder = output / "logs" / "slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    for name in ("participant.sh", "group.sh", "submit.sh"):
        script = templates.get_template(f"{name}.jinja").render(
            participants=participants,
            tasks=math.ceil(len(participants) / resources.participants_per_task),
            resources=resources,
            task_command=task_command,
            group_command=group_command,
        )
        write_bytes(folder / name, os.fsencode(script))
    return folder / "submit.sh"

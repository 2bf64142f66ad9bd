"""The three scripts of a submission. Users' text reaches them only quoted, and never an #SBATCH line."""

import math
import os
import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from smore_bids.files import write_bytes


@dataclass(frozen=True)
class Request:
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
        return self._options(self.partition, self.time, self.memory, self.cpus, gres)

    def group_options(self) -> list[str]:
        return self._options(self.group_partition or self.partition, "30", "4G", 1, None)

    def _options(self, *values: object) -> list[str]:
        named = zip(("partition", "time", "mem", "cpus-per-task", "gres"), values, strict=True)
        return [*(f"--{name}={value}" for name, value in named if value), *self.extra]


def write_scripts(
    output: Path, participants: Sequence[str], request: Request, task_command: str, group_command: str
) -> Path:
    """Returns submit.sh. Each call gets a new folder, so that it disturbs no earlier submission."""
    templates = Environment(
        loader=PackageLoader("smore_bids.slurm"), undefined=StrictUndefined, keep_trailing_newline=True
    )
    templates.filters |= {"quote": shlex.quote, "words": shlex.join}
    folder = output / "logs" / "slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    for name in ("participant.sh", "group.sh", "submit.sh"):
        script = templates.get_template(f"{name}.jinja").render(
            participants=participants,
            tasks=math.ceil(len(participants) / request.participants_per_task),
            request=request,
            task_command=task_command,
            group_command=group_command,
        )
        write_bytes(folder / name, os.fsencode(script))
    return folder / "submit.sh"

"""The `smore-bids` command line of a job, as shell text in which every given word is quoted."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from smore_bids.dataset.planning import Request
from smore_bids.errors import MissingInputError, UsageError
from smore_bids.settings import SETTINGS

# --cleanenv drops the variable by which SLURM tells a job which of the node's GPUs is its own.
_KEEP_GPU = 'env ${CUDA_VISIBLE_DEVICES+"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"}'
_RESULTS = ("desc", "multi_view", "guided", "align")


@dataclass(frozen=True)
class Container:
    """`binds` are the user's own, in the runtime's syntax."""

    image: Path
    runtime: str
    binds: tuple[str, ...] = ()


@dataclass(frozen=True)
class Command:
    """The command for a request whose folders are absolute. Its participants are left to the job array."""

    request: Request
    container: Container | None = None

    def shell(self, level: str, *flags: str, gpu: bool = False) -> str:
        """One flag a line."""
        options = [_flag(name, value) for name, value in self._options()]
        arguments = [str(self.request.root), str(self.request.output), level, *options, *flags]
        return " \\\n    ".join([self._program(gpu), *map(shlex.quote, arguments)])

    def _options(self) -> list[tuple[str, object]]:
        """A --config file is spelled out, so that editing it later changes no queued job."""
        chosen = [(name, getattr(self.request.settings, name)) for name in SETTINGS]
        options = [
            *(("session_label", label) for label in self.request.selection.sessions),
            *(("modalities", suffix) for suffix in self.request.selection.modalities),
            ("bids_filter_file", self.request.selection.filter_file),
            *(
                (name, value)
                for name in _RESULTS
                if (value := getattr(self.request, name)) != getattr(Request, name)
            ),
            *((name, value) for name, value in chosen if value != SETTINGS[name].default),
        ]
        return [(name, value) for name, value in options if value is not None]

    def _program(self, gpu: bool) -> str:
        if self.container is None:
            return shlex.quote(_installed_program())
        files = [value for _, value in self._options() if isinstance(value, Path)]
        binds = [
            *(_bind(path, "ro") for path in [self.request.root, *files]),
            _bind(self.request.output, "rw"),
        ]
        # `exec`, because `run` hands the arguments of an image made from Docker's to a shell once more.
        words = [self.container.runtime, "exec", "--cleanenv", *["--nv"] * gpu]
        words += [f"--bind={bind}" for bind in [*self.container.binds, *binds]]
        return f"{shlex.join([*words, str(self.container.image.absolute())])} {_KEEP_GPU} smore-bids"


def _flag(name: str, value: object) -> str:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    return f"--{flag}={value.absolute() if isinstance(value, Path) else value}"


def _bind(path: Path, mode: str) -> str:
    """At the same path inside, so that the paths in logs hold outside too."""
    if {",", ":"} & set(text := str(path.absolute())):
        raise UsageError(f"{text}: a container cannot bind a path with a comma or a colon; rename it")
    return f"{text}:{text}:{mode}"


def _installed_program() -> str:
    """By its full path, so that a job needs no activated environment."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if not (program := shutil.which("smore-bids", path=folders)):
        raise MissingInputError("smore-bids: is neither beside this Python nor on the PATH")
    return str(Path(program).absolute())

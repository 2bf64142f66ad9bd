"""What both commands share: the settings' flags, logging, and the way errors end a run."""

import argparse
import logging
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

from smore_bids._support import validators
from smore_bids.errors import OutputError, SmoreError, UsageError, one_line
from smore_bids.settings import SETTINGS, Settings
from smore_bids.version import __version__

if TYPE_CHECKING:
    from smore_bids.dataset.freshness import Policy
    from smore_bids.pipeline.task import Task

logger = logging.getLogger("smore_bids")

_SHARED_MEMORY = "/dev/shm"  # all that `docker run --read-only` leaves writable


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(UsageError.exit_status, f"{self.prog}: {message} (see --help)\n")

    def add_version(self) -> None:
        self.add_argument("--version", action="version", version=f"smore-bids {__version__}")

    def add_verbose(self) -> None:
        self.add_argument("-v", "--verbose", action="store_true", help="log details, and tracebacks")

    def add_overwrite(self, help: str = "replace the output if it exists") -> None:
        self.add_argument("--overwrite", action="store_true", help=help)

    def add_policy(self) -> None:
        self.add_argument(
            "--update", action="store_true", help="replace results whose input, settings or version differ"
        )
        self.add_overwrite("redo every result, and replace even files that were edited or are not ours")

    def add_output(self, metavar: str, help: str) -> None:
        self.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=help)

    def add_result(self) -> None:
        self.add_output("OUT.nii.gz", "the result; its sidecar goes beside it")
        self.add_policy()

    def add_settings(self, *names: str) -> None:
        """A flag for each named setting; with no names, for all of them and for --config."""
        group = self.add_argument_group("settings")
        if not names:
            group.add_argument("--config", type=Path, metavar="FILE.yaml", help="settings by name; flags win")
        for name in names or SETTINGS:
            setting, flag = SETTINGS[name], "--" + name.replace("_", "-")
            help = setting.metadata["help"] + (
                f" (default: {setting.default})" if setting.default is not None else ""
            )
            if setting.metadata["parse"] is validators.boolean:
                group.add_argument(flag, action=argparse.BooleanOptionalAction, help=help)
            else:
                group.add_argument(flag, metavar=setting.metadata["metavar"], help=help)


def help_text(action: argparse.Action) -> str:
    """An argument's help as --help shows it."""
    return (action.help or "") % vars(action)


def matching(pattern: str, expected: str) -> validators.Parser:
    """An argparse type for text of one form."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}")
        return text

    return parse


def checked(parse: validators.Parser) -> validators.Parser:
    """A parser as an argparse type, which keeps its message."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def settings_from(arguments: argparse.Namespace, **defaults: Any) -> Settings:
    from smore_bids.cli.config import read_config

    from_file = read_config(arguments.config) if getattr(arguments, "config", None) else {}
    flags = {name: value for name in SETTINGS if (value := getattr(arguments, name, None)) is not None}
    return Settings(**cast(Any, defaults | from_file | flags))


def policy_from(arguments: argparse.Namespace) -> "Policy":
    return "overwrite" if arguments.overwrite else "update" if arguments.update else "keep"


def run_alone(task: "Task", arguments: argparse.Namespace) -> int:
    """Run the one task of a command that works outside a dataset."""
    from smore_bids._support.files import require_writable
    from smore_bids.execution.runner import run_tasks
    from smore_bids.image.nifti import require_nifti_name

    require_nifti_name(arguments.output)
    require_writable(arguments.output.parent)
    return run_tasks([task], policy_from(arguments))[0].exit_status


def run(parser: Parser, argv: Sequence[str] | None) -> int:
    """Parse, call the `command` that the parser sets, and turn an error into one line and a status."""
    arguments = parser.parse_args(argv)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if arguments.verbose else logging.INFO)
    try:
        with ExitStack() as stack:
            _stop_on_sigterm(stack)
            _prepare_environment(stack)
            return arguments.command(arguments) or 0
    except SmoreError as error:
        logger.error("%s", one_line(error), exc_info=arguments.verbose)
        return error.exit_status
    except KeyboardInterrupt as interrupt:
        logger.error("Interrupted; run the same command again to go on")
        return 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
    finally:
        logger.removeHandler(handler)


class _Terminated(KeyboardInterrupt):
    pass


def _stop_on_sigterm(stack: ExitStack) -> None:
    """SLURM's pre-emption and `docker stop` end a run as Ctrl-C does, and give it some seconds to do so."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a repeat must not cut the clean-up short
        raise _Terminated

    if threading.current_thread() is threading.main_thread():
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))


def _prepare_environment(stack: ExitStack) -> None:
    """Before the libraries load. On a cluster HOME may be read-only, and the user may have no name."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large tensors
    os.environ.setdefault("USER", "smore")
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        if not os.access(_SHARED_MEMORY, os.W_OK):
            raise OutputError("no temporary folder can be written; set TMPDIR to one") from None
        os.environ["TMPDIR"] = _SHARED_MEMORY
    if "MPLCONFIGDIR" not in os.environ and not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["MPLCONFIGDIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="smore-"))

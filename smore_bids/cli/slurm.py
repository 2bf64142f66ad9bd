"""Write, and with --submit submit, a SLURM job array over the participants that still need work."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from smore_bids._support import validators
from smore_bids.cli.bids_app import add_dataset_arguments, add_results, request_from
from smore_bids.cli.common import Parser, checked, matching, policy_from
from smore_bids.errors import MissingInputError, UsageError

if TYPE_CHECKING:
    from smore_bids.execution.slurm.command import Container
    from smore_bids.execution.slurm.scripts import Resources

_COUNT = checked(validators.integer(1, 10**6))
# To the tasks, besides the settings and the selection.
_PASSED_ON = ("update", "overwrite", "no_reports", "verbose")


def add_arguments(parser: Parser) -> None:
    add_dataset_arguments(parser)
    parser.add_argument("--submit", action="store_true", help="submit the jobs as well as writing them")
    parser.add_policy()
    parser.add_argument("--no-reports", action="store_true", help="write no page for each participant")
    add_results(parser)
    add = parser.add_argument_group("SLURM").add_argument
    add("--partition", metavar="NAME", help="(default: the cluster's)")
    add("--group-partition", metavar="NAME", help="for the group job, which has no GPU (default: the same)")
    add(
        "--time",
        type=matching(r"(\d+-)?\d+(:\d+){0,2}", "minutes, H:MM:SS or D-H:MM:SS"),
        default="2:00:00",
        metavar="H:MM:SS",
        help="limit of each task (default: %(default)s)",
    )
    add(
        "--gpus",
        type=matching(r"0|([\w.-]+:)?[1-9]\d*", "a number, or TYPE:NUMBER"),
        metavar="[TYPE:]N",
        help="for each task, which uses one (default: 1, or 0 with --device cpu)",
    )
    add("--cpus", type=_COUNT, default=4, metavar="N", help="for each task (default: %(default)s)")
    add(
        "--memory",
        type=matching(r"(?i)\d+[KMGT]?B?", "a size such as 16G"),
        default="16G",
        metavar="SIZE",
        help="for each task (default: %(default)s)",
    )
    add("--participants-per-task", type=_COUNT, default=1, metavar="N", help="(default: %(default)s)")
    add("--max-running", type=_COUNT, metavar="N", help="tasks that run at once (default: no limit)")
    add(
        "--sbatch",
        type=matching(r"[a-z][a-z-]+(=.*)?", "a long option of sbatch without its dashes, as account=lab"),
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="any other option, such as account=lab; repeat it for more. Those about GPUs, and constraint, "
        "go to the tasks alone",
    )
    add = parser.add_argument_group("container").add_argument
    add("--image", type=Path, metavar="FILE.sif", help="run in this image (default: this installation)")
    add("--runtime", metavar="PROGRAM", help="apptainer (default), singularity, or the path of either")
    add("--bind", action="append", default=[], metavar="PATH", help="one more bind, as for a link's target")
    parser.add_settings()


def _resources(arguments: argparse.Namespace, device: str) -> "Resources":
    from smore_bids.execution.slurm.scripts import Resources

    gpus = arguments.gpus or ("0" if device == "cpu" else "1")
    return Resources(
        time=arguments.time,
        memory=arguments.memory,
        cpus=arguments.cpus,
        gpus=None if gpus == "0" else gpus,
        participants_per_task=arguments.participants_per_task,
        max_running=arguments.max_running,
        partition=arguments.partition,
        group_partition=arguments.group_partition,
        extra=[f"--{option}" for option in arguments.sbatch],
    )


def _container(arguments: argparse.Namespace) -> "Container | None":
    from smore_bids.execution.slurm.command import Container

    if arguments.image is None:
        if arguments.runtime or arguments.bind:
            raise UsageError("--runtime and --bind need --image")
        return None
    if not arguments.image.exists():
        raise MissingInputError(f"{arguments.image}: no such image")
    return Container(arguments.image, arguments.runtime or "apptainer", tuple(arguments.bind))


def command(arguments: argparse.Namespace) -> int:
    from smore_bids.dataset.description import describe_dataset
    from smore_bids.dataset.folders import require_dataset, require_output_folder
    from smore_bids.execution.runner import exit_status
    from smore_bids.execution.slurm.command import Command
    from smore_bids.execution.slurm.pending import pending_participants
    from smore_bids.execution.slurm.scripts import write_scripts
    from smore_bids.execution.slurm.submit import submit

    request = request_from(arguments)
    request = replace(request, root=request.root.resolve(), output=request.output.resolve())
    resources, job = _resources(arguments, request.settings.device), Command(request, _container(arguments))
    if "\\" in str(request.output):
        raise UsageError(
            f"{request.output}: SLURM cannot write logs under a path with a backslash; rename it"
        )
    flags = [f"--{name.replace('_', '-')}" for name in _PASSED_ON if getattr(arguments, name)]
    if request.settings.threads is None:
        flags.append(f"--threads={resources.cpus}")  # not every cluster hides the node's other cores
    if resources.gpus and request.settings.device == "auto":
        flags.append("--device=cuda")  # a task that cannot see its GPU should fail, not crawl
    commands = job.shell("participant", *flags, gpu=bool(resources.gpus)), job.shell("group")

    require_dataset(request.root)
    require_output_folder(request.root, request.output)
    describe_dataset(request.root, request.output)
    participants, left_alone = pending_participants(
        request, policy_from(arguments), reports=not arguments.no_reports
    )
    script = write_scripts(request.output, participants, resources, *commands)
    print(f"Participants that need work: {len(participants)}\nScripts and logs: {script.parent}")
    if left_alone:
        print(f"Results that are out of date or edited, and are left alone: {len(left_alone)}")
    print(submit(script) if arguments.submit else f"To submit: bash {shlex.quote(str(script))}")
    return exit_status(left_alone)

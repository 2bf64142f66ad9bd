"""`smore COMMAND`: everything besides the BIDS App. Each command's module adds its own parser."""

from collections.abc import Sequence

from smore_bids.cli import (
    check,
    combine,
    demo,
    enhance,
    evaluate,
    experiments,
    mask,
    pretrain,
    simulate,
    slurm,
)
from smore_bids.cli.common import Parser, run

COMMANDS = {
    "enhance": enhance,
    "combine": combine,
    "mask": mask,
    "check": check,
    "demo": demo,
    "slurm": slurm,
    "simulate": simulate,
    "evaluate": evaluate,
    "experiments": experiments,
    "pretrain": pretrain,
}


def build_parser() -> Parser:
    parser = Parser(
        prog="smore", description="Isotropic volumes from thick-slice MRI. For a dataset, use smore-bids."
    )
    parser.add_version()
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_verbose()
        command.set_defaults(command=module.command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return run(build_parser(), argv)

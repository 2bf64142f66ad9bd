"""`smore-bids BIDS_DIR OUT_DIR LEVEL`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from smore_bids.cli.common import Parser, run, settings_from
from smore_bids.errors import UnknownLevelError

if TYPE_CHECKING:
    from smore_bids.bids.query import Selection

LEVELS = ("participant",)


def add_dataset_arguments(parser: Parser) -> None:
    """The two folders, and the flags that select scans."""
    parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR", help="the dataset to read")
    parser.add_argument("output_dir", type=Path, metavar="OUT_DIR", help="the derivative dataset to write")
    group = parser.add_argument_group("which scans")
    for flags, metavar, help in [
        (["--participant-label", "--participant_label"], "LABEL", "participants, with or without sub-"),
        (["--session-label"], "LABEL", "sessions, with or without ses-"),
        (["--modalities"], "SUFFIX", "suffixes such as T2w FLAIR (default: every magnitude image in anat)"),
    ]:
        group.add_argument(*flags, nargs="+", action="extend", default=[], metavar=metavar, help=help)
    group.add_argument(
        "--bids-filter-file", type=Path, metavar="FILE.json", help="entities that a scan must have"
    )


def selection_from(arguments: argparse.Namespace) -> "Selection":
    from smore_bids.bids.query import Selection

    return Selection(
        arguments.participant_label, arguments.session_label, arguments.modalities, arguments.bids_filter_file
    )


def build_parser() -> Parser:
    parser = Parser(
        prog="smore-bids", description="Make isotropic volumes from a BIDS dataset's thick-slice scans."
    )
    add_dataset_arguments(parser)
    parser.add_argument(
        "analysis_level", metavar="{" + ",".join(LEVELS) + "}", help="participant enhances scans"
    )
    parser.add_argument("--dry-run", action="store_true", help="show what would be done, and write nothing")
    parser.add_overwrite("redo scans whose outputs are up to date")
    parser.add_verbose()
    parser.add_version()
    parser.add_settings()
    parser.set_defaults(command=_command)
    return parser


def _command(arguments: argparse.Namespace) -> int:
    if arguments.analysis_level not in LEVELS:
        raise UnknownLevelError(
            f"unknown analysis level {arguments.analysis_level!r}; use {' or '.join(LEVELS)}"
        )
    settings, root, output = settings_from(arguments), arguments.bids_dir, arguments.output_dir
    from smore_bids.bids.folders import require_dataset, require_output_folder

    require_dataset(root)
    if not arguments.dry_run:
        require_output_folder(root, output)
    from smore_bids.jobs import participant

    selection = selection_from(arguments)
    if arguments.dry_run:
        return participant.dry_run(root, output, selection, settings)
    return participant.run(root, output, selection, settings, overwrite=arguments.overwrite)


def main(argv: Sequence[str] | None = None) -> int:
    return run(build_parser(), argv)

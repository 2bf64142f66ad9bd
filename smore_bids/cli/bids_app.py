"""`smore-bids BIDS_DIR OUT_DIR LEVEL`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from smore_bids.cli.common import Parser, matching, policy_from, run, settings_from
from smore_bids.errors import UnknownLevelError, UsageError

if TYPE_CHECKING:
    from smore_bids.dataset.planning import Request

LEVELS = ("participant", "group")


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


def add_results(parser: Parser) -> None:
    """The flags that say which results to make of each session, and what to call them."""
    add = parser.add_argument_group("which results").add_argument
    add(
        "--guided",
        action="store_true",
        help="also sharpen each scan with the other scans of its session, as desc-smoreGuided",
    )
    add(
        "--multi-view",
        action="store_true",
        help="also combine each session's differently oriented stacks of one contrast",
    )
    add(
        "--align",
        choices=("session", "participant"),
        help="also write every scan of a session, or of all its participant's visits, registered on one grid",
    )
    add(
        "--desc",
        type=matching("[A-Za-z0-9]+", "letters and digits"),
        default="smore",
        metavar="LABEL",
        help="name results desc-LABEL, so that variants can share a folder (default: %(default)s)",
    )


def request_from(arguments: argparse.Namespace) -> "Request":
    settings = settings_from(arguments)
    from smore_bids.dataset.planning import Request
    from smore_bids.dataset.query import Selection

    selection = Selection(
        arguments.participant_label, arguments.session_label, arguments.modalities, arguments.bids_filter_file
    )
    return Request(
        arguments.bids_dir,
        arguments.output_dir,
        selection,
        settings,
        arguments.desc,
        arguments.multi_view,
        arguments.guided,
        arguments.align,
    )


def build_parser() -> Parser:
    parser = Parser(
        prog="smore-bids", description="Make isotropic volumes from a BIDS dataset's thick-slice scans."
    )
    add_dataset_arguments(parser)
    parser.add_argument(
        "analysis_level",
        metavar="{" + ",".join(LEVELS) + "}",
        help="participant enhances scans; group sums up what the participant level left in OUT_DIR",
    )
    mode = parser.add_mutually_exclusive_group()
    for flag, help in [
        ("--dry-run", "show what would be made, kept and replaced, and write nothing"),
        (
            "--reports-only",
            "rebuild the participants' HTML pages, and enhance nothing; --overwrite redraws the pictures",
        ),
        ("--no-reports", "write no HTML pages and no pictures"),
    ]:
        mode.add_argument(flag, action="store_true", help=help)
    add_results(parser)
    parser.add_policy()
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
    if arguments.analysis_level == "group" and (arguments.dry_run or arguments.no_reports):
        raise UsageError("--dry-run and --no-reports apply to the participant level only")
    request, policy = request_from(arguments), policy_from(arguments)
    from smore_bids.dataset.folders import require_dataset, require_output_folder

    require_dataset(request.root)
    if not arguments.dry_run:
        require_output_folder(request.root, request.output)
    if arguments.analysis_level == "group":
        from smore_bids.reports.group import write_group

        write_group(request, overwrite=arguments.overwrite)
        return 0
    from smore_bids.execution import participant

    if arguments.reports_only:
        return participant.rebuild_reports(request, overwrite=arguments.overwrite)
    if arguments.dry_run:
        return participant.dry_run(request, policy)
    return participant.run(request, policy, reports=not arguments.no_reports)


def main(argv: Sequence[str] | None = None) -> int:
    return run(build_parser(), argv)

"""Enhance differently oriented stacks of one contrast, register them, and reconstruct one volume."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, settings_from
from smore_bids.errors import UsageError


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="STACK",
        help="two or more; the first sets the grid and the intensities",
    )
    parser.add_output("OUT.nii.gz", "the result; its sidecar goes beside it")
    parser.add_settings()


def command(arguments: argparse.Namespace) -> None:
    settings, sources, output = settings_from(arguments), arguments.inputs, arguments.output
    if settings.save_checkpoints:
        raise UsageError(
            "each stack has its own checkpoints; to keep them, use `smore enhance` or smore-bids --multi-view"
        )
    from smore_bids.dataset.job import Job
    from smore_bids.dataset.store import require_free
    from smore_bids.execution.combine import combine_files

    require_free(output, [*sources, *filter(None, [settings.reference])], arguments.overwrite)
    jobs = [Job(source, output, uri=source.name) for source in sources]
    combine_files(jobs, output, settings, overwrite=arguments.overwrite)

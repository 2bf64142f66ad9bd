"""Enhance differently oriented stacks of one contrast, register them, and reconstruct one volume."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, run_alone, settings_from
from smore_bids.errors import UsageError


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="STACK",
        help="two or more; the first sets the grid and the intensities",
    )
    parser.add_result()
    parser.add_settings()


def command(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    if settings.save_checkpoints:
        raise UsageError(
            "each stack has its own checkpoints; to keep them, use `smore enhance` or smore-bids --multi-view"
        )
    if settings.save_uncertainty:
        raise UsageError("the error is estimated for one stack at a time; use `smore enhance`")
    from smore_bids.pipeline.task import Combine, Enhance
    from smore_bids.scan.source import Source

    stacks = tuple(Enhance(source=Source(path), settings=settings) for path in arguments.inputs)
    return run_alone(Combine(stacks=stacks, settings=settings, output=arguments.output), arguments)

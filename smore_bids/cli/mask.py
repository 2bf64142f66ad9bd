"""Move a mask or a label map to another image's grid, thick or fine, with smooth borders."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, run_alone
from smore_bids.settings import Settings


def add_arguments(parser: Parser) -> None:
    parser.add_argument("mask", type=Path, metavar="MASK", help="whole numbers, with 0 as the background")
    parser.add_argument(
        "--like",
        type=Path,
        required=True,
        metavar="IMAGE",
        help="the image whose grid it gets, by world coordinates",
    )
    parser.add_result()


def command(arguments: argparse.Namespace) -> int:
    from smore_bids.pipeline.copy_tasks import MoveMask
    from smore_bids.pipeline.task import Load
    from smore_bids.scan.source import Source

    settings = Settings(preset="bspline", device="cpu")
    like = Load(source=Source(arguments.like), settings=settings)
    return run_alone(
        MoveMask(source=Source(arguments.mask), like=like, settings=settings, output=arguments.output),
        arguments,
    )

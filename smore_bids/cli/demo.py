"""Build a small simulated BIDS dataset, enhance it, and print the gain over B-spline."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, settings_from


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="gets bids/, derivatives/ and comparison.png"
    )
    parser.add_settings("device", "threads", "seed")


def command(arguments: argparse.Namespace) -> int:
    # The phantom has no bias field, and the score needs the truth's own intensities.
    settings = settings_from(arguments, preset="fast", n4=False)
    from smore_bids.evaluation.demo import run_demo

    return run_demo(arguments.folder, settings)

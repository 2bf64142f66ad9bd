"""Enhance one scan outside BIDS, reading the JSON file beside it if there is one."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, run_alone, settings_from


def add_arguments(parser: Parser) -> None:
    parser.add_argument("input", type=Path, metavar="IN.nii.gz", help="a thick-slice scan")
    parser.add_result()
    parser.add_argument(
        "--guide",
        type=Path,
        action="append",
        default=[],
        metavar="OTHER",
        help="another scan of the same anatomy, sharp or in another orientation; repeat it for more",
    )
    parser.add_argument(
        "--lesion-mask", type=Path, action="append", default=[], metavar="MASK", help="what N4 must leave out"
    )
    parser.add_settings()


def command(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    from smore_bids.pipeline.task import Enhance, Guided
    from smore_bids.scan.source import Source

    source = Source(arguments.input, lesion_masks=tuple(arguments.lesion_mask))
    task = Enhance(source=source, settings=settings, output=arguments.output)
    guides = [Source(path) for path in arguments.guide]
    return run_alone(Guided.by(task, guides, task.output) if guides else task, arguments)

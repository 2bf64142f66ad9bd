"""Repeat the paper's experiments on a folder of isotropic scans. Run it again to resume."""

import argparse
from pathlib import Path

from smore_bids._support import validators
from smore_bids.cli.common import Parser, checked, settings_from


def add_arguments(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="searched for NIfTI files, at any depth")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT_DIR", help="gets tables and figures"
    )
    parser.add_argument(
        "--k",
        nargs="+",
        type=checked(validators.number(1.2, 24)),
        default=[2.0, 3.0, 4.0, 5.0, 6.0],
        help="the slice spacings to simulate, in voxels (default: 2 to 6)",
    )
    parser.add_argument(
        "--animal",
        metavar="PATTERN",
        help="names of the scans to take as 0.15 x 0.15 x 1 mm, such as 'inia19*'",
    )
    parser.add_argument(
        "--crop",
        type=checked(validators.integer(24, 4096)),
        metavar="N",
        help="use only the central cube of N voxels",
    )
    parser.add_settings("steps", "seed", "device", "threads")


def command(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)
    from smore_bids.evaluation.experiments.run import run_experiments

    run_experiments(
        arguments.folder,
        arguments.output,
        settings,
        ks=arguments.k,
        animal=arguments.animal,
        crop=arguments.crop,
    )

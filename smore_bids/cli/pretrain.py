"""Train the networks on a folder of isotropic scans. Run it again to resume."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, settings_from

NETWORKS = ("cascade", "width", "paper_saa", "paper_ssr", "edsr")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="searched for NIfTI files, at any depth")
    parser.add_output("WEIGHTS", "the safetensors file to write, for --weights")
    parser.add_overwrite()
    parser.add_argument(
        "--networks",
        nargs="+",
        choices=NETWORKS,
        default=NETWORKS,
        help="cascade is the default method's SAA and SSR, and width its profile estimator (default: all)",
    )
    parser.add_argument("--warm-start", action="store_true", help="go on from the shipped weights")
    parser.add_settings("steps", "batch_size", "learning_rate", "seed", "device", "threads")


def command(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)
    from smore_bids.execution.pretrain import pretrain_folder

    pretrain_folder(
        arguments.folder,
        arguments.output,
        settings,
        networks=arguments.networks,
        warm_start=arguments.warm_start,
        overwrite=arguments.overwrite,
    )

"""Train the networks on a folder of isotropic scans. Run it again to resume."""

import argparse
from pathlib import Path

from smore_bids._support import validators
from smore_bids.cli.common import Parser, checked, settings_from
from smore_bids.errors import UsageError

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
    parser.add_argument(
        "--width",
        type=checked(validators.integer(8, 256, 8)),
        default=32,
        metavar="N",
        help="channels at the finest level of the cascade's U-Nets (default: %(default)s)",
    )
    parser.add_argument(
        "--score",
        type=Path,
        metavar="DIR",
        help="then score the weights against the shipped ones on these other scans, and say which to use",
    )
    parser.add_settings("steps", "batch_size", "learning_rate", "seed", "device", "threads")


def command(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)
    if arguments.score and not {"cascade", "width"} & set(arguments.networks):
        raise UsageError("--score compares the default method, so it needs --networks cascade or width")
    from smore_bids.evaluation.weights_trial import compare_weights, unseen_scans
    from smore_bids.execution.pretrain import pretrain_folder

    scans = unseen_scans(arguments.score, arguments.folder) if arguments.score else []
    pretrain_folder(
        arguments.folder,
        arguments.output,
        settings,
        networks=arguments.networks,
        warm_start=arguments.warm_start,
        width=arguments.width,
        overwrite=arguments.overwrite,
    )
    if scans:
        print(compare_weights(arguments.output, scans, settings))

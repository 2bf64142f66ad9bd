"""Check that this machine works: run the demo scan on the device, and compare it with the CPU's result."""

import argparse

from smore_bids.cli.common import Parser, settings_from


def add_arguments(parser: Parser) -> None:
    parser.add_settings("device", "threads")


def command(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)
    from smore_bids.evaluation.check import check_machine

    check_machine(settings)

"""Enhance one scan outside BIDS, reading the JSON file beside it if there is one."""

import argparse
from pathlib import Path

from smore_bids.cli.common import Parser, settings_from


def add_arguments(parser: Parser) -> None:
    parser.add_argument("input", type=Path, metavar="IN.nii.gz", help="a thick-slice scan")
    parser.add_output("OUT.nii.gz", "the result; its sidecar goes beside it")
    parser.add_settings()


def command(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    from smore_bids.dataset.job import Job
    from smore_bids.dataset.store import require_free
    from smore_bids.execution.runner import run_jobs

    source, output = arguments.input, arguments.output
    require_free(output, [source, *filter(None, [settings.reference])], arguments.overwrite)
    job = Job(source, output, uri=source.name)
    [outcome] = run_jobs([job], settings, overwrite=arguments.overwrite)
    return outcome.exit_status

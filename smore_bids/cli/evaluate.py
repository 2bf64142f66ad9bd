"""Score images: masked PSNR and SSIM against a reference, and S3 sharpness with or without one."""

import argparse
import math
from pathlib import Path

from smore_bids.cli.common import Parser
from smore_bids.errors import UsageError


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGE", help="scored in one intensity window"
    )
    parser.add_argument(
        "--reference", type=Path, metavar="IMAGE", help="the truth; images are brought to its grid"
    )
    parser.add_argument(
        "--mask", type=Path, metavar="IMAGE", help="where to compare (default: the reference's foreground)"
    )
    parser.add_argument(
        "--trim",
        nargs=2,
        type=int,
        default=(0, 0),
        metavar=("AXIS", "N"),
        help="leave out N voxels at each end of AXIS",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="a .tsv or .json file (default: print TSV)"
    )
    parser.add_overwrite()


def command(arguments: argparse.Namespace) -> None:
    output, (axis, trim) = arguments.output, arguments.trim
    if output and output.suffix not in (".tsv", ".json"):
        raise UsageError(f"{output}: the name must end in .tsv or .json")
    if axis not in range(3) or trim < 0:
        raise UsageError("--trim takes an axis of 0, 1 or 2 and a count of 0 or more")
    if (arguments.mask or trim) and not arguments.reference:
        raise UsageError("--mask and --trim need --reference")
    from smore_bids._support.files import require_free, write_bytes, write_json
    from smore_bids._support.tables import tsv
    from smore_bids.evaluation.scoring import evaluate
    from smore_bids.image.nifti import sidecar_of

    inputs = [*arguments.images, *filter(None, [arguments.reference, arguments.mask])]
    if output:
        require_free([output], map(sidecar_of, inputs), arguments.overwrite)
    rows = evaluate(arguments.images, arguments.reference, arguments.mask, (axis, trim))
    if not output:
        print(tsv(rows), end="")
    elif output.suffix == ".tsv":
        write_bytes(output, tsv(rows).encode())
    else:
        write_json(
            output,
            [{key: "inf" if value == math.inf else value for key, value in row.items()} for row in rows],
        )

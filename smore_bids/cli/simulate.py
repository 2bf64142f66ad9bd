"""Make a thick-slice scan, with a sidecar, from a sharp volume."""

import argparse
from pathlib import Path

from smore_bids._support import validators
from smore_bids.cli.common import Parser, checked
from smore_bids.errors import about
from smore_bids.settings import parse_setting


def add_arguments(parser: Parser) -> None:
    parser.add_argument("input", type=Path, metavar="HR.nii.gz", help="the sharp volume")
    parser.add_output("LR.nii.gz", "the scan; its sidecar goes beside it")
    parser.add_overwrite()
    parser.add_argument(
        "-k",
        "--k",
        type=checked(validators.number(1, 64)),
        default=4.0,
        help="slice spacing in voxels (default: 4)",
    )
    parser.add_argument("--axis", type=int, choices=range(3), default=2, help="the thick axis (default: 2)")
    parser.add_argument(
        "--slice-thickness",
        type=checked(validators.number(1e-4, 1e4)),
        metavar="MM",
        help="the profile's FWHM (default: the spacing)",
    )
    parser.add_argument(
        "--slice-profile",
        choices=("gaussian", "flat-top", "bloch", "truncation"),
        default="gaussian",
        help="bloch is a simulated sinc pulse, and truncation a 3-D acquisition (default: gaussian)",
    )
    parser.add_argument(
        "--noise",
        type=checked(validators.number(0, 1)),
        default=0.0,
        metavar="SHARE",
        help="standard deviation of Gaussian noise, as a share of the brightest tissue, such as 0.02",
    )
    parser.add_settings("seed")


def command(arguments: argparse.Namespace) -> None:
    from smore_bids._support.files import Staging, json_bytes, require_free
    from smore_bids.evaluation.simulation import simulate
    from smore_bids.image import nifti
    from smore_bids.image.geometry import Grid
    from smore_bids.image.space import Space

    source, output, k, axis = arguments.input, arguments.output, arguments.k, arguments.axis
    nifti.require_nifti_name(output)
    require_free([output, nifti.sidecar_of(output)], [source, nifti.sidecar_of(source)], arguments.overwrite)
    with about(source):
        image = nifti.open_image(source)
        spacing = k * Grid.of(image).spacing[axis] * Space.of(image).unit_mm
        width = float((arguments.slice_thickness or spacing) / spacing)
        seed = parse_setting("seed", arguments.seed)
        case = simulate(
            image,
            k=k,
            axis=axis,
            width=width,
            profile=arguments.slice_profile,
            noise=arguments.noise,
            seed=seed,
        )
    with Staging() as staging:
        staging.add(output, nifti.image_writer(case.scan, output))
        staging.add(nifti.sidecar_of(output), json_bytes(case.sidecar))

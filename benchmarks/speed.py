"""Time and memory of each command, on a usual scan and on one with ten times the voxels.

The scans are a real head, stretched to fill the field of view. The ratio is to B-spline interpolation
of the same scan by scipy, in a program that only loads, zooms and saves.

With --against, each command is timed in another installation too, straight afterwards and on the same
inputs. `time_ratio` and `memory_ratio` are then this installation's cost over the other's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from common import Parser
from scipy import ndimage
from timing import SMORE, TINY_FLAGS, measure

from smore_bids._support.files import write_json
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.nifti import write_image

K = 4
SIZES = {"usual": (256, 256, 36), "large": (512, 512, 90)}
COHORT = 2000
TINY_SHAPE, TINY_COHORT = (48, 48, 12), 8
TINY_COMMANDS = ["scipy", "help", "dry-run-in-cohort", "fast", "group"]
DATASETS = ("one", "four", "cohort")
SCIPY = (
    "import sys, nibabel as n; from scipy.ndimage import zoom; i = n.load(sys.argv[1]); "
    f"n.save(n.Nifti1Image(zoom(i.get_fdata(dtype='f'), (1, 1, {K})), i.affine), sys.argv[2])"
)
API = "import sys, nibabel as n, smore_bids as s; s.enhance(n.load(sys.argv[1]), s.Settings(preset='fast'))"


def scan_path(root: Path, subject: int = 0) -> Path:
    return root / f"sub-{subject}/anat/sub-{subject}_T2w.nii.gz"


def write_inputs(folder: Path, head: np.ndarray, shape: tuple[int, int, int], cohort: int) -> None:
    """The truth, an axial and a coronal scan of it, and datasets of 1, 4 and `cohort` such scans."""
    zoom = np.divide((*shape[:2], K * shape[2]), head.shape)
    truth = nib.Nifti1Image(ndimage.zoom(head, zoom, order=1), np.eye(4))
    write_image(truth, folder / "truth.nii.gz")
    for name, axis in [("axial", 2), ("coronal", 1)]:
        write_image(simulate(truth, k=K, axis=axis, profile="bloch").scan, folder / f"{name}.nii.gz")
    thick = nib.load(folder / "axial.nii.gz")
    write_image(
        nib.Nifti1Image(np.uint8(thick.get_fdata() > 0.5 * head.max()), thick.affine), folder / "mask.nii.gz"
    )
    for name, count in zip(DATASETS, (1, 4, cohort), strict=True):
        root = folder / name
        write_json(root / "dataset_description.json", {"Name": "speed", "BIDSVersion": "1.10.1"})
        for path in (scan_path(root, subject) for subject in range(count)):
            path.parent.mkdir(parents=True)
            path.hardlink_to(folder / "axial.nii.gz")


def commands(folder: Path, out: Path, smore: Path, tiny: bool = False) -> dict[str, list[object]]:
    """Those of the installation that `smore` belongs to. They read from `folder` and write to `out`."""
    axial, coronal, truth = (folder / f"{name}.nii.gz" for name in ("axial", "coronal", "truth"))
    app, short = smore.with_name("smore-bids"), TINY_FLAGS if tiny else []
    python = [smore.with_name("python"), "-P"]  # or it would import a checkout in the working directory
    one, four, cohort = ([app, folder / name, out / name] for name in DATASETS)
    dry_run = ["participant", "--participant-label", 0, "--dry-run"]
    return {
        "scipy": [sys.executable, "-c", SCIPY, axial, out / "scipy.nii.gz"],
        "help": [app, "--help"],
        "dry-run": [*one, *dry_run],
        "dry-run-in-cohort": [*cohort, *dry_run],
        "fast": [*one, "participant", "--preset", "fast", *short],
        "reports": [*one, "participant", "--reports-only", "--overwrite"],
        "group": [*one, "group"],
        "four-without-networks": [*four, "participant", "--preset", "bspline"],
        "standard": [smore, "enhance", axial, "-o", out / "standard.nii.gz", *short],
        "api": [*python, "-c", API, axial],
        "combine": [smore, "combine", axial, coronal, "-o", out / "both.nii.gz", "--preset", "bspline"],
        "guided": [
            smore,
            "enhance",
            axial,
            "--guide",
            truth,
            "-o",
            out / "guided.nii.gz",
            "--preset",
            "fast",
            *short,
        ],
        "mask": [smore, "mask", folder / "mask.nii.gz", "--like", truth, "-o", out / "mask.nii.gz"],
        "simulate": [smore, "simulate", truth, "-o", out / "thick.nii.gz"],
        "evaluate": [smore, "evaluate", out / "scipy.nii.gz", "--reference", truth],
    }


def installation(text: str) -> Path:
    smore = Path(text).absolute()
    for program in (smore, smore.with_name("smore-bids"), smore.with_name("python")):
        if not program.is_file():
            raise argparse.ArgumentTypeError(f"{program} is missing; give the bin/smore of an environment")
    return smore


if __name__ == "__main__":
    labels = list(commands(Path(), Path(), SMORE))
    options = Parser(__doc__)
    options.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options.add_argument("--only", nargs="+", choices=labels[1:], help="default: all, or a few with --tiny")
    options.add_argument(
        "--skip", nargs="+", choices=labels[1:], default=[], help="reports and group need fast"
    )
    options.add_argument(
        "--against", type=installation, metavar="SMORE", help="another environment's bin/smore"
    )
    given, data, table = options.parse()
    chosen = {"scipy", *(given.only or (TINY_COMMANDS if data.tiny else labels))} - {*given.skip}
    if chosen & {"reports", "group"} and "fast" not in chosen:
        options.error("reports and group need fast")
    head = np.asarray(data.volume("clinical_T2w").dataobj)
    for size in data.some(given.sizes):
        with tempfile.TemporaryDirectory() as name:
            folder, scipy_seconds = Path(name), None
            write_inputs(folder, head, *((TINY_SHAPE, TINY_COHORT) if data.tiny else (SIZES[size], COHORT)))
            installations = [
                commands(folder, Path(tempfile.mkdtemp(dir=folder)), smore, data.tiny)
                for smore in filter(None, [SMORE, given.against])
            ]
            for label in filter(chosen.__contains__, labels):
                cost, *others = (measure(*each[label]) for each in installations)
                scipy_seconds = scipy_seconds or cost.seconds
                row = {
                    "seconds": cost.seconds,
                    "gigabytes": cost.gigabytes,
                    "ratio": cost.seconds / scipy_seconds,
                }
                for other in others:
                    row |= {
                        "other_seconds": other.seconds,
                        "other_gigabytes": other.gigabytes,
                        "time_ratio": cost.seconds / other.seconds,
                        "memory_ratio": cost.gigabytes / other.gigabytes if other.gigabytes else None,
                    }
                table.add(size="tiny" if data.tiny else size, command=label, **row)

"""Time and memory of each command, on a usual scan and on one with ten times the voxels.

The scans are a real head, stretched to fill the field of view. The ratio is to B-spline interpolation
of the same scan by scipy, in a program that only loads, zooms and saves.
"""

import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from common import Table, parser, volume
from scipy import ndimage
from timing import SMORE, SMORE_BIDS, measure

from smore_bids._support.files import write_json
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.nifti import write_image

K = 4
SIZES = {"usual": (256, 256, 36), "large": (512, 512, 90)}
COHORT = 2000
SCIPY = (
    "import sys, nibabel as n; from scipy.ndimage import zoom; i = n.load(sys.argv[1]); "
    f"n.save(n.Nifti1Image(zoom(i.get_fdata(dtype='f'), (1, 1, {K})), i.affine), sys.argv[2])"
)
API = "import sys, nibabel as n, smore_bids as s; s.enhance(n.load(sys.argv[1]), s.Settings(preset='fast'))"


def scan_path(root: Path, subject: int = 0) -> Path:
    return root / f"sub-{subject}/anat/sub-{subject}_T2w.nii.gz"


def write_inputs(folder: Path, head: np.ndarray, shape: tuple[int, int, int]) -> None:
    """The truth, an axial and a coronal scan of it, and datasets of 1, 4 and COHORT such scans."""
    zoom = np.divide((*shape[:2], K * shape[2]), head.shape)
    truth = nib.Nifti1Image(ndimage.zoom(head, zoom, order=1), np.eye(4))
    write_image(truth, folder / "truth.nii.gz")
    for name, axis in [("axial", 2), ("coronal", 1)]:
        write_image(simulate(truth, k=K, axis=axis, profile="bloch").scan, folder / f"{name}.nii.gz")
    for count in (1, 4, COHORT):
        root = folder / f"bids{count}"
        write_json(root / "dataset_description.json", {"Name": "speed", "BIDSVersion": "1.10.1"})
        for path in (scan_path(root, subject) for subject in range(count)):
            path.parent.mkdir(parents=True)
            path.hardlink_to(folder / "axial.nii.gz")


def commands(folder: Path) -> dict[str, list[object]]:
    axial, coronal, truth = (folder / f"{name}.nii.gz" for name in ("axial", "coronal", "truth"))
    one, four, cohort = (
        [SMORE_BIDS, folder / f"bids{count}", folder / f"out{count}"] for count in (1, 4, COHORT)
    )
    dry_run = ["participant", "--participant-label", 0, "--dry-run"]
    return {
        "scipy": [sys.executable, "-c", SCIPY, axial, folder / "scipy.nii.gz"],
        "help": [SMORE_BIDS, "--help"],
        "dry-run": [*one, *dry_run],
        "dry-run-in-cohort": [*cohort, *dry_run],
        "fast": [*one, "participant", "--preset", "fast"],
        "reports": [*one, "participant", "--reports-only", "--overwrite"],
        "group": [*one, "group"],
        "four-without-networks": [*four, "participant", "--preset", "bspline"],
        "standard": [SMORE, "enhance", axial, "-o", folder / "standard.nii.gz"],
        "api": [sys.executable, "-c", API, axial],
        "combine": [SMORE, "combine", axial, coronal, "-o", folder / "both.nii.gz", "--preset", "bspline"],
        "simulate": [SMORE, "simulate", truth, "-o", folder / "thick.nii.gz"],
        "evaluate": [SMORE, "evaluate", folder / "scipy.nii.gz", "--reference", truth],
    }


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options.add_argument(
        "--skip",
        nargs="+",
        choices=list(commands(Path()))[1:],
        default=[],
        help="reports and group need fast",
    )
    given, table = options.parse_args(), Table()
    head = np.asarray(volume(given.data, "clinical_T2w").dataobj)
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as name:
            write_inputs(Path(name), head, SIZES[size])
            seconds = []
            for label, command in commands(Path(name)).items():
                if label not in given.skip:
                    cost = measure(*command)
                    seconds.append(cost.seconds)
                    table.add(
                        size=size,
                        command=label,
                        seconds=cost.seconds,
                        gigabytes=cost.gigabytes,
                        ratio=cost.seconds / seconds[0],
                    )

"""Time and memory of each command, on a usual scan and on a large one.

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

from smore_bids.files import write_json
from smore_bids.image.nifti import write_image

SIZES = {"usual": ((256, 256, 36), 4), "large": ((512, 512, 70), 6)}
SCIPY = (
    "import sys, nibabel as n; from scipy.ndimage import zoom; i = n.load(sys.argv[1]); "
    "n.save(n.Nifti1Image(zoom(i.get_fdata(dtype='f'), (1, 1, int(sys.argv[3]))), i.affine), sys.argv[2])"
)


def commands(folder: Path, scan: Path) -> dict[str, list[object]]:
    bids, output, image = (
        folder / "bids",
        folder / "out",
        folder / "out/sub-1/anat/sub-1_desc-smore_T2w.nii.gz",
    )
    return {
        "help": [SMORE_BIDS, "--help"],
        "dry-run": [SMORE_BIDS, bids, output, "participant", "--dry-run"],
        "fast": [SMORE_BIDS, bids, output, "participant", "--preset", "fast"],
        "standard": [SMORE, "enhance", scan, "-o", folder / "standard.nii.gz"],
        "reports-only": [SMORE_BIDS, bids, output, "participant", "--reports-only"],
        "group": [SMORE_BIDS, bids, output, "group"],
        "simulate": [SMORE, "simulate", image, "-o", folder / "thick.nii.gz"],
        "evaluate": [SMORE, "evaluate", image, "--reference", image],
    }


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options.add_argument(
        "--skip", nargs="+", default=[], help="commands to leave out; the last four need fast"
    )
    given, table = options.parse_args(), Table()
    head = np.asarray(volume(given.data, "clinical_T2w").dataobj)
    for size in given.sizes:
        shape, k = SIZES[size]
        with tempfile.TemporaryDirectory() as name:
            folder, scan = Path(name), Path(name, "bids/sub-1/anat/sub-1_T2w.nii.gz")
            write_image(
                nib.Nifti1Image(
                    ndimage.zoom(head, np.divide(shape, head.shape), order=1), np.diag([1, 1, k, 1])
                ),
                scan,
            )
            write_json(folder / "bids/dataset_description.json", {"Name": "speed", "BIDSVersion": "1.10.1"})
            peer = measure(sys.executable, "-c", SCIPY, scan, folder / "scipy.nii.gz", k)
            table.add(size=size, command="scipy", **vars(peer), ratio=1.0)
            for label, command in commands(folder, scan).items():
                if label not in given.skip:
                    cost = measure(*command)
                    table.add(size=size, command=label, **vars(cost), ratio=cost.seconds / peer.seconds)

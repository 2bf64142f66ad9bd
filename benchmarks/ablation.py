"""What each part of the default method is worth, from one untuned view up to --preset best.

The profile is given, unless a row says otherwise. For the case with real lesions, the last column is
the median share of their contrast that is kept.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import safetensors.numpy
from common import CASES, PUBLISHED, UNTUNED, Table, parser, told_the_profile, volume, with_true_profile
from lesions import per_lesion

from smore_bids import Settings, enhance
from smore_bids.evaluation.cases import Case

Rows = Iterator[tuple[str, np.ndarray]]
QUARTERS = (0, 90, 180, 270)


def safeguards(case: Case) -> Rows:
    yield "B-spline", case.baseline
    yield "untuned, 1 view", with_true_profile(case, UNTUNED)
    with patch("smore_bids.methods.cascade.limit_correction", lambda volume, *_: volume):
        yield "without restraint", with_true_profile(case, UNTUNED)
    yield "profile estimated", case.enhanced(UNTUNED)
    yield "profile assumed flat-top", case.enhanced(replace(UNTUNED, slice_profile="flat-top"))
    scan = case.simulation.scan
    gain = 1 + 0.04 * (-1) ** np.indices(scan.shape, sparse=True)[case.simulation.axis]
    striped = nib.Nifti1Image(np.float32(scan.dataobj * gain), scan.affine)
    case = replace(case, simulation=replace(case.simulation, scan=striped))
    yield "4% stripes, removed", with_true_profile(case, UNTUNED)
    yield "4% stripes, left", with_true_profile(case, replace(UNTUNED, destripe=False))


def presets(case: Case) -> Rows:
    yield "fast", with_true_profile(case, Settings(preset="fast"))
    yield "untuned, 4 views", with_true_profile(case, replace(UNTUNED, inference_rotations=QUARTERS))
    yield "standard", with_true_profile(case, Settings())


def tuning(case: Case) -> Rows:
    one_view = Settings(inference_rotations=(0,))
    yield "standard, 1 view", with_true_profile(case, one_view)
    with patch("smore_bids.methods.cascade.TUNED_SHARE", 1):
        yield "without the pull back", with_true_profile(case, one_view)
    yield "2 training directions", with_true_profile(case, replace(one_view, training_rotations=(0, 90)))


def best(case: Case) -> Rows:
    """Its fine-tuned weights serve the row with fewer views too."""
    with told_the_profile(case, Settings(preset="best", n4=False)) as told:
        result = enhance(case.simulation.scan, told, metadata=case.simulation.sidecar)
    yield "best", np.asarray(result.image.dataobj)
    with tempfile.TemporaryDirectory() as folder:
        saa, ssr = map(safetensors.numpy.load, result.checkpoints.values())
        safetensors.numpy.save_file(saa | ssr, tuned := Path(folder, "tuned.safetensors"))
        fewer = replace(UNTUNED, weights=tuned, inference_rotations=QUARTERS * 2)
        yield "best, without the 8 magnified views", with_true_profile(case, fewer)


PARTS = {part.__name__: part for part in (safeguards, presets, tuning, best)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=PUBLISHED)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given, table = options.parse_args(), Table()
    for label in given.cases:
        name, simulation = CASES[label]
        case, contrast = Case.of(volume(given.data, name), **simulation), None
        for row, voxels in (row for part in given.parts for row in PARTS[part](case)):
            if name == "ms19_FLAIR":
                lesions = np.asarray(volume(given.data, "ms19_lesions").dataobj)[..., : voxels.shape[2]] > 0
                contrast = float(np.median([kept for _, kept, _ in per_lesion(voxels, case.truth, lesions)]))
            table.add(
                case=label,
                row=row,
                gain_db=case.gain(voxels),
                ssim_gain=case.ssim_gain(voxels),
                lesions=contrast,
            )

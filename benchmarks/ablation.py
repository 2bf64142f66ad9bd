"""What each part of the default method is worth, from one untuned view up to --preset best.

The profile is given, unless a row says otherwise. For the case with real lesions, the last column is
the median share of their contrast that is kept.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import safetensors.numpy
from acquired import method_input
from common import CASES, PUBLISHED, UNTUNED, Data, Parser, column, told_the_profile, with_true_profile
from lesions import per_lesion

from smore_bids import Settings, enhance
from smore_bids.evaluation.cases import Case
from smore_bids.methods.cascade import CascadeMethod
from smore_bids.methods.registry import build_method
from smore_bids.networks.device import reproducible
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.provenance import Provenance
from smore_bids.scan.source import Source

Rows = Iterator[tuple[str, np.ndarray]]
QUARTERS = (0, 90, 180, 270)


def varied(case: Case, settings: Settings, **variation: Any) -> np.ndarray:
    """What `with_true_profile` gives, but from a `CascadeMethod` with these arguments."""
    source = Source.of_image(case.simulation.scan, case.simulation.sidecar)
    with told_the_profile(case, replace(settings, n4=False)) as told:
        prepared, choice, stack = method_input(source, told)
    device = stack.slices.device
    method = CascadeMethod(settings.recipe, build_method(settings, device).networks, **variation)
    with reproducible(device, settings.seed):
        if settings.recipe.steps:
            method.fine_tune(stack, lambda _: None)
        volume = method.predict(stack, lambda _: None).cpu().numpy()
    estimate = Estimate(
        prepared, volume, choice.profile, prepared.record, Provenance(), {}, prepared, None, None
    )
    return estimate.render(prepared.plan.output)


def safeguards(case: Case, data: Data) -> Rows:
    yield "B-spline", case.baseline
    yield "untuned, 1 view", with_true_profile(case, UNTUNED)
    yield "without the correction limit", varied(case, UNTUNED, limited=False)
    yield "profile estimated", case.enhanced(UNTUNED)
    yield "profile assumed flat-top", case.enhanced(replace(UNTUNED, slice_profile="flat-top"))
    scan = case.simulation.scan
    gain = 1 + 0.04 * (-1) ** np.indices(scan.shape, sparse=True)[case.simulation.axis]
    striped = nib.Nifti1Image(np.float32(scan.dataobj * gain), scan.affine)
    case = replace(case, simulation=replace(case.simulation, scan=striped))
    yield "4% stripes, removed", with_true_profile(case, UNTUNED)
    yield "4% stripes, left", with_true_profile(case, replace(UNTUNED, destripe=False))


def presets(case: Case, data: Data) -> Rows:
    yield "fast", with_true_profile(case, data.settings(preset="fast"))
    yield "untuned, 4 views", with_true_profile(case, replace(UNTUNED, inference_rotations=QUARTERS))
    yield "standard", with_true_profile(case, data.settings())


def tuning(case: Case, data: Data) -> Rows:
    yield "standard, 1 view", with_true_profile(case, data.settings(inference_rotations=(0,)))
    one_view = data.settings(inference_rotations=(0,), steps=160)
    yield "160 steps", with_true_profile(case, one_view)
    yield "without the pull back", varied(case, one_view, tuned_share=1.0)
    yield "2 training directions", with_true_profile(case, replace(one_view, training_rotations=(0, 90)))


def best(case: Case, data: Data) -> Rows:
    """Its fine-tuned weights serve the row with fewer views too."""
    with told_the_profile(case, data.settings(preset="best", n4=False)) as told:
        result = enhance(case.simulation.scan, told, metadata=case.simulation.sidecar)
    yield "best", np.asarray(result.image.dataobj)
    with tempfile.TemporaryDirectory() as folder:
        saa, ssr = map(safetensors.numpy.load, result.checkpoints.values())
        safetensors.numpy.save_file(saa | ssr, tuned := Path(folder, "tuned.safetensors"))
        fewer = replace(UNTUNED, weights=tuned, inference_rotations=QUARTERS * 2)
        yield "best, without the 8 magnified views", with_true_profile(case, fewer)


PARTS = {part.__name__: part for part in (safeguards, presets, tuning, best)}

if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=PUBLISHED)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given, data, table = options.parse()
    for label in data.some(given.cases):
        name, simulation = CASES[label]
        image = data.volume(name)
        if data.tiny and name != "ms19_FLAIR":  # whose lesion mask has the usual crop
            image = column(image, 24, simulation.get("axis", 2))
        case, contrast = Case.of(image, **simulation), None
        for row, voxels in (row for part in given.parts for row in PARTS[part](case, data)):
            if name == "ms19_FLAIR":
                lesions = np.asarray(data.volume("ms19_lesions").dataobj)[..., : voxels.shape[2]] > 0
                contrast = float(np.median([kept for _, kept, _ in per_lesion(voxels, case.truth, lesions)]))
            table.add(
                case=label,
                row=row,
                gain_db=case.gain(voxels),
                ssim_gain=case.ssim_gain(voxels),
                lesions=contrast,
            )

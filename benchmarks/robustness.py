"""Look for a loss to B-spline under the defaults: noise, overlap, k, stripes, 3-D and non-brain objects.

Each score covers the whole object, end slices included. The profile is estimated, with the sidecar.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import nibabel as nib
import numpy as np
from common import UNTUNED, Data, Parser, column
from scipy import ndimage

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.fidelity import object_mask, psnr, within_ends


def objects() -> dict[str, nib.Nifti1Image]:
    x, y, z = np.meshgrid(*(np.arange(n) - n / 2 + 0.3 for n in (56, 56, 96)), indexing="ij")
    noise = np.random.default_rng(0).standard_normal(x.shape)
    rods = (np.hypot(x, y) < 25) * (1 - 0.8 * (np.hypot(x % 12 - 6, y % 12 - 6) < 3))
    shapes = {
        "ball": (np.sqrt(x**2 + y**2 + z**2) < 24) * 1.0,
        "rods along the axis": rods,
        "rods with flat ends": rods * (np.abs(z) < 30),
        "tilted plates": (np.hypot(x, y) < 25) * (0.3 + ((z + 0.3 * x) % 17 < 6)),
        "sponge": 0.2 + (ndimage.gaussian_filter(noise, 2.5) > 0),
        "smooth texture": 1 + 25 * ndimage.gaussian_filter(noise, 4),
    }
    return {
        name: nib.Nifti1Image(ndimage.gaussian_filter(np.float32(1000 * shape), 0.6), np.eye(4))
        for name, shape in shapes.items()
    }


def brain_sweep(data: Data) -> Iterator[tuple[str, nib.Nifti1Image, dict[str, Any]]]:
    brains = {name: column(data.volume(name), 48) for name in ("clinical_T2w", "seg3d_T1w")}
    for noise, (name, image) in zip((0, 0.05, 0.05, 0), [*brains.items()] * 2, strict=True):
        heavy = name == "clinical_T2w"
        for k in (1.2, 3, 8, 12, 20) if heavy else (1.5, 6, 12):
            yield name, image, {"k": k, "noise": noise}
        for width in (0.4, 2, 4) if heavy else (3,):
            yield name, image, {"k": 2.5, "width": width, "noise": noise}
        for k, width in ((3, 1),) if heavy else ((1.5, 1), (1.5, 2), (3, 1)):
            yield name, image, {"k": k, "width": width, "profile": "truncation", "noise": noise}


def object_sweep() -> Iterator[tuple[str, nib.Nifti1Image, dict[str, Any]]]:
    for name, image in objects().items():
        for k, noise in ((2, 0), (5, 0), (5, 0.03), (10, 0.01)):
            yield name, image, {"k": k, "noise": noise}


def striped(case: Case) -> Case:
    scan = case.simulation.scan
    gains = 1 + 0.04 * (-1.0) ** np.arange(scan.shape[2])
    image = nib.Nifti1Image(np.float32(np.asarray(scan.dataobj) * gains), scan.affine)
    return replace(case, simulation=replace(case.simulation, scan=image))


if __name__ == "__main__":
    _, data, table = Parser(__doc__).parse()
    for name, image, given in data.some(brain_sweep(data)) + data.some(object_sweep()):
        options = {"k": 0, "width": 1.0, "profile": "bloch", "noise": 0} | given
        case = Case.of(image, **options)
        voxels, whole = case.enhanced(UNTUNED), object_mask(case.truth)
        ends = whole & ~within_ends(whole.shape, 2, round(options["k"]))
        spline, ours, spline_ends, ours_ends = (
            min(psnr(result, case.truth, mask), 80.0) if mask.any() else np.nan  # beyond 80 dB is rounding
            for mask in (whole, ends)
            for result in (case.baseline, voxels)
        )
        table.add(
            object=name, **options, bspline_db=spline, gain_db=ours - spline, ends_db=ours_ends - spline_ends
        )
    for name in data.some(("clinical_T2w", "ms19_FLAIR")):
        case = Case.of(data.volume(name), k=4)
        cost = case.gain(case.enhanced(UNTUNED)) - case.gain(striped(case).enhanced(UNTUNED))
        print(f"{name}: stripes of +-4% cost {cost:.2f} dB")

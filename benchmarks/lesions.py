"""How lesions fare, beside B-spline: real ones in ms19_FLAIR, and spheres put into two other volumes."""

from collections.abc import Iterator

import nibabel as nib
import numpy as np
from common import Data, Parser
from scipy import ndimage

from smore_bids import enhance
from smore_bids.evaluation.cases import Case
from smore_bids.image.intensity import IntensityScale

SIZES = {"under 3.5": (2, 3.5), "3.5 to 6": (3.5, 6), "over 6": (6, np.inf)}
"""Diameters of the sphere of equal volume, in voxels."""


def inserted(image: nib.Nifti1Image, contrast: float, seed: int) -> tuple[nib.Nifti1Image, np.ndarray]:
    """Spheres of 3, 5 and 7 voxels in the most uniform tissue, apart from each other."""
    voxels, rng = np.array(image.dataobj), np.random.default_rng(seed)
    scale = IntensityScale.of(voxels)
    mean = ndimage.uniform_filter(scale.normalise(voxels), 9)
    spread = np.where(mean > 0.25, ndimage.uniform_filter(scale.normalise(voxels) ** 2, 9) - mean**2, np.inf)
    spread[~np.pad(np.ones(np.array(spread.shape) - 40, bool), 20)] = np.inf
    lesions, index = np.zeros(voxels.shape, bool), np.indices(voxels.shape, sparse=True)
    for diameter in (3, 5, 7) * 10:
        if np.isinf(spread.min()):  # no room is left
            break
        centre = np.unravel_index(spread.argmin(), spread.shape) + rng.uniform(-0.5, 0.5, 3)
        distance = np.sqrt(sum(np.float32(i - c) ** 2 for i, c in zip(index, centre, strict=True)))
        voxels += contrast * scale.level * np.clip(diameter / 2 + 0.5 - distance, 0, 1)
        lesions |= distance < diameter / 2
        spread[distance < 15] = np.inf
    return nib.Nifti1Image(voxels, image.affine), lesions


def sources(data: Data) -> Iterator[tuple[str, nib.Nifti1Image, np.ndarray]]:
    yield "real", data.volume("ms19_FLAIR"), np.asarray(data.volume("ms19_lesions").dataobj) > 0
    yield "inserted", *inserted(data.volume("clinical_T2w"), 0.3, 0)
    yield "inserted", *inserted(data.volume("inia19_T1w"), -0.25, 1)


def per_lesion(
    voxels: np.ndarray, truth: np.ndarray, lesions: np.ndarray
) -> Iterator[tuple[float, float, float]]:
    """Diameter, share of the contrast to a surrounding shell that is kept, and volume at half contrast."""
    labels, _ = ndimage.label(lesions)
    for label, tight in enumerate(ndimage.find_objects(labels), 1):
        box = tuple(slice(max(side.start - 4, 0), side.stop + 4) for side in tight)
        inside = labels[box] == label
        near, diameter = ndimage.binary_dilation(inside, iterations=2), (6 * inside.sum() / np.pi) ** (1 / 3)
        shell = ndimage.binary_dilation(near, iterations=2) & ~near & ~lesions[box]
        if diameter < 2 or not shell.any():
            continue
        contrast = truth[box][inside].mean() - np.median(truth[box][shell])
        if abs(contrast) > 0.05 * np.median(truth[box][shell]):
            seen, real = ((v[box] - np.median(v[box][shell])) / contrast for v in (voxels, truth))
            yield diameter, seen[inside].mean(), (seen[near] > 0.5).sum() / (real[near] > 0.5).sum() - 1


def false_lesions(voxels: np.ndarray, truth: np.ndarray, lesions: np.ndarray) -> np.ndarray:
    """Diameters of spots in tissue that exceed, by a tenth of the level, all the truth within one voxel."""
    level = IntensityScale.of(truth).level
    tissue = (ndimage.minimum_filter(truth, 5) > 0.15 * level) & ~lesions
    beyond = np.maximum(voxels - ndimage.maximum_filter(truth, 3), ndimage.minimum_filter(truth, 3) - voxels)
    labels, _ = ndimage.label(tissue & (beyond > 0.1 * level))
    return (6 * np.bincount(labels.ravel())[1:] / np.pi) ** (1 / 3)


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--k", nargs="+", type=int, default=[3, 6])
    options.add_argument("--seeds", type=int, default=2)
    given, data, table = options.parse()
    systems = [("bspline", 0), *(("fast", seed) for seed in data.some(range(given.seeds)))]
    for k in data.some(given.k):
        found: dict[tuple[str, str, int], tuple[list, list]] = {}
        for kind, image, lesions in sources(data):
            case = Case.of(image, k=k, profile="bloch", noise=0.01)
            for preset, seed in systems if kind == "real" else systems[:2]:
                result = enhance(
                    case.simulation.scan,
                    data.settings(preset=preset, seed=seed, n4=False if data.tiny else None),
                    metadata=case.simulation.sidecar,
                )
                pair = (
                    np.asarray(result.image.dataobj),
                    case.truth,
                    lesions[..., : case.truth.shape[2]],
                )
                measured, false = found.setdefault((kind, preset, seed), ([], []))
                measured.extend(per_lesion(*pair))
                false.extend(false_lesions(*pair))
        for size, (low, high) in SIZES.items():
            for (kind, preset, seed), (measured, false) in found.items():
                chosen = np.array([lesion[1:] for lesion in measured if low <= lesion[0] < high])
                contrast, bias = np.median(chosen, 0).tolist() if len(chosen) else (None, None)
                table.add(
                    k=k,
                    diameter=size,
                    lesions=kind,
                    count=len(chosen),
                    preset=preset,
                    seed=seed,
                    contrast_kept=contrast,
                    volume_bias=bias,
                    false_lesions=sum(low <= d < high for d in false),
                )

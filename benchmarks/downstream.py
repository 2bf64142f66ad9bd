"""Whether measurements improve: tissue volumes, lesions and registration, and how well they repeat.

Each head is acquired several times, with other slice positions, tilts, thicknesses and noise. The truth
of each measurement is the same measurement on the sharp volume.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import nibabel as nib
import numpy as np
from common import Data, Parser, Table, mean_distance, moved, rigid
from scipy import ndimage

from smore_bids import enhance
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.ants_loader import load_ants
from smore_bids.image.geometry import Grid
from smore_bids.image.labels import read_labels, resample_labels
from smore_bids.image.nifti import read_voxels
from smore_bids.image.resampling import resample, resample_nearest

REPEATS = [
    (4, 0, (0, 0, 0), 0.01),
    (5, 1.7, (4, 0, 0), 0.02),
    (4.5, -1.2, (0, -3, 2), 0.015),
    (5.5, 0.6, (-3, 2, 0), 0.01),
]
"""Slice spacing, shift across the slices, tilt in degrees, and noise."""

HEADS = {
    "T2w": ("upenn00003/T2w", "upenn00003/T1w"),
    "T1w": ("upenn00003/T1w", "upenn00003/T2w"),
    "T1w, second head": ("seg3d_T1w", None),
}

Measures = dict[str, float]


def results(
    data: Data, image: nib.Nifti1Image, guide: nib.Nifti1Image | None
) -> Iterator[tuple[str, np.ndarray]]:
    """Each method's volume of each repeat, back on the sharp volume's grid."""
    grid, fast = Grid.of(image), data.settings(preset="fast", n4=False)
    for seed, (k, shift, tilt, noise) in enumerate(data.some(REPEATS)):
        motion = rigid(grid, tilt, [0, 0, shift])
        scan = simulate(moved(image, motion), k=k, profile="flat-top", noise=noise, seed=seed)
        methods = {"B-spline": (replace(fast, preset="bspline"), []), "unguided": (fast, [])}
        for name, (settings, guides) in (methods | ({"guided": (fast, [guide])} if guide else {})).items():
            result = enhance(scan.scan, settings, metadata=scan.sidecar, guides=guides).image
            yield name, resample(read_voxels(result), Grid.of(result).before(motion), grid)


def interior(image: nib.Nifti1Image) -> np.ndarray:
    """What every repeat has in view."""
    return np.pad(np.ones(np.subtract(image.shape, 20), bool), 10)


def dice(a: np.ndarray, b: np.ndarray) -> float:
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def atropos(voxels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Three classes, from dark to bright."""
    ants = load_ants()
    images = (ants.from_numpy(np.float32(values)) for values in (voxels, mask))
    return ants.atropos(*images, i="kmeans[3]", m="[0.2,1x1x1]", c="[3,0]")["segmentation"].numpy()


def tissues(image: nib.Nifti1Image) -> Callable[[np.ndarray], Measures]:
    sharp = read_voxels(image)
    mask = ndimage.binary_fill_holes(sharp > 0.02 * sharp.max()) & interior(image)
    truth = atropos(sharp, mask)

    def measure(voxels: np.ndarray) -> Measures:
        found = atropos(voxels, mask)
        return {
            "dice": np.mean([dice(found == n, truth == n) for n in (1, 2, 3)]),
            **{f"volume{n}": 100 * (np.sum(found == n) / np.sum(truth == n) - 1) for n in (1, 2, 3)},
        }

    return measure


def lesions(image: nib.Nifti1Image, drawn: np.ndarray) -> Callable[[np.ndarray], Measures]:
    """Near the drawn lesions, all above one threshold, which lies halfway between them and their rim."""
    sharp, near = read_voxels(image), ndimage.binary_dilation(drawn, iterations=2) & interior(image)
    threshold = (np.median(sharp[drawn > 0]) + np.median(sharp[near & (drawn == 0)])) / 2

    def segment(voxels: np.ndarray) -> tuple[np.ndarray, int]:
        parts, _ = ndimage.label(near & (voxels > threshold))
        large = np.bincount(parts.ravel()) >= 10
        return large[parts] & (parts > 0), int(large[1:].sum())

    truth, count = segment(sharp)

    def measure(voxels: np.ndarray) -> Measures:
        found, own = segment(voxels)
        return {
            "dice": dice(found, truth),
            "count_error": abs(own - count),
            "volume": 100 * (found.sum() / truth.sum() - 1),
        }

    return measure


def registration_error(voxels: np.ndarray, other: nib.Nifti1Image) -> float:
    """How far ANTs' rigid registration to the other sharp contrast moves the voxels from where they were."""
    ants = load_ants()
    fixed, moving = (ants.from_numpy(np.float32(v * interior(other))) for v in (read_voxels(other), voxels))
    found = ants.read_transform(ants.registration(fixed, moving, "QuickRigid")["fwdtransforms"][0])
    origin, *ends = (np.array(found.apply_to_point(point)) for point in [np.zeros(3), *np.eye(3)])
    motion = nib.affines.from_matvec(np.stack(ends, 1) - origin[:, None], origin)
    return mean_distance(motion, np.eye(4), nib.Nifti1Image(read_voxels(other), np.eye(4)))


def summarise(label: str, rows: dict[str, list[Measures]], table: Table) -> None:
    """Volume errors are in percent: the mean of their sizes, and their spread between repeats."""
    for method, repeats in rows.items():
        volumes = np.array(
            [[value for name, value in row.items() if name.startswith("volume")] for row in repeats]
        )
        others = {
            name: np.mean([row[name] for row in repeats])
            for name in repeats[0]
            if not name.startswith("volume")
        }
        table.add(
            case=label,
            method=method,
            volume_error=np.abs(volumes).mean(),
            volume_spread=volumes.std(0).mean(),
            **others,
        )


def masks(drawn: np.ndarray, grid: Grid, table: Table) -> None:
    """A mask taken to thick slices and back."""
    parts, count = ndimage.label(drawn, np.ones((3, 3, 3)))
    for k in (3, 5):
        thick = grid.with_spacing(grid.spacing * [1, 1, k])
        for name, move in {"nearest neighbour": resample_nearest, "smore mask": resample_labels}.items():
            back = move(move(drawn, grid, thick), thick, grid) > 0
            kept = ndimage.maximum(ndimage.maximum_filter(back, 3), parts, range(1, count + 1))
            table.add(
                k=k,
                mask=name,
                dice=dice(back, drawn > 0),
                volume=back.sum() / drawn.sum(),
                lost=count - np.sum(kept),
                of=count,
            )


if __name__ == "__main__":
    given, data, table = Parser(__doc__).parse()
    drawn, flair = read_labels(data.volume("ms19_lesions")), data.volume("ms19_FLAIR")
    masks(drawn, Grid.of(flair), table)
    cases = [("FLAIR lesions", flair, None, lesions(flair, drawn))]
    for label, (name, other) in data.some(HEADS.items()):
        cases.append((label, data.volume(name), other and data.volume(other), tissues(data.volume(name))))
    for label, image, guide, measure in cases:
        rows = defaultdict(list)
        for method, voxels in results(data, image, guide):
            rows[method].append(
                measure(voxels) | ({"registration_mm": registration_error(voxels, guide)} if guide else {})
            )
        summarise(label, rows, table)

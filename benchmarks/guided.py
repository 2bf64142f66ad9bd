"""What a guide is worth, what it costs, and what leaks from it.

Simulated cases are scored three voxels inside the brain mask, whose edge both contrasts share. The
acquired case predicts the odd slices of a real T2w from its even ones.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import torch
from common import Data, Parser, Table, mean_distance, rigid
from scipy import ndimage
from timing import measure

from smore_bids import Result, Settings, enhance
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.geometry import Grid
from smore_bids.image.nifti import read_voxels
from smore_bids.image.resampling import resample, resample_nearest, resized
from smore_bids.methods.checks import decibels
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection

SIMULATED = {
    "T2w": ("upenn00003/T2w", "upenn00003/T1w", 4, False),
    "T1wGd": ("upenn00003/T1wGd", "upenn00003/T1w", 4, False),
    "T2w, thick guide": ("upenn00003/T2w", "upenn00003/T1w", 5, True),
    "cstar T2w": ("cstar_T2w", "cstar_T1w", 4, False),
    "cstar FLAIR": ("cstar_FLAIR", "cstar_T1w", 4, False),
}
TOLD = {"n4": False, "slice_profile": "gaussian"}

Pair = tuple[str, nib.Nifti1Image, nib.Nifti1Image, dict, Callable[[Result], float]]


def inner_case(truth: nib.Nifti1Image, guide: nib.Nifti1Image, k: float) -> Case:
    case = Case.of(truth, k=k)
    brain = resample_nearest(read_voxels(guide) > 0, Grid.of(guide), Grid.of(case.simulation.truth))
    return replace(case, mask=case.mask & ndimage.binary_erosion(brain, iterations=3))


def pairs(data: Data) -> Iterator[Pair]:
    for label, (scan, other, k, thick) in data.some(SIMULATED.items()):
        case, guide = inner_case(data.image(scan), data.image(other), k), data.image(other)
        guide = simulate(guide, k=5, axis=1).scan if thick else guide
        yield (
            label,
            case.simulation.scan,
            guide,
            TOLD,
            lambda result, case=case: case.gain(read_voxels(result.image)),
        )
    stored = data.image("sub-fnndsc_T2w")
    grid = Grid.of(stored).with_spacing(Grid.of(stored).spacing * [2, 2, 1])
    whole = nib.Nifti1Image(resized(read_voxels(stored), grid.shape), grid.affine).slicer[
        ..., : (grid.shape[2] - 1) // 2 * 2 + 1
    ]
    kept, level = whole.slicer[..., ::2], np.percentile(whole.dataobj, 99)
    odd = torch.from_numpy(read_voxels(whole)[..., 1::2] / np.float32(level)).movedim(2, 0)

    def score(result: Result) -> float:
        fine, k = (
            torch.from_numpy(read_voxels(result.image) / np.float32(level)).movedim(2, 0),
            result.provenance["AnisotropyFactor"],
        )
        acquisition = SliceSelection.of(
            SliceProfile.named("flat-top", 0.5), k=k, slices=len(odd), samples=len(fine)
        )
        spline = ndimage.shift(read_voxels(kept) / level, (0, 0, -0.5), mode="nearest")[..., :-1]
        return decibels(acquisition(fine[None])[0], odd) - decibels(
            torch.from_numpy(spline).movedim(2, 0), odd
        )

    yield "acquired T2w", kept, data.image("sub-fnndsc_T1w"), {"slice_thickness": 2.5}, score


def timed(*arguments: object, **options: object) -> tuple[Result, float]:
    start = time.perf_counter()
    return enhance(*arguments, **options), time.perf_counter() - start


def gains(data: Data, preset: str, table: Table) -> None:
    for label, scan, guide, told, score in pairs(data):
        settings = data.settings(preset=preset, **told)
        (alone, short), (guided, long) = timed(scan, settings), timed(scan, settings, guides=[guide])
        record = guided.provenance["Guides"][0]
        table.add(
            case=label,
            preset=preset,
            alone_db=score(alone),
            guided_db=score(guided),
            time_ratio=long / short,
            agreement=record.get("Agreement"),
            worth_db=record.get("Worth"),
        )


def structures(places: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Balls, sheets, rods and shells, 14 voxels or more apart: their soft outlines, and their numbers."""
    rng, index, centres = np.random.default_rng(seed), np.indices(places.shape, sparse=True), []
    for point in rng.permutation(np.argwhere(places))[:5000]:
        if len(centres) < 24 and all(np.linalg.norm(point - other) > 14 for other in centres):
            centres.append(point + rng.uniform(-0.5, 0.5, 3))
    soft, numbers = np.zeros(places.shape, np.float32), np.zeros(places.shape, int)
    for number, centre in enumerate(centres, 1):
        x, y, z = (np.float32(i - c) for i, c in zip(index, centre, strict=True))
        radius = np.sqrt(x**2 + y**2 + z**2)
        outside = [
            radius - 2,
            np.maximum(abs(z + 0.3 * y) - 0.8, radius - 3.5),
            np.maximum(np.hypot(z - 0.4 * x, y) - 1.2, radius - 3.5),
            abs(radius - 2.7) - 0.8,
        ][number % 4]
        soft += np.clip(0.5 - outside, 0, 1) * [1, -0.5, 0.4][number % 3]
        numbers[outside < 0] = number
    return soft, numbers


def leaks(data: Data, preset: str, table: Table) -> None:
    """Structures in uniform white matter, in the guide alone and then in the scan alone."""
    settings = data.settings(preset=preset, **TOLD)
    for label, (scan, other, k, _) in data.some(
        item for item in SIMULATED.items() if item[0].endswith("T2w")
    ):
        case = Case.of(data.image(scan), k=k)
        truth, grid, source = case.truth, Grid.of(case.simulation.truth), data.image(other)
        guide = resample(read_voxels(source), Grid.of(source), grid).clip(0)
        bright = np.percentile(guide[guide > guide.mean()], 75)
        white = abs(guide / bright - 1) < 0.2
        level = np.median(truth[white])
        depth = ndimage.distance_transform_edt(
            white & (abs(ndimage.gaussian_filter(truth, 0.7) / level - 1) < 0.3)
        )
        soft, numbers = structures(depth > min(5, 0.9 * depth.max()), 0)

        def result(scan: np.ndarray, guide: np.ndarray | None, grid: Grid = grid, k: float = k) -> np.ndarray:
            guides = [] if guide is None else [nib.Nifti1Image(np.float32(guide), grid.affine)]
            thick = simulate(nib.Nifti1Image(np.float32(scan), grid.affine), k=k).scan
            return read_voxels(enhance(thick, settings, guides=guides).image)

        plain, alone = result(truth, guide), result(truth, None)
        change = abs(result(truth, guide + 0.7 * bright * soft) - plain)[numbers > 0] / level
        lesioned = truth + level * soft
        guided, unguided = (
            ndimage.mean(result(lesioned, given) - before, numbers, np.unique(numbers)[1:])
            for given, before in [(guide, plain), (None, alone)]
        )
        table.add(
            case=label,
            structures=len(guided),
            mean_leak=change.mean(),
            worst_leak=change.max(),
            contrast_kept=np.median(guided / unguided),
            least_kept=min(guided / unguided),
        )


def bad_guides(data: Data, preset: str, table: Table) -> None:
    """Headers that are off, another person's head, and a guide that moved during its own scan."""
    guide, settings = data.image("upenn00003/T1w"), data.settings(preset=preset, **TOLD)
    case, grid, voxels = (
        inner_case(data.image("upenn00003/T2w"), guide, 4),
        Grid.of(guide),
        read_voxels(guide),
    )
    offsets = {"as it is": np.eye(4), "40 mm and 12 degrees off": rigid(grid, [8, -5, 7], [25, -20, 24])}
    guides = {label: nib.Nifti1Image(voxels, motion @ guide.affine) for label, motion in offsets.items()}
    guides["ghosted by 5 mm"] = nib.Nifti1Image((voxels + np.roll(voxels, (3, 4), (1, 2))) / 2, guide.affine)
    guides["a slab of 40 mm"] = guide.slicer[..., grid.shape[2] // 2 - 20 : grid.shape[2] // 2 + 20]
    guides["another person"] = data.image("ucsf0535_T1w")
    found = {}
    for label, image in data.some(guides.items()):
        result = enhance(case.simulation.scan, settings, guides=[image])
        record = result.provenance["Guides"][0]
        found[label] = np.array(record.get("Motion", np.eye(4)))
        error = (
            mean_distance(found[label], offsets[label] @ found["as it is"], guide)
            if label in offsets
            else None
        )
        table.add(
            guide=label,
            gain_db=case.gain(read_voxels(result.image)),
            agreement=record.get("Agreement"),
            error_mm=error,
            set_aside=record.get("SetAside"),
        )


def peer(data: Data, preset: str, table: Table) -> None:
    """ANTs' NonLocalSuperResolution, which must be on the PATH, on a cube of 64 voxels."""
    if not shutil.which("NonLocalSuperResolution"):
        raise SystemExit("NonLocalSuperResolution is not on the PATH; conda-forge's package ants has it")
    truth, guide = (data.image(f"upenn00003/{name}") for name in ("T2w", "T1w"))
    box = tuple(
        slice(max(n // 2 - 40, 0), max(n // 2 - 40, 0) + (24 if data.tiny else 64)) for n in truth.shape
    )
    case, guide = inner_case(truth.slicer[box], guide.slicer[box], 4), guide.slicer[box]
    with TemporaryDirectory() as folder:
        scan, other, output = (Path(folder, f"{name}.nii") for name in ("scan", "guide", "output"))
        for path, image in [(scan, case.simulation.scan), (other, guide)]:
            nib.save(
                nib.Nifti1Image(
                    255 * read_voxels(image) / case.truth.max()
                    if path == scan
                    else 255 * read_voxels(image) / read_voxels(image).max(),
                    image.affine,
                ),
                path,
            )
        flags = ["-d", "3", "-s", "32x16x8x4x2x1", "-g", "10", "-t", "1e5"]
        seconds = measure("NonLocalSuperResolution", *flags, "-i", scan, "-j", other, "-o", output).seconds
        table.add(
            tool="NonLocalSuperResolution",
            gain_db=case.gain(read_voxels(nib.load(output)) * case.truth.max() / 255),
            time_ratio=1.0,
        )
    result, own = timed(case.simulation.scan, data.settings(preset=preset, **TOLD), guides=[guide])
    table.add(tool=preset, gain_db=case.gain(read_voxels(result.image)), time_ratio=own / seconds)


PARTS = {part.__name__: part for part in (gains, leaks, bad_guides, peer)}

if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--preset", default="fast")
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS)[:-1])
    given, data, table = options.parse()
    enhance(
        simulate(data.volume("clinical_T2w").slicer[:32, :32], k=4).scan, Settings(preset="bspline")
    )  # loads the libraries
    for part in given.parts:
        PARTS[part](data, given.preset, table)

"""One trial: simulate thick slices from one scan, run one system on them, and score the result."""

from dataclasses import dataclass, replace
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from smore_bids.evaluation.cases import Case, in_voxel_units
from smore_bids.evaluation.scoring import scores
from smore_bids.evaluation.simulation import simulate
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import IntensityScale
from smore_bids.image.resampling import resample
from smore_bids.pipeline.run import Pipeline
from smore_bids.pipeline.task import Combine, Enhance
from smore_bids.scan.source import Source
from smore_bids.settings import Settings

SYSTEMS = {"B-spline": "bspline", "EDSR": "edsr", "SMORE (paper)": "paper", "SMORE (default)": "standard"}
TRUTH = "Truth"
SLICES, ANIMAL, THREE_VIEWS = "thick-slices", "small-animal", "three-views"


@dataclass(frozen=True)
class Trial:
    experiment: str
    scan: Path
    k: float
    system: str

    def run(self, settings: Settings, crop: int | None) -> tuple[dict[str, float], np.ndarray]:
        """The scores, and a plane that holds the thick axis."""
        axis, size = (1, 0.15) if self.experiment == ANIMAL else (2, 1.0)
        image = in_voxel_units(nifti.open_image(self.scan), size, crop)
        case = Case.of(image, k=self.k, axis=axis)
        if self.system == TRUTH:
            voxels = case.truth
        elif self.experiment == THREE_VIEWS:
            task = three_views(image, self.k, replace(settings, preset=SYSTEMS[self.system]))
            voxels = nifti.read_voxels(Pipeline().run(task).image)
        else:
            voxels = case.enhanced(replace(settings, preset=SYSTEMS[self.system]))
        truth = None if self.system == TRUTH else case.truth
        return scores(voxels, truth, case.mask, IntensityScale.of(case.truth)), voxels[len(voxels) * 2 // 5].T


def three_views(image: nib.Nifti1Image, k: float, settings: Settings) -> Combine:
    """The task of combining orthogonal stacks, between which the subject moves a few voxels and degrees."""
    grid, voxels, rng = Grid.of(image), nifti.read_voxels(image), np.random.default_rng(settings.seed)
    centre = nib.affines.apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2)
    simulations = [simulate(image, k=k, axis=2)]
    for axis in (1, 0):
        turn = Rotation.from_rotvec(rng.uniform(-3, 3, 3), degrees=True).as_matrix()
        motion = nib.affines.from_matvec(turn, centre - turn @ centre + rng.uniform(-3, 3, 3) * grid.spacing)
        moved = resample(voxels, Grid(grid.shape, motion @ grid.affine), grid).clip(voxels.min())
        simulations.append(simulate(nib.Nifti1Image(moved, grid.affine), k=k, axis=axis))
    settings = replace(settings, n4=False)
    if not settings.estimates_profile:  # the joint fit needs one
        settings = replace(settings, slice_profile="gaussian")
    stacks = (
        Enhance(source=Source.of_image(each.scan, each.sidecar), settings=settings) for each in simulations
    )
    return Combine(stacks=tuple(stacks), settings=settings)

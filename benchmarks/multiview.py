"""Multi-view volumes: of three moved, simulated k = 6 stacks, and of acquired stacks with one left out."""

import numpy as np
import torch
from common import Data, Parser, Table
from nibabel import Nifti1Image

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.experiments.trials import three_views
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import foreground
from smore_bids.image.resampling import resample
from smore_bids.methods.checks import decibels
from smore_bids.physics.filters import gaussian
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.registration import register
from smore_bids.pipeline.run import Pipeline
from smore_bids.pipeline.task import Combine, Enhance
from smore_bids.pipeline.volume import read_volume
from smore_bids.pipeline.working_scan import WorkingScan
from smore_bids.scan.source import Source

ACQUIRED = {"knee": "sub-knee_acq-{}_PDw", "prostate": "sub-prostate0000_acq-{}_T2w"}


def simulated(data: Data, presets: list[str], table: Table) -> None:
    image = data.volume("clinical_T2w")
    case = Case.of(image, k=6)
    for preset in presets:
        task, pipeline = three_views(image, 6, data.settings(preset=preset)), Pipeline()
        result, singles = pipeline.run(task), []
        for stack, record in zip(task.stacks, result.provenance["Stacks"], strict=True):
            own = pipeline.run(stack).image  # its estimate is kept from the combination
            placed = Grid.of(own).before(np.array(record["Motion"]))
            singles.append(case.gain(resample(np.asarray(own.dataobj), placed, Grid.of(result.image))))
        table.add(
            preset=preset,
            best_single_db=max(singles),
            combined_db=case.gain(np.asarray(result.image.dataobj)),
        )


def predictions(left_out: WorkingScan, images: list[Nifti1Image]) -> list[float]:
    """The PSNR with which each image, registered and matched in shading, gives the left-out slices."""
    slices, grid = left_out.stack.slices, left_out.geometry.fine_grid
    found = [
        register(left_out.target, read_volume(Source.of_image(each)), Preparer(), 0, least=0)
        for each in images
    ]
    shared = torch.stack([each.covered for each in found]).amin(0) * foreground(slices)
    scores = []
    for each in found:
        acquired = left_out.stack.acquisition(each.placed(grid)[None])[0]
        above, below = (gaussian(values * shared, (2, 20, 20)) + 1e-6 for values in (slices, acquired))
        scores.append(decibels(acquired * above / below, slices * shared))
    return scores


def acquired(data: Data, presets: list[str], table: Table) -> None:
    for label, pattern in data.some(ACQUIRED.items()):
        pipeline, settings = Pipeline(), data.settings(preset=presets[-1])
        tasks = {
            view: Enhance(
                source=Source(data.path(pattern.format(view)), in_memory=data.image(pattern.format(view))),
                settings=settings,
            )
            for view in ("cor", "ax", "sag")
        }
        for view in data.some(reversed(tasks)):
            stacks = tuple(task for name, task in tasks.items() if name != view)
            images = [
                pipeline.run(task).image for task in (*stacks, Combine(stacks=stacks, settings=settings))
            ]
            left_out = WorkingScan.of(pipeline.estimates(tasks[view])[0], 0, torch.device("cpu"))
            *alone, both = predictions(left_out, images)
            table.add(scan=label, left_out=view, better_alone_db=max(alone), combined_db=both)


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--presets", nargs="+", default=["bspline", "fast"])
    options.add_argument(
        "--parts", nargs="+", choices=["simulated", "acquired"], default=["simulated", "acquired"]
    )
    given, data, table = options.parse()
    for part in data.some(given.parts):
        {"simulated": simulated, "acquired": acquired}[part](data, given.presets, table)

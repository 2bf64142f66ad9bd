"""Three moved, orthogonal k = 6 stacks: their combination, beside the best stack and beside B-spline's."""

import numpy as np
from common import Parser

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.experiments.trials import three_views
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample
from smore_bids.pipeline.run import Pipeline

if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--volume", default="clinical_T2w")
    options.add_argument("--presets", nargs="+", default=["bspline", "fast"])
    given, data, table = options.parse()
    image = data.volume(given.volume)
    case = Case.of(image, k=6)
    for preset in given.presets:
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

"""Three moved, orthogonal k = 6 stacks: their combination, beside the best stack and beside B-spline's."""

import numpy as np
from common import Table, parser, volume

from smore_bids import Settings
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.experiments.trials import three_views
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample
from smore_bids.pipeline.combine import combine

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--volume", default="clinical_T2w")
    options.add_argument("--presets", nargs="+", default=["bspline", "fast"])
    given, table = options.parse_args(), Table()
    image = volume(given.data, given.volume)
    case = Case.of(image, k=6)
    for preset in given.presets:
        stacks = three_views(image, 6, Settings(preset=preset))
        result, singles = combine(stacks), []
        for stack, record in zip(stacks, result.provenance["Stacks"], strict=True):
            own = stack.result.image
            placed = Grid.of(own).before(record["Motion"])
            singles.append(case.gain(resample(np.asarray(own.dataobj), placed, Grid.of(result.image))))
        table.add(
            preset=preset,
            best_single_db=max(singles),
            combined_db=case.gain(np.asarray(result.image.dataobj)),
        )

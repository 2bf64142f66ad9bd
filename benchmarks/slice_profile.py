"""What estimating the slice profile with no metadata costs, against being told the truth.

The profile is estimated on the whole scan, and both results are scored on a column through it.
"""

import itertools
from dataclasses import replace

import numpy as np
from acquired import method_input
from common import UNTUNED, VOLUMES, Parser, column, with_true_profile

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.simulation import simulate
from smore_bids.pipeline.fit import fit
from smore_bids.pipeline.plan import make_plan
from smore_bids.pipeline.prepare import prepare
from smore_bids.scan.source import Source

if __name__ == "__main__":
    _, data, table = Parser(__doc__).parse()
    settings = replace(UNTUNED, n4=False)
    grid = itertools.product((2, 3, 4, 5, 6), (0.7, 1.0, 1.3), ("gaussian", "flat-top", "bloch"), (0, 0.02))
    for index, (k, width, profile, noise) in enumerate(data.some(grid)):
        name, axis = VOLUMES[(index + index // 4) % 4], 2 - index // 7 % 3
        image = data.volume(name)
        options = {"k": k, "axis": axis, "width": width, "profile": profile, "noise": noise}
        _, choice, _ = method_input(Source.of_image(simulate(image, **options).scan), settings)
        case = Case.of(column(image, 48, axis), **options)
        source = Source.of_image(case.simulation.scan)
        plan = replace(make_plan(source, settings), choice=choice)
        estimated = case.gain(fit(prepare(source, plan)[0]).render(plan.output))
        told = case.gain(with_true_profile(case, settings))
        table.add(
            volume=name,
            **options,
            used_width=choice.profile.equivalent_width,
            told_db=told,
            loss_db=told - estimated,
        )
    losses = [row["loss_db"] for row in table.rows]
    print(f"Loss: mean {np.mean(losses):.2f} dB, worst {max(losses):.2f} dB")
    print(f"{sum(loss > 0.7 for loss in losses)} of {len(losses)} cases lose more than 0.7 dB")

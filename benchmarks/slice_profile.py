"""What estimating the slice profile with no metadata costs, against being told the truth.

The profile is estimated on the whole scan, and both results are scored on a column through it.
"""

import itertools
from dataclasses import replace

import numpy as np
import torch
from common import UNTUNED, VOLUMES, Table, column, parser, volume, with_true_profile
from smore_bids.pipeline.finish import finish
from smore_bids.pipeline.reconstruct import reconstruct, refined_profile

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.simulation import simulate
from smore_bids.networks.device import reproducible
from smore_bids.pipeline.plan import make_plan
from smore_bids.pipeline.prepare import prepare
from smore_bids.scan.metadata import Metadata

if __name__ == "__main__":
    data, table, settings = parser(__doc__).parse_args().data, Table(), replace(UNTUNED, n4=False)
    grid = itertools.product((2, 3, 4, 5, 6), (0.7, 1.0, 1.3), ("gaussian", "flat-top", "bloch"), (0, 0.02))
    for index, (k, width, profile, noise) in enumerate(grid):
        name, axis = VOLUMES[(index + index // 4) % 4], 2 - index // 7 % 3
        image, options = (
            volume(data, name),
            {"k": k, "axis": axis, "width": width, "profile": profile, "noise": noise},
        )
        scan = simulate(image, **options).scan
        whole = prepare(scan, make_plan(scan, Metadata(), settings))
        with reproducible(torch.device("cpu"), 0):
            choice, _ = refined_profile(torch.from_numpy(whole.slices), whole.plan)
        case = Case.of(column(image, 48, axis), **options)
        part = prepare(
            case.simulation.scan,
            replace(make_plan(case.simulation.scan, Metadata(), settings), choice=choice),
        )
        estimated = case.gain(np.asarray(finish(part, reconstruct(part)).image.dataobj))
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

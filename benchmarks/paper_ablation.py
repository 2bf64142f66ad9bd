"""Which parts of the published method help: SAA before SSR, and the l-infinity fusion.

One fine-tuned pair of networks is applied in each way, so only that part differs.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from common import CASES, Parser

from smore_bids.evaluation.cases import Case
from smore_bids.image.intensity import IntensityScale
from smore_bids.methods.fourier_burst import fourier_burst_accumulation
from smore_bids.methods.paper import PaperMethod
from smore_bids.methods.registry import build_method
from smore_bids.methods.stack import Stack
from smore_bids.networks.device import choose_device, reproducible

if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=["T2w-4"])
    given, data, table = options.parse()
    settings, cpu = data.settings(preset="paper"), choose_device("cpu")
    for label in data.some(given.cases):
        name, simulation = CASES[label]
        case = Case.of(data.volume(name), **simulation)
        axis, slices = case.simulation.axis, np.asarray(case.simulation.scan.dataobj)
        scale = IntensityScale.of(slices)
        stack = Stack(torch.from_numpy(scale.normalise(slices)).movedim(axis, 0), case.simulation.acquisition)
        with reproducible(cpu, settings.seed):
            tuned = build_method(settings, cpu)
            tuned.fine_tune(stack, lambda _: None)
        for roles in (["SAA", "SSR"], ["SSR"]):
            estimates = []
            for degrees in settings.recipe.inference_rotations:
                recipe = replace(settings.recipe, inference_rotations=(degrees,))
                one = PaperMethod(recipe, {role: tuned.networks[role] for role in roles})
                estimates.append(one.predict(stack, lambda _: None))
            for exponent in (math.inf, 11, 0):
                fused = fourier_burst_accumulation(estimates, exponent).movedim(0, axis).numpy()
                gain = case.gain(fused * scale.level + scale.floor)
                table.add(case=label, networks=" then ".join(roles), fba_exponent=exponent, gain_db=gain)

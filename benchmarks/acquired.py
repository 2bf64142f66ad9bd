"""Presets on real thick-slice scans: fine-tune on every other slice, and predict the rest.

It is the sidecar's DroppedSliceGain, but with fine-tuning and the preset's own views.
"""

import argparse
from pathlib import Path

import torch
from common import Table
from smore_bids.pipeline.reconstruct import acquisition_of, build_method, refined_profile

from smore_bids import Settings
from smore_bids.image import nifti
from smore_bids.methods.checks import dropped_slice_gain
from smore_bids.methods.stack import Stack
from smore_bids.networks.device import choose_device, reproducible
from smore_bids.pipeline.plan import make_plan
from smore_bids.pipeline.prepare import prepare
from smore_bids.scan.source import Source

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("scans", nargs="+", type=Path)
    options.add_argument("--presets", nargs="+", default=["fast", "standard", "best"])
    given, table, device = options.parse_args(), Table(), choose_device("auto")
    for path in given.scans:
        plan = make_plan(source := Source(path), Settings())
        slices = torch.from_numpy(prepare(source, plan).slices).to(device)
        with reproducible(device, 0):
            acquisition = acquisition_of(plan, refined_profile(slices, plan)[0].profile, device)
        for preset in given.presets:
            with reproducible(device, 0):
                method, pixel = build_method(Settings(preset=preset), device), plan.geometry.pixel
                method.fine_tune(Stack(slices[::2], acquisition.every(2), pixel), lambda _: None)
                gain = dropped_slice_gain(method, Stack(slices, acquisition, pixel))
            table.add(scan=nifti.stem(path), preset=preset, gain_db=gain)

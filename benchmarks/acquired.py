"""Presets on real thick-slice scans: fine-tune on every other slice, and predict the rest.

It is the sidecar's DroppedSliceGain, but with fine-tuning and the preset's own views.
"""

from functools import partial
from pathlib import Path

import torch
from common import Parser, column

from smore_bids import Settings
from smore_bids.image import nifti
from smore_bids.methods.checks import dropped_slice_gains
from smore_bids.methods.registry import build_method
from smore_bids.methods.stack import Stack
from smore_bids.networks.device import choose_device, reproducible
from smore_bids.pipeline.fit import refined_profile, slice_selection
from smore_bids.pipeline.plan import make_plan
from smore_bids.pipeline.prepare import Prepared, prepare
from smore_bids.pipeline.profile_choice import ProfileChoice
from smore_bids.scan.source import Source

SCANS = ("sub-01_T1w", "sub-02_PDw", "sub-03_FLAIR", "sub-03_T2w", "sub-04_T1w")


def method_input(source: Source, settings: Settings) -> tuple[Prepared, ProfileChoice, Stack]:
    """The pipeline up to its method: the clean slices, their profile, and the stack that the method gets."""
    prepared, device = prepare(source, make_plan(source, settings))[0], choose_device(settings.device)
    slices, geometry = torch.from_numpy(prepared.slices).to(device), prepared.geometry
    with reproducible(device, settings.seed):
        choice, _ = refined_profile(slices, prepared)
    return prepared, choice, Stack(slices, slice_selection(geometry, choice.profile, device), geometry.pixel)


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--scans", nargs="+", type=Path, metavar="FILE", help=f"default: {' '.join(SCANS)}")
    options.add_argument("--presets", nargs="+", default=["fast", "standard", "best"])
    given, data, table = options.parse()
    for path in data.some(given.scans or map(data.path, SCANS)):
        source = Source(path)
        if data.tiny:
            axis = make_plan(source, Settings()).geometry.axis
            source = Source.of_image(column(source.open(), 56, axis), source.metadata.own)
        *_, stack = method_input(source, Settings())
        for preset in data.some(given.presets):
            settings, device = data.settings(preset=preset), stack.slices.device
            with reproducible(device, settings.seed):
                method = build_method(settings, device)
                method.fine_tune(stack.halves()[0], lambda _: None)
                gain, _ = dropped_slice_gains(partial(method.predict, advance=lambda _: None), stack)
            table.add(scan=nifti.stem(path), preset=preset, gain_db=gain)

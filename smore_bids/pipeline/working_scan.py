"""A scan's slices and estimate as tensors, on the pixels at which other scans are compared with it."""

from dataclasses import dataclass

import numpy as np
import torch

from smore_bids.image.geometry import SliceGeometry
from smore_bids.image.resampling import resample, resized
from smore_bids.methods.stack import Stack
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import slice_selection
from smore_bids.pipeline.registration import Target


@dataclass(frozen=True, eq=False)
class WorkingScan:
    """`stack` and `estimate` lie on `geometry`, with the thick axis first."""

    base: Estimate
    geometry: SliceGeometry
    stack: Stack
    estimate: torch.Tensor

    @classmethod
    def of(cls, base: Estimate, pixel: float, device: torch.device) -> "WorkingScan":
        """On pixels of this size, or on the estimate's own if those are hardly finer."""
        own = geometry = base.prepared.geometry.stacked
        if pixel > 1.1 * own.fine_spacing:
            geometry = own.with_pixels(pixel / own.fine_spacing)
        slices = resized(base.prepared.slices, geometry.stack_shape)
        planes = resized(base.volume, (len(base.volume), *geometry.stack_shape[1:]))
        between = own.fine_grid.with_spacing(np.array([own.fine_spacing, *geometry.grid.spacing[1:]]))
        estimate = resample(planes, between, geometry.fine_grid)
        tensors = [torch.from_numpy(np.ascontiguousarray(array)).to(device) for array in (slices, estimate)]
        stack = Stack(tensors[0], slice_selection(geometry, base.profile, device), geometry.pixel)
        return cls(base, geometry, stack, tensors[1])

    @property
    def target(self) -> Target:
        return Target(self.base.as_volume, self.stack.slices, self.stack.acquisition, self.geometry.fine_grid)

    def plus(self, correction: torch.Tensor) -> np.ndarray:
        """The base's volume, with a correction that was found on these pixels."""
        own = self.base.prepared.geometry.stacked.fine_grid
        return self.base.volume + resample(correction.cpu().numpy(), self.geometry.fine_grid, own)

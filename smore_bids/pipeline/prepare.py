"""From a scan's voxels to clean slices of about 0..1: missing values, stripes, motion and N4."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage
from scipy import ndimage

from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import Window, fill_missing, foreground
from smore_bids.image.motion import packet_shift
from smore_bids.image.n4 import BiasField, estimate_bias_field
from smore_bids.image.stripes import stripe_gain
from smore_bids.pipeline.plan import Plan

MOTION_LIMIT = 0.5
"""A shift between the packets of more than this many pixels, and 1/10 of the spacing, is flagged."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """`slices` is a stack scaled by `window`. `origin` is the value that stands for no signal."""

    plan: Plan
    slices: np.ndarray
    window: Window
    origin: float
    zeros: np.ndarray
    non_negative: bool
    field: BiasField | None
    quality: dict[str, Any]
    warnings: tuple[str, ...]
    seconds: float

    def denormalise(self, stack: np.ndarray, grid: Grid) -> np.ndarray:
        """In place, from a stack scaled like `slices` to voxels on `grid` with the output's intensities."""
        voxels = self.plan.geometry.from_stack(stack)
        voxels *= np.float32(self.window.level)
        voxels += np.float32(self.window.floor - self.origin)
        if self.field and self.plan.bias == "restore":
            voxels *= self.field.on(grid)
        voxels += np.float32(self.origin)
        return voxels

    @property
    def lowest(self) -> float | None:
        """The least output value. It is above zero, so that `image > 0` selects what it did in the input."""
        return 1e-6 * self.window.level if self.non_negative else None


def prepare(image: SpatialImage, plan: Plan) -> Prepared:
    start, geometry = time.perf_counter(), plan.geometry
    voxels = nifti.read_voxels(image)
    missing, not_finite = fill_missing(voxels)
    non_negative = bool(voxels.min() >= 0)
    zeros = geometry.to_stack(voxels == 0)
    if not non_negative:  # among signed values a lone zero is chance; only a patch of them is a mask
        zeros = ndimage.binary_opening(zeros, np.ones((1, 3, 3)))
    window = Window.of(voxels)
    origin = _origin(voxels, window)
    signal = Window(origin, window.floor + window.level - origin).normalise(voxels)
    stack = geometry.to_stack(signal)
    gain, stripes = np.ones_like(signal), 0.0
    if plan.settings.destripe and (alternation := stripe_gain(stack)) is not None:
        geometry.to_stack(gain)[:] = alternation
        stripes = 2 * float(np.percentile(np.abs(alternation[foreground(stack)] - 1), 95))
    field = None
    if plan.bias != "skip":
        valid = ~(missing | geometry.from_stack(zeros))
        field = estimate_bias_field(signal / gain, valid, geometry.grid)
        gain *= field.on(geometry.grid)
    if field or stripes:
        voxels = (voxels - origin) / gain + origin
        window = Window.of(voxels)
    slices = np.ascontiguousarray(geometry.to_stack(window.normalise(voxels)))
    shift_mm, moved = _motion(slices, plan)
    quality = {
        "NonFiniteVoxels": not_finite,
        "StripePercent": round(100 * stripes, 2),
        "PacketShift": shift_mm,
        "MotionFlag": moved,
    }
    warnings = [f"Odd and even slices lie {shift_mm} mm apart in plane: the subject moved."] * moved
    warnings += [f"{not_finite} voxels were NaN or infinite, and were taken as background."] * bool(
        not_finite
    )
    seconds = time.perf_counter() - start
    return Prepared(
        plan, slices, window, origin, zeros, non_negative, field, quality, tuple(warnings), seconds
    )


def _origin(voxels: np.ndarray, window: Window) -> float:
    """The floor where it is air; but where the field of view holds only tissue, zero."""
    air = np.mean(voxels < window.floor + 0.1 * window.level)
    return window.floor if air > 0.1 or window.floor < 0 else 0.0


def _motion(slices: np.ndarray, plan: Plan) -> tuple[float | None, bool]:
    geometry, shift = plan.geometry, packet_shift(slices)
    if shift is None:
        return None, False
    pixels = float(np.hypot(*(shift * geometry.pixel)))
    return round(pixels * geometry.fine_spacing * plan.unit_mm, 3), pixels > max(
        MOTION_LIMIT, geometry.k / 10
    )

"""From a scan's voxels to clean slices of about 0..1: missing values, bad slices, stripes, motion and N4."""

import time
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from smore_bids.errors import about
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import IntensityScale, fill_missing, foreground, signal_scale
from smore_bids.image.resampling import resample_nearest
from smore_bids.pipeline.plan import Plan
from smore_bids.pipeline.provenance import BadSlice, Quality, ScanRecord
from smore_bids.pipeline.reference import WHOLE, share_kept
from smore_bids.preprocess.bad_slices import filled, find_bad_slices
from smore_bids.preprocess.motion import packet_shift
from smore_bids.preprocess.n4 import BiasField, estimate_bias_field
from smore_bids.preprocess.stripes import stripe_gain
from smore_bids.scan.source import Source

MOTION_LIMIT = 0.5
"""A shift between the packets of more than this many pixels, and 1/10 of the spacing, is flagged."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """`slices` is a stack scaled by `window`. `origin` is the value that stands for no signal."""

    plan: Plan
    slices: np.ndarray
    window: IntensityScale
    origin: float
    zeros: np.ndarray
    non_negative: bool
    field: BiasField | None
    record: ScanRecord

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
    def signal_scale(self) -> IntensityScale:
        """The scale on which no signal is 0, and tissue about 1."""
        return IntensityScale(self.origin, self.window.floor + self.window.level - self.origin)

    def with_input_zeros(self, voxels: np.ndarray, grid: Grid) -> np.ndarray:
        """In place: zero where the input is and beyond it, and above zero elsewhere if the input is."""
        geometry = self.plan.geometry
        if self.non_negative:
            np.maximum(voxels, np.float32(1e-6 * self.window.level), out=voxels)
        # The fine grid may reach a fraction of a voxel beyond the slices.
        extend = grid.matches(geometry.fine_grid)
        support = resample_nearest(geometry.from_stack(~self.zeros), geometry.grid, grid, extend=extend)
        np.copyto(voxels, 0, where=~support)
        return voxels


def prepare(source: Source, plan: Plan) -> list[Prepared]:
    """One for each echo in the file. They share the first one's bias field."""
    first, *others = source.read_stacks(plan.geometry.axis)
    prepared = _prepare_echo(first, source, plan, None)
    return [prepared, *(_prepare_echo(stack, source, plan, prepared.field) for stack in others)]


def _prepare_echo(stack: np.ndarray, source: Source, plan: Plan, field: BiasField | None) -> Prepared:
    start, geometry, warnings = time.perf_counter(), plan.geometry, []
    missing, not_finite = fill_missing(stack)
    if not_finite:
        warnings.append(f"{not_finite} voxels were NaN or infinite, and were taken as background.")
    non_negative, zeros = bool(stack.min() >= 0), stack == 0
    if not non_negative:  # among signed values a lone zero is chance; only a patch of them is a mask
        zeros = ndimage.binary_opening(zeros, np.ones((1, 3, 3)))
    scale = signal_scale(stack)
    if bad := find_bad_slices(scale.normalise(stack) * ~zeros):
        good = np.delete(np.arange(len(stack)), list(bad))
        between = [z for z in bad if good[0] < z < good[-1]]  # an empty end slice stays empty
        stack, zeros[between] = (
            filled(stack, list(bad)),
            filled((~zeros).astype(np.float32), list(bad))[between] < 0.5,
        )
        named = ", ".join(f"{z} ({fault})" for z, fault in bad.items())
        warnings.append(f"These slices were left out, counting from 0: {named}.")
    signal = scale.normalise(stack)
    kept = None
    if plan.settings.reference:
        tissue = geometry.from_stack(foreground(np.abs(signal)) & ~zeros)
        kept = round(share_kept(tissue, geometry.grid, plan.output, plan.settings.reference), 3)
        if kept < WHOLE:
            warnings.append(f"The reference holds only {kept:.0%} of the object; the rest is cut off.")
    gain, stripes = np.ones_like(signal), 0.0
    if plan.settings.destripe and (alternation := stripe_gain(signal)) is not None:
        gain = alternation
        stripes = 2 * float(np.percentile(np.abs(alternation[foreground(signal)] - 1), 95))
    if plan.bias != "skip":
        valid = geometry.from_stack(~(missing | zeros)) & ~_lesions(source, geometry.grid)
        field = field or estimate_bias_field(geometry.from_stack(signal / gain), valid, geometry.grid)
        gain *= geometry.to_stack(field.on(geometry.grid))
    if field or stripes:
        stack = (stack - scale.floor) / gain + scale.floor
    window = IntensityScale.of(stack)
    slices = np.ascontiguousarray(window.normalise(stack))
    shift_mm, moved = _motion(slices, plan)
    if moved:
        warnings.append(f"Odd and even slices lie {shift_mm} mm apart in plane: the subject moved.")
    record = ScanRecord(
        anisotropy_factor=round(geometry.k, 4),
        thick_axis=geometry.axis,
        input_shape=list(geometry.grid.shape),
        input_voxel_size=[float(f"{size * plan.unit_mm:.5g}") for size in geometry.grid.spacing],
        quality=Quality(
            non_finite_voxels=not_finite,
            bad_slices=[BadSlice(index=z, fault=fault) for z, fault in bad.items()],
            stripe_percent=round(100 * stripes, 2),
            packet_shift=shift_mm,
            motion_flag=moved,
            reference_coverage=kept,
        ),
        warnings=[*plan.warnings, *warnings],
        timings={"Prepare": time.perf_counter() - start},
    )
    return Prepared(plan, slices, window, scale.floor, zeros, non_negative, field, record)


def _lesions(source: Source, grid: Grid) -> np.ndarray:
    """The source's lesion masks on its grid, with a rim for the voxels that are only part lesion."""
    lesions = np.zeros(grid.shape, bool)
    for path in source.lesion_masks:
        with about(path):
            mask = nifti.open_image(path)
            lesions |= resample_nearest(nifti.read_voxels(mask) > 0, Grid.of(mask), grid)
    return ndimage.maximum_filter(lesions, 3) if lesions.any() else lesions


def _motion(slices: np.ndarray, plan: Plan) -> tuple[float | None, bool]:
    geometry, shift = plan.geometry, packet_shift(slices)
    if shift is None:
        return None, False
    pixels = float(np.hypot(*(shift * geometry.pixel)))
    moved = pixels > max(MOTION_LIMIT, geometry.k / 10)
    return round(pixels * geometry.fine_spacing * plan.unit_mm, 3), moved

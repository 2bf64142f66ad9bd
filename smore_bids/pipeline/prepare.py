"""From a scan's voxels to clean slices of about 0..1: missing values, bad slices, stripes and N4."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from smore_bids.errors import about
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid, SliceGeometry
from smore_bids.image.intensity import IntensityScale, fill_missing, find_signal_scale, foreground
from smore_bids.image.resampling import resample_nearest, resized
from smore_bids.pipeline.plan import Plan
from smore_bids.pipeline.provenance import BadSlice, Quality, ScanRecord
from smore_bids.pipeline.reference import WHOLE, share_kept
from smore_bids.preprocess.bad_slices import filled, find_bad_slices
from smore_bids.preprocess.n4 import BiasField, estimate_bias_field
from smore_bids.preprocess.resolution import working_geometry
from smore_bids.preprocess.stripes import stripe_gain
from smore_bids.scan.source import Source


@dataclass(frozen=True, eq=False)
class Prepared:
    """One acquired volume, ready for a method.

    `slices` has the thick axis first, lies on the working `geometry`, and is on `scale`. `detail` is what
    the stored pixels hold beyond that, on the output's scale, or None. `origin` is the value that stands
    for no signal, and `zeros` marks the input's exact zeros.
    """

    plan: Plan
    geometry: SliceGeometry
    slices: np.ndarray
    detail: np.ndarray | None
    scale: IntensityScale
    origin: float
    zeros: np.ndarray
    non_negative: bool
    field: BiasField | None
    record: ScanRecord

    def denormalised(self, stack: np.ndarray, grid: Grid) -> np.ndarray:
        """From a stack scaled like `slices` to new voxels on `grid`, with the output's intensities."""
        voxels = self.geometry.from_stack(stack) * np.float32(self.scale.level)
        voxels += np.float32(self.scale.floor - self.origin)
        if self.field and self.plan.bias == "restore":
            voxels *= self.field.on(grid)
        voxels += np.float32(self.origin)
        return voxels

    def with_input_zeros(self, voxels: np.ndarray, grid: Grid) -> np.ndarray:
        """In place: zero where the input is and beyond it, and above zero elsewhere if the input is."""
        geometry = self.plan.geometry
        if self.non_negative:
            np.maximum(voxels, np.float32(1e-6 * self.scale.level), out=voxels)
        own = grid.matches(geometry.fine_grid)  # which may reach a fraction of a voxel beyond the slices
        if not own or self.zeros.any():
            voxels *= resample_nearest(geometry.from_stack(~self.zeros), geometry.grid, grid, extend=own)
        return voxels


def prepare(source: Source, plan: Plan) -> list[Prepared]:
    """One for each echo in the file. They share the first one's bias field."""
    first, *others = source.read_stacks(plan.geometry.axis)
    prepared = _prepare_echo(first, source, plan, None)
    return [prepared, *(_prepare_echo(stack, source, plan, prepared.field) for stack in others)]


def _prepare_echo(stack: np.ndarray, source: Source, plan: Plan, field: BiasField | None) -> Prepared:
    start, stored = time.perf_counter(), plan.geometry
    missing, not_finite = fill_missing(stack)
    non_negative, zeros = bool(stack.min() >= 0), stack == 0
    if not non_negative:  # among signed values a lone zero is chance; only a patch of them is a mask
        zeros = ndimage.binary_opening(zeros, np.ones((1, 3, 3)))
    signal_scale = find_signal_scale(stack)
    stack -= np.float32(signal_scale.floor)
    stack /= np.float32(signal_scale.level)
    bad = _replace_bad_slices(stack, zeros)
    coverage = _reference_coverage(stack, zeros, plan)
    least = plan.output.spacing.min() / stored.fine_spacing
    geometry = working_geometry(stack, stored, least, by_content=plan.settings.method.models_acquisition)
    signal, detail = stack, None
    if geometry is not stored:
        signal = resized(stack, geometry.stack_shape)
        if geometry.fine_spacing > 1.01 * plan.output.spacing.min():
            detail = stack - resized(signal, stack.shape)
    stripes = 0.0
    if plan.settings.destripe and (gain := stripe_gain(signal)) is not None:
        stripes = 2 * float(np.percentile(np.abs(gain[foreground(signal)] - 1), 95))
        signal /= gain
        if detail is not None:
            detail /= resized(gain, stack.shape)
    if plan.bias != "skip":
        valid = resample_nearest(stored.from_stack(~(missing | zeros)), stored.grid, geometry.grid)
        valid &= ~_lesions(source, geometry.grid)
        field = field or estimate_bias_field(geometry.from_stack(signal), valid, geometry.grid)
        signal /= geometry.to_stack(field.on(geometry.grid))
        if detail is not None and plan.bias == "correct":
            detail /= stored.to_stack(field.on(stored.grid))
    if detail is not None:
        detail *= np.float32(signal_scale.level)
    inner = IntensityScale.of(signal)
    slices = np.ascontiguousarray(inner.normalise(signal))
    scale = IntensityScale(
        signal_scale.floor + inner.floor * signal_scale.level, inner.level * signal_scale.level
    )
    quality = Quality(
        non_finite_voxels=not_finite,
        bad_slices=bad,
        stripe_percent=round(100 * stripes, 2),
        reference_coverage=coverage,
    )
    record = ScanRecord(
        anisotropy_factor=round(stored.k, 4),
        thick_axis=stored.axis,
        input_shape=list(stored.grid.shape),
        input_voxel_size=[float(f"{size * plan.unit_mm:.5g}") for size in stored.grid.spacing],
        working_pixel_size=float(f"{geometry.fine_spacing * plan.unit_mm:.4g}"),
        quality=quality,
        warnings=[*plan.warnings, *_warnings(quality)],
        timings={"Prepare": time.perf_counter() - start},
    )
    return Prepared(
        plan, geometry, slices, detail, scale, signal_scale.floor, zeros, non_negative, field, record
    )


def _replace_bad_slices(stack: np.ndarray, zeros: np.ndarray) -> list[BadSlice]:
    """In place, in both arrays. An empty slice at an end keeps its zeros."""
    if bad := find_bad_slices(stack * ~zeros):
        good = np.delete(np.arange(len(stack)), list(bad))
        between = [z for z in bad if good[0] < z < good[-1]]
        filled(stack, list(bad))
        zeros[between] = filled((~zeros).astype(np.float32), list(bad))[between] < 0.5
    return [BadSlice(index=z, fault=fault) for z, fault in bad.items()]


def _reference_coverage(signal: np.ndarray, zeros: np.ndarray, plan: Plan) -> float | None:
    if not plan.settings.reference:
        return None
    tissue = plan.geometry.from_stack(foreground(np.abs(signal)) & ~zeros)
    return round(share_kept(tissue, plan.geometry.grid, plan.output, plan.settings.reference), 3)


def _warnings(quality: Quality) -> Iterator[str]:
    if quality.non_finite_voxels:
        yield f"{quality.non_finite_voxels} voxels were NaN or infinite, and were taken as background."
    if quality.bad_slices:
        named = ", ".join(f"{each.index} ({each.fault})" for each in quality.bad_slices)
        yield f"These slices were left out and filled from the rest, counting from 0: {named}."
    if (coverage := quality.reference_coverage or 1) < WHOLE:
        yield f"The reference holds only {coverage:.0%} of the object; the rest is cut off."


def _lesions(source: Source, grid: Grid) -> np.ndarray:
    """The source's lesion masks on its grid, with a rim for the voxels that are only part lesion."""
    lesions = np.zeros(grid.shape, bool)
    for path in source.lesion_masks:
        with about(path):
            mask = nifti.open_image(path)
            lesions |= resample_nearest(nifti.read_voxels(mask) > 0, Grid.of(mask), grid)
    return ndimage.maximum_filter(lesions, 3) if lesions.any() else lesions

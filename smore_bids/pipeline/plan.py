"""Everything that is decided about a scan from its header, before any voxel is read."""

import math
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from smore_bids.errors import BadDataError, about
from smore_bids.image import nifti
from smore_bids.image.geometry import (
    TOLERANCE,
    Grid,
    SliceGeometry,
    find_thick_axis,
    header_warnings,
    millimetres_per_unit,
)
from smore_bids.pipeline.profile_choice import BELIEVABLE, ProfileChoice, nominal_choice, read_profile
from smore_bids.scan.metadata import BiasPolicy, Metadata
from smore_bids.settings import Settings


@dataclass(frozen=True, eq=False)
class Plan:
    """`space` is an image with no data, whose space codes and units the output takes."""

    settings: Settings
    geometry: SliceGeometry
    unit_mm: float
    choice: ProfileChoice
    bias: BiasPolicy
    output: Grid
    space: SpatialImage
    carried: dict[str, Any]
    warnings: tuple[str, ...]

    @property
    def spacing_mm(self) -> float:
        return self.geometry.slice_spacing * self.unit_mm

    @property
    def output_bytes(self) -> int:
        """Before compression."""
        return math.prod(self.output.shape) * np.dtype(self.settings.output_dtype).itemsize

    def describe(self) -> str:
        choice, shape = self.choice, "x".join(map(str, self.output.shape))
        return (
            f"axis {self.geometry.axis}, k = {self.geometry.k:.3g}, thickness "
            f"{choice.profile.width * self.spacing_mm:.3g} mm (from the {choice.thickness_source}), "
            f"output {shape}"
        )


def make_plan(
    image: SpatialImage, metadata: Metadata, settings: Settings, *, in_dataset: bool = False
) -> Plan:
    grid, unit = Grid.of(image), millimetres_per_unit(image)
    # Only what was said of this very scan can show that seemingly isotropic voxels are overlapping slices.
    for_this_scan = None if in_dataset else settings.slice_thickness
    stated = for_this_scan or metadata.without_inherited().number("SliceThickness")
    geometry = find_thick_axis(grid, stated and stated / unit, _stated_axis(image, metadata))
    geometry.require_within_limits()
    choice, doubts = _nominal_profile(metadata, settings, geometry.slice_spacing * unit)
    output, space = geometry.fine_grid, image
    if settings.output_resolution:
        output = grid.with_spacing(np.full(3, settings.output_resolution / unit))
    elif settings.reference:
        space = nifti.open_image(settings.reference)
        output = _reference_grid(space, grid, unit)
    policies: dict[bool | None, BiasPolicy] = {None: metadata.bias, True: "correct", False: "skip"}
    return Plan(
        settings=settings,
        geometry=geometry,
        unit_mm=unit,
        choice=choice,
        bias=policies[settings.n4],
        output=output.require_within_limit(),
        space=nifti.image_like(np.zeros((1, 1, 1), np.float32), np.eye(4), space),
        carried=metadata.carried(),
        warnings=(*header_warnings(image), *doubts),
    )


def _stated_axis(image: SpatialImage, metadata: Metadata) -> int | None:
    in_header = image.header.get_dim_info()[2] if isinstance(image.header, nib.Nifti1Header) else None
    by_convention = None if metadata.partitions else 2  # converters leave 2-D slices on the last axis
    if np.ptp(spacing := Grid.of(image).spacing) > TOLERANCE * spacing.min():
        by_convention = None
    return next((axis for axis in (metadata.slice_axis, in_header, by_convention) if axis is not None), None)


def _nominal_profile(
    metadata: Metadata, settings: Settings, spacing: float
) -> tuple[ProfileChoice, list[str]]:
    if settings.slice_profile_file:
        return ProfileChoice(read_profile(settings.slice_profile_file, spacing), "file", "file"), []
    width, source, doubts = 1.0, "spacing", []
    if settings.slice_thickness:
        width, source = settings.slice_thickness / spacing, "flag"
        if not 0.1 <= width <= BELIEVABLE[1] * (1 + TOLERANCE):
            raise BadDataError(
                f"a slice thickness of {settings.slice_thickness:g} mm is outside 0.1 to {BELIEVABLE[1]:g} "
                f"times its slice spacing of {spacing:.4g} mm"
            )
    elif (thickness := metadata.number("SliceThickness")) is not None:
        own = "SliceThickness" in metadata.own
        # A shared sidecar may describe another protocol, so it must fit closely or give this very spacing.
        same_spacing = own or math.isclose(
            metadata.number("SpacingBetweenSlices") or 0, spacing, rel_tol=0.01
        )
        low, high = BELIEVABLE if same_spacing else (0.6, 1.0)
        if low * (1 - TOLERANCE) <= thickness / spacing <= high * (1 + TOLERANCE):
            width, source = thickness / spacing, "sidecar"
        else:
            doubts.append(
                f"The {'sidecar' if own else 'inherited'} SliceThickness of {thickness:g} mm does not fit "
                f"slices {spacing:.4g} mm apart, so the spacing was used."
            )
            metadata = metadata.without_inherited()
    return nominal_choice(
        settings.slice_profile, round(width, 4), source, partitions=metadata.partitions
    ), doubts


def _reference_grid(reference: SpatialImage, grid: Grid, unit_mm: float) -> Grid:
    with about(reference.get_filename()):
        target = Grid.of(reference)
        if millimetres_per_unit(reference) != unit_mm:
            raise BadDataError("the reference and the scan have different units of length")
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * grid.shape - 0.5
        reached = nib.affines.apply_affine(np.linalg.solve(target.affine, grid.affine), corners)
        if (reached.max(0) < 0).any() or (reached.min(0) > np.array(target.shape) - 1).any():
            raise BadDataError("the reference does not overlap the scan; register them first")
    return target

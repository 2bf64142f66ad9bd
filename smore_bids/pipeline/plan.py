"""Everything that is decided about a scan from its header, before any voxel is read."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from smore_bids._support.json_value import Json
from smore_bids.errors import BadDataError
from smore_bids.image import nifti
from smore_bids.image.geometry import TOLERANCE, Grid, SliceGeometry
from smore_bids.image.space import Space
from smore_bids.pipeline.profile_choice import BELIEVABLE, ProfileChoice, nominal_choice, read_profile
from smore_bids.pipeline.reference import reference_grid
from smore_bids.scan.metadata import Metadata
from smore_bids.scan.source import Source
from smore_bids.scan.thick_axis import find_thick_axis
from smore_bids.settings import Settings

BiasPolicy = Literal["correct", "restore", "skip"]
"""N4's field is divided out; or divided out and multiplied back; or not estimated."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What will be done to one scan. `packets` holds each number of packets that motion correction tries."""

    settings: Settings
    geometry: SliceGeometry
    unit_mm: float
    choice: ProfileChoice
    bias: BiasPolicy
    output: Grid
    space: Space
    echoes: int
    packets: tuple[int, ...]
    carried: dict[str, Json]
    warnings: tuple[str, ...]

    @property
    def spacing_mm(self) -> float:
        return self.geometry.slice_spacing * self.unit_mm

    @property
    def output_bytes(self) -> int:
        """Before compression."""
        return self.echoes * math.prod(self.output.shape) * np.dtype(self.settings.output_dtype).itemsize

    def describe(self) -> str:
        choice, shape = self.choice, "x".join(map(str, self.output.shape))
        return (
            f"axis {self.geometry.axis}, k = {self.geometry.k:.3g}, thickness "
            f"{choice.profile.width * self.spacing_mm:.3g} mm (from the {choice.thickness_source}), "
            f"output {shape}"
        )


def make_plan(source: Source, settings: Settings) -> Plan:
    """It raises `UnsuitableScanError` for an image that is no thick-slice scan."""
    kind, image, metadata = source.require_anatomical().kind, source.open(), source.metadata
    # Only what was said of this very scan can show that seemingly isotropic voxels are overlapping slices.
    geometry = find_thick_axis(image, metadata, None if source.root else settings.slice_thickness)
    geometry.require_within_limits()
    grid, space = geometry.grid, Space.of(image)
    choice, doubts = _nominal_profile(metadata, settings, geometry.slice_spacing * space.unit_mm)
    output = geometry.fine_grid
    if settings.output_resolution:
        output = grid.with_spacing(np.full(3, settings.output_resolution / space.unit_mm))
    elif settings.reference:
        output = reference_grid(settings.reference, grid, space.unit_mm)
    policies: dict[bool | None, BiasPolicy] = {None: "restore", True: "correct", False: "skip"}
    return Plan(
        settings=settings,
        geometry=geometry,
        unit_mm=space.unit_mm,
        choice=choice,
        bias="skip" if kind == "map" else policies[settings.n4],
        output=output.require_within_limit(),
        space=space,
        echoes=nifti.volume_count(image),
        packets=_packets(metadata, settings, geometry.slices) if choice.profile.shape != "truncation" else (),
        carried=metadata.carried() | {"SpatialReference": _spatial_reference(source)},
        warnings=(*space.warnings(output.affine), *doubts),
    )


def _packets(metadata: Metadata, settings: Settings, slices: int) -> tuple[int, ...]:
    if not (settings.motion_correction and settings.method.models_acquisition) or metadata.three_dimensional:
        return ()
    return (known,) if (known := metadata.packets(slices)) else (2, 3, 4)


def _spatial_reference(source: Source) -> str:
    """The source's own, unless that is a link within its dataset, which would dangle from ours."""
    given = source.metadata.get("SpatialReference")
    if isinstance(given, str) and given.startswith(("http://", "https://")):
        return given
    return source.uri if source.root else "orig"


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

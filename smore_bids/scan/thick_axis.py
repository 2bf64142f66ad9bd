"""Which axis of a scan is thick, from its voxel sizes, its sidecar and its header."""

import math

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from smore_bids.errors import BadDataError, UnsuitableScanError
from smore_bids.image.geometry import MIN_K, TOLERANCE, Grid, SliceGeometry
from smore_bids.image.space import Space
from smore_bids.scan.metadata import Metadata

_THICK = MIN_K * (1 - TOLERANCE)
_MOST_OVERLAP = {True: 4.0, False: 2.0}
"""How many spacings thick a scanner makes its slices at most, by whether the acquisition is 3-D."""


def find_thick_axis(image: SpatialImage, metadata: Metadata, thickness: float | None = None) -> SliceGeometry:
    """The voxel sizes decide where they can. `thickness`, in mm, is the user's word for this very scan.

    A scan with no thick axis is unsuitable. One whose own sidecar names another axis is refused.
    """
    grid, own = Grid.of(image), metadata.without_inherited()
    spacing = grid.spacing * Space.of(image).unit_mm
    sizes = " x ".join(f"{size:.3g}" for size in spacing)
    finest, middle, coarsest = np.sort(spacing)
    if 1 in grid.shape:
        raise UnsuitableScanError("has one slice, like a localizer; at least two are needed")
    if coarsest >= _THICK * middle:
        axis = int(spacing.argmax())
        for key, stated in _stated_axes(grid, own).items():
            if stated != axis:
                # A 3-D scan may well be coarsest along its phase-encoding axis.
                refusal = UnsuitableScanError if metadata.partitions else BadDataError
                raise refusal(f"is coarsest along axis {axis} ({sizes}), but its {key} gives axis {stated}")
    elif coarsest >= _THICK * finest:
        axis = _stated_axis(image, metadata, sizes)
        if spacing[axis] < _THICK * finest:
            raise UnsuitableScanError(f"has no single thick axis (voxels of {sizes})")
    elif (thickness or own.number("SliceThickness") or 0) < _THICK * finest:
        raise UnsuitableScanError(f"is nearly isotropic already (voxels of {sizes})")
    else:
        if not thickness:
            _require_as_acquired(metadata, coarsest, isotropic=True)
        axis = _stated_axis(image, metadata, sizes)
    if not thickness:
        _require_as_acquired(metadata, spacing[axis], isotropic=False)
    return SliceGeometry(grid, axis)


def _stated_axes(grid: Grid, metadata: Metadata) -> dict[str, int]:
    """The slice axis, by each sidecar field that gives one."""
    axes, direction = {}, str(metadata.get("SliceEncodingDirection")).lower().rstrip("-")
    if direction in ("i", "j", "k"):
        axes["SliceEncodingDirection"] = "ijk".index(direction)
    if len(cosines := metadata.numbers("ImageOrientationPatientDICOM")) == 6:
        normal = np.cross(cosines[:3], cosines[3:]) * (-1, -1, 1)  # from DICOM's LPS to NIfTI's RAS
        alignment = np.abs(normal @ grid.affine[:3, :3] / grid.spacing)
        if alignment.max() > 0.9:
            axes["ImageOrientationPatientDICOM"] = int(alignment.argmax())
    return axes


def _stated_axis(image: SpatialImage, metadata: Metadata, sizes: str) -> int:
    """For a grid that does not show it."""
    grid = Grid.of(image)
    stated = _stated_axes(grid, metadata.without_inherited()) or _stated_axes(grid, metadata)
    if len(set(stated.values())) > 1:
        raise BadDataError("its " + ", but its ".join(f"{key} gives axis {at}" for key, at in stated.items()))
    if stated:
        return stated.popitem()[1]
    # Converters leave 2-D slices as they were. They reorient a 3-D scan, and leave its dim_info stale.
    header, (finest, middle, coarsest) = image.header, np.sort(grid.spacing)
    in_header = header.get_dim_info()[2] if isinstance(header, nib.Nifti1Header) else None
    if in_header is not None and not metadata.three_dimensional:
        return int(in_header)
    if coarsest > middle * (1 + TOLERANCE) and middle < finest * (1 + TOLERANCE):
        return int(grid.spacing.argmax())
    if coarsest < finest * (1 + TOLERANCE) and not metadata.three_dimensional:
        return 2
    raise UnsuitableScanError(
        f"has no single thick axis that its voxels ({sizes}) or its sidecar show; set SliceEncodingDirection"
    )


def _require_as_acquired(metadata: Metadata, spacing: float, *, isotropic: bool) -> None:
    """Refuse a scan that was interpolated along its slices after the scanner, and kept its sidecar."""
    own = metadata.without_inherited()
    thickness, acquired = own.number("SliceThickness") or 0, own.number("SpacingBetweenSlices") or 0
    # Scanners interpolate partitions two- or fourfold, and some then report the spacing from before.
    zero_filled = metadata.partitions and any(
        math.isclose(acquired, factor * spacing, rel_tol=0.02) for factor in (2, 4)
    )
    moved = min(acquired, thickness) >= _THICK * spacing and not zero_filled
    confirmed = math.isclose(acquired, spacing, rel_tol=0.02)
    too_thick = thickness > _MOST_OVERLAP[confirmed or metadata.partitions] * spacing * 1.02
    if moved or (isotropic and too_thick):
        raise UnsuitableScanError(
            f"was resampled already: its sidecar has slices of {thickness:g} mm, but they lie "
            f"{spacing:.3g} mm apart; enhance the scan as it was acquired"
        )

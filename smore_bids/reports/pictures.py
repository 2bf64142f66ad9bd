"""The volumes that a page's viewer steps through, each as one JPEG sheet of its slices."""

import base64
import io
import math
from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from PIL import Image

from smore_bids._support.record import Record
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid, SliceGeometry
from smore_bids.image.intensity import IntensityScale, fill_missing
from smore_bids.image.resampling import resample, resample_linear, spline_matrices
from smore_bids.image.space import Space
from smore_bids.reports.face_exclusion import showable_region

_MOST_VOXELS, _MOST_BYTES = 4_500_000, 2_000_000
_BLOCK = 8
ADDED_GAIN = 4
"""How much the picture of what a guide added is amplified."""


class Layer(Record):
    """Slices in rows of `columns`, as a data URI. Each takes up whole JPEG blocks, `cell` pixels in all."""

    shape: list[int]
    cell: list[int]
    columns: int
    sheet: str


class Pictures(Record):
    """All layers fill one box, with the thick axis first.

    `affine` leads from the result layer's voxels to mm, and `orientation` gives the world axis that each
    array axis follows, and in which direction.
    """

    layers: dict[str, Layer]
    affine: list[list[float]]
    orientation: list[list[int]]
    field_range: list[float] | None = None
    output_sha256: str | None = None


@dataclass(frozen=True, eq=False)
class Subject:
    """The images of one result, on any grids. `motion` leads from the source's world to the guide's."""

    source: SpatialImage
    axis: int
    result: SpatialImage
    field: SpatialImage | None = None
    unguided: SpatialImage | None = None
    guide: SpatialImage | None = None
    motion: np.ndarray | None = None
    faceless: bool = False


def draw(subject: Subject) -> Pictures:
    """What lies outside the region is black in the data itself, not merely hidden by the page."""
    geometry = SliceGeometry(Grid.of(subject.source), subject.axis)
    stack, grid = geometry.to_stack(_first_volume(subject.source)), geometry.stacked.grid
    region = None if subject.faceless else showable_region(stack, grid)
    box = grid.around(region.on(grid) if region else stack != 0)
    pixel = max(geometry.fine_spacing, float(np.cbrt(np.prod(box.spacing * box.shape) / _MOST_VOXELS)))
    extent = box.spacing * box.shape
    fine = box.with_spacing(extent / np.maximum(np.rint(extent / pixel), 1))
    thick = box.with_spacing(np.r_[box.spacing[0], fine.spacing[1:]])
    inside, inside_slices = (
        region.on(each) if region else np.ones(each.shape, bool) for each in (fine, thick)
    )
    floor = IntensityScale.of(stack).floor
    acquired, result = resample(stack, grid, thick) - floor, _on(subject.result, fine)
    white = _white(acquired, inside_slices)
    levels = {"input": acquired / white * inside_slices, "result": (result - floor) / white * inside}
    if subject.unguided:
        plain = _on(subject.unguided, fine)
        levels["added"] = (0.5 + ADDED_GAIN * (result - plain) / white) * inside
    if subject.guide and subject.motion is not None:
        guide = _on(subject.guide, fine.after(subject.motion))
        levels["guide"] = guide / _white(guide, inside) * inside
    field_range = None
    if subject.field:
        coarse = box.with_spacing(extent / np.minimum(box.shape, 24))
        gain = resample_linear(nifti.read_voxels(subject.field), Grid.of(subject.field), coarse)
        levels["field"], field_range = (np.log2(gain) + 1) / 2, [float(gain.min()), float(gain.max())]
    for quality in (90, 80, 65, 40, 15):
        layers = {name: _layer(values, quality) for name, values in levels.items()}
        if sum(len(layer.sheet) for layer in layers.values()) < 4 / 3 * _MOST_BYTES:
            break
    return Pictures(
        layers=layers,
        affine=(fine.affine[:3] * Space.of(subject.source).unit_mm).round(5).tolist(),
        orientation=nib.io_orientation(fine.affine).astype(int).tolist(),
        field_range=field_range,
    )


def _first_volume(image: SpatialImage) -> np.ndarray:
    voxels = nifti.read_volumes(image)[..., 0]
    fill_missing(voxels)
    return voxels


def _on(image: SpatialImage, grid: Grid) -> np.ndarray:
    """An oblique grid is reached linearly, since a spline would take seconds."""
    own = Grid.of(image)
    return (resample_linear if spline_matrices(own, grid) is None else resample)(
        _first_volume(image), own, grid
    )


def _white(values: np.ndarray, inside: np.ndarray) -> float:
    return float(1.1 * np.percentile(values[inside][::5], 99.5)) or 1.0


def _layer(levels: np.ndarray, quality: int) -> Layer:
    count, height, width = levels.shape
    columns = math.ceil(math.sqrt(count))
    padding = [(0, -count % columns), (0, -height % _BLOCK), (0, -width % _BLOCK)]
    cells = np.pad((levels.clip(0, 1) * 255).round().astype(np.uint8), padding, "edge")
    sheet = cells.reshape(-1, columns, *cells.shape[1:]).swapaxes(1, 2).reshape(-1, columns * cells.shape[2])
    Image.fromarray(sheet).save(buffer := io.BytesIO(), "jpeg", quality=quality, optimize=True)
    uri = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return Layer(shape=[count, height, width], cell=list(cells.shape[1:]), columns=columns, sheet=uri)

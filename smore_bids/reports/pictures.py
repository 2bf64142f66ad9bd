"""A scan's two through-plane views: the input, its B-spline interpolation, the result and the bias field."""

import base64
import io
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from PIL import Image
from scipy import ndimage

from smore_bids.image import nifti
from smore_bids.image.geometry import Grid, SliceGeometry
from smore_bids.image.intensity import IntensityScale, fill_missing
from smore_bids.image.space import Space
from smore_bids.reports.face_exclusion import Ball, inner_ball

_PLANES = ("Sagittal", "Coronal", "Axial")
_OFF_CENTRE = 0.15  # of the radius; the middle of a brain is the fissure, which shows little
_MAX_SIDE = 400
# Blue where the field is a half or less, white at 1, red at 2 or more.
_FIELD_COLOURS = np.array([(33, 102, 172), (247, 247, 247), (178, 24, 43)])


def draw(
    source: SpatialImage, result: SpatialImage, field: SpatialImage | None, *, axis: int
) -> dict[str, Any]:
    """PNG pictures as data URIs, with their labels. `result` and `field` may lie on any grid."""
    geometry, voxels = SliceGeometry(Grid.of(source), axis), nifti.read_volumes(source)[..., 0]
    fill_missing(voxels)
    ball, floor = inner_ball(voxels, geometry), IntensityScale.of(voxels).floor
    enhanced = nifti.read_volumes(result)[..., 0]
    views, gains = [], []
    for normal in sorted({0, 1, 2} - {axis}):
        points, inside, labels = _plane(geometry, ball, normal)

        world = nib.affines.apply_affine(geometry.fine_grid.affine, points)
        gain = _sample(nifti.read_voxels(field), field, world, 1) if field else np.ones(inside.shape)
        panels = {
            "input": (_sample(voxels, source, world, 0) - floor),
            "bspline": (_sample(voxels, source, world, 3) - floor),
            "result": _sample(enhanced, result, world, 1, "grid-constant") - floor,
        }
        white = 1.1 * np.percentile(panels["input"][inside], 99.5) or 1
        pictures = {name: _png(255 * panel / white, inside) for name, panel in panels.items()}
        if field:
            colours = [np.interp(np.log2(gain), (-1, 0, 1), channel) for channel in _FIELD_COLOURS.T]
            pictures["field"] = _png(np.stack(colours, -1), inside[..., None])
            gains += [float(gain[inside].min()), float(gain[inside].max())]
        views.append(labels | pictures)
    return {
        "views": views,
        "diameter": 2 * ball.radius * Space.of(source).unit_mm,
        "field_range": [min(gains), max(gains)] if gains else None,
    }


def _plane(geometry: SliceGeometry, ball: Ball, normal: int) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The fine grid's indices of a cut through the ball, upright; which of them lie within; and labels."""
    grid = geometry.fine_grid
    centre = nib.affines.apply_affine(np.linalg.solve(grid.affine, geometry.grid.affine), ball.centre)
    reach = np.maximum(ball.radius / grid.spacing, 1)
    ranges = [
        np.arange(max(np.ceil(middle - far), 0), min(np.floor(middle + far) + 1, size))
        for middle, far, size in zip(centre, reach, grid.shape, strict=True)
    ]
    ranges[normal] = np.rint(centre + _OFF_CENTRE * reach).clip(0, np.array(grid.shape) - 1)[[normal]]
    points = np.stack(np.meshgrid(*ranges, indexing="ij"), -1)
    orientation = nib.io_orientation(grid.affine)
    facing = int(orientation[normal, 0])
    upright = np.rot90(nib.apply_orientation(points, orientation).squeeze(facing))
    across, up = sorted({0, 1, 2} - {facing})
    spacing = grid.spacing[orientation[:, 0].argsort()]
    inside = np.square((upright - centre) / reach).sum(-1) <= 1
    # A thin slab that stands upright gets black sides, or it would tower over the page.
    sides = (max(round((len(inside) * spacing[up] / spacing[across] - inside.shape[1]) / 2), 0),) * 2
    upright, inside = np.pad(upright, [(0, 0), sides, (0, 0)], "edge"), np.pad(inside, [(0, 0), sides])
    labels = {
        "plane": _PLANES[facing],
        "right": "RAS"[across],
        "top": "RAS"[up],
        "aspect": float(upright.shape[1] * spacing[across] / (upright.shape[0] * spacing[up])),
    }
    return upright, inside, labels


def _sample(
    array: np.ndarray, image: SpatialImage, world: np.ndarray, order: int, beyond: str = "nearest"
) -> np.ndarray:
    """Only the box around the points is read, since a spline filter over a whole volume takes seconds."""
    at, last = nib.affines.apply_affine(np.linalg.inv(image.affine), world), np.array(array.shape) - 1
    margin = np.where(np.ptp(at, axis=(0, 1)) > 1e-3, 8, 1)
    low = (np.floor(at.min((0, 1))).astype(int) - margin).clip(0, last)
    high = (np.ceil(at.max((0, 1))).astype(int) + margin).clip(0, last)
    box = array[tuple(map(slice, low, high + 1))]
    return ndimage.map_coordinates(box, np.moveaxis(at - low, -1, 0), np.float32, order, beyond)


def _png(levels: np.ndarray, inside: np.ndarray) -> str:
    """What lies outside the ball is black in the file itself, not merely hidden by the page."""
    picture, buffer = Image.fromarray((levels.clip(0, 255) * inside).round().astype(np.uint8)), io.BytesIO()
    picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
    picture.save(buffer, "png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"

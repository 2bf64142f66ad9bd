"""A mask or a label map on the grid of another image."""

import numpy as np

from smore_bids.errors import BadDataError, about
from smore_bids.image.geometry import Grid
from smore_bids.image.labels import read_labels, resample_labels
from smore_bids.pipeline.copy_tasks import MoveMask
from smore_bids.pipeline.provenance import AlignmentRecord, Provenance
from smore_bids.pipeline.result import Result, describe_copy


def moved_mask(task: MoveMask, grid: Grid, alignment: AlignmentRecord | None = None) -> Result:
    """With an `alignment`, the mask takes the motion of the scan that it belongs to."""
    with about(task.source.path):
        image = task.source.open()
        labels, own = read_labels(image), Grid.of(image)
        moved = resample_labels(labels, own, grid.after(np.array(alignment.motion)) if alignment else grid)
        if labels.any() and not moved.any():
            raise BadDataError("lies wholly outside the image that it should match")
    change = (
        np.count_nonzero(moved)
        * np.linalg.det(grid.affine)
        / (np.count_nonzero(labels) * np.linalg.det(own.affine) or 1)
    )
    warnings = [
        f"Its volume changed by {abs(change) - 1:+.0%}: it leaves the grid, or has parts under a voxel."
    ]
    reference = alignment.reference if alignment else task.other_inputs[0].uri
    record = describe_copy(task.source, grid, task.space, task.settings, reference).updated(
        Provenance(
            description="Mask or label map, moved to another grid by smore-bids.",
            method="mask",
            warnings=warnings if labels.any() and abs(abs(change) - 1) > 0.03 else [],
        ),
        Provenance(alignment=alignment) if alignment else Provenance(),
    )
    return Result(task.space.image(moved, grid.affine), record)

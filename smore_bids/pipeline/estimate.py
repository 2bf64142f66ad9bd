"""The fine volume that a method estimated from one scan, before it gets the user's scale and grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import (
    along_axes,
    axis_order,
    cosine_matrix,
    resample,
    resample_linear,
    spline_matrices,
)
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.provenance import Provenance, ScanRecord
from smore_bids.pipeline.volume import Volume

if TYPE_CHECKING:  # a run with no work to do never loads torch
    from smore_bids.methods.packet_poses import PacketPoses


@dataclass(frozen=True, eq=False)
class Estimate:
    """`volume` has the thick axis first, and the working pixels and the scale of the prepared slices.

    `record` is about this scan, and `procedure` about how the method ran. `checkpoints` holds the
    content of each fine-tuned network's weights file, by role. `acquired` is `prepared` before
    its packets were brought from their `poses` to the mean one. `error` is the expected error of
    `volume`, if that was asked for.
    """

    prepared: Prepared
    volume: np.ndarray
    profile: SliceProfile
    record: ScanRecord
    procedure: Provenance
    checkpoints: dict[str, bytes]
    acquired: Prepared
    poses: "PacketPoses | None"
    error: np.ndarray | None

    @cached_property
    def as_volume(self) -> Volume:
        prepared, stored = self.prepared, self.prepared.plan.geometry.stacked
        blank = ndimage.minimum_filter(prepared.zeros, (1, 3, 3))  # a lone zero is only dark
        return Volume(self.volume, prepared.geometry.stacked.fine_grid, stored.grid, ~blank)

    def render(self, grid: Grid) -> np.ndarray:
        """The voxels on any grid, with the input's scale and zeros."""
        prepared, stored = self.prepared, self.prepared.plan.geometry
        working, parallel = prepared.geometry.fine_grid, grid
        if spline_matrices(stored.grid, grid) is None:  # an oblique grid is reached by way of our own axes
            parallel = stored.grid.with_spacing(
                np.maximum(stored.fine_grid.spacing, grid.spacing.min() / 1.5)
            )
        voxels = prepared.denormalised(self.volume, working)
        if prepared.detail is None:
            voxels = voxels if parallel.matches(working) else resample(voxels, working, parallel)
        else:
            voxels = self._with_detail(voxels, prepared.detail, parallel)
        return prepared.with_input_zeros(
            voxels if parallel is grid else resample(voxels, parallel, grid), grid
        )

    def render_error(self, grid: Grid) -> np.ndarray:
        """The expected error on any grid, in the output's units."""
        assert self.error is not None
        prepared, working = self.prepared, self.prepared.geometry.fine_grid
        error = prepared.denormalised(self.volume + self.error, working) - prepared.denormalised(
            self.volume, working
        )
        return prepared.with_input_zeros(resample_linear(error, working, grid), grid)

    def _with_detail(self, voxels: np.ndarray, detail: np.ndarray, grid: Grid) -> np.ndarray:
        """The working volume plus the interpolated detail, summed as the last axis grows to the output's."""
        stored, working = self.prepared.plan.geometry, self.prepared.geometry.fine_grid
        axis = stored.axis
        in_plane, across = (spline_matrices(source, grid) or [] for source in (stored.grid, working))
        between, finer = in_plane[axis], across[axis]
        in_plane[axis] = None
        magnified = [
            None if i == axis else _after(matrix, cosine_matrix(working.shape[i], stored.grid.shape[i]))
            for i, matrix in enumerate(in_plane)
        ]
        parts = [along_axes(voxels, magnified), along_axes(stored.from_stack(detail), in_plane)]
        weights = [
            np.eye(part.shape[axis]) if matrix is None else matrix
            for part, matrix in zip(parts, (finer, between), strict=True)
        ]
        joined = np.concatenate([np.moveaxis(part, axis, 0) for part in parts])
        del parts
        return stored.from_stack(along_axes(joined, [np.hstack(weights), None, None])).transpose(
            axis_order(stored.grid, grid)
        )


def _after(second: np.ndarray | None, first: np.ndarray) -> np.ndarray:
    return first if second is None else second @ first

"""The fine volume that a method estimated from one scan, before it gets the user's scale and grid."""

from dataclasses import dataclass

import numpy as np

from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.provenance import Provenance, ScanRecord


@dataclass(frozen=True, eq=False)
class Estimate:
    """`volume` has the thick axis first and the scale of the prepared slices.

    `record` is about this scan, and `procedure` about how the method ran. `checkpoints` holds the
    content of each fine-tuned network's weights file, by role.
    """

    prepared: Prepared
    volume: np.ndarray
    profile: SliceProfile
    record: ScanRecord
    procedure: Provenance
    checkpoints: dict[str, bytes]

    def render(self, grid: Grid) -> np.ndarray:
        """The voxels on any grid, with the input's scale and zeros."""
        prepared = self.prepared
        geometry = prepared.plan.geometry
        voxels = prepared.denormalise(self.volume.copy(), geometry.fine_grid)
        if not grid.matches(geometry.fine_grid):
            voxels = resample(voxels, geometry.fine_grid, grid)
        return prepared.with_input_zeros(voxels, grid)

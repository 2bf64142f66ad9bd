"""The rigid poses of an interleaved scan's packets.

Slice s belongs to packet s mod n. Positions are (z, y, x), in fine samples from the middle of the stack.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from smore_bids.methods.fine_registration import rigid_matrix


@dataclass(frozen=True, eq=False)
class PacketPoses:
    """`matrices` (packets, 4, 4) take a position in a packet's slices to the anatomy at the mean pose.

    `gain` is the dB by which the slices then fit their neighbours better.
    """

    matrices: np.ndarray
    gain: float = 0.0

    @classmethod
    def about_their_mean(cls, matrices: np.ndarray) -> "PacketPoses":
        turn = Rotation.from_matrix(matrices[:, :3, :3]).mean().as_rotvec()
        mean = rigid_matrix(np.r_[matrices[:, :3, 3].mean(0), turn])
        return cls(np.linalg.solve(mean, matrices))

    @classmethod
    def of_vectors(cls, vectors: np.ndarray) -> "PacketPoses":
        return cls(np.array([rigid_matrix(vector) for vector in vectors]))

    @property
    def vectors(self) -> np.ndarray:
        """(packets, 6): each shift and rotation vector."""
        return np.c_[self.matrices[:, :3, 3], Rotation.from_matrix(self.matrices[:, :3, :3]).as_rotvec()]

    def of_slices(self, count: int) -> np.ndarray:
        """(slices, 3, 4): from (the slice's own z, y and x of the anatomy) to (z of the anatomy, y, x)."""
        own = self.matrices[np.arange(count) % len(self.matrices)]
        mixed = own.copy()
        mixed[:, 0] = [1, 0, 0, 0]
        back = np.linalg.inv(mixed)
        return np.concatenate([(own @ back)[:, :1], back[:, 1:3]], 1)

    def realign(self, slices: Tensor, k: float, pixel: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
        """The slices moved back within their planes; each pixel's z; and whether it was in view."""
        points = positions(slices, k, pixel)
        maps = slices.new_tensor(self.of_slices(len(slices)))[..., None, None]
        z, y, x = (maps[:, i, 3] + sum(maps[:, i, j] * points[j] for j in range(3)) for i in range(3))
        grid = torch.stack([2 * x / (pixel[1] * x.shape[2]), 2 * y / (pixel[0] * y.shape[1])], -1)
        moved = F.grid_sample(slices[:, None], grid, "bicubic", "border", align_corners=False)
        return moved[:, 0], z, grid.abs().amax(-1) <= 1


def positions(slices: Tensor, k: float, pixel: Sequence[float]) -> tuple[Tensor, ...]:
    """z, y and x of every pixel, shaped to broadcast."""
    z, y, x = (
        (torch.arange(n, device=slices.device) - (n - 1) / 2) * float(size)
        for n, size in zip(slices.shape, (k, *pixel), strict=True)
    )
    return z[:, None, None], y[:, None], x

"""Motion between a scan's packets: find it, correct the slices, and say what is left."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids.image.intensity import foreground
from smore_bids.methods.packet_motion import MovedStack, Predict, refill
from smore_bids.methods.packet_poses import PacketPoses, positions
from smore_bids.methods.packet_search import MIN_SLICES, find_packet_poses
from smore_bids.methods.stack import Stack
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.provenance import PacketRecord, Quality, ScanRecord
from smore_bids.preprocess.motion import packet_shift

MOTION_LIMIT = 0.5
"""A shift between odd and even slices of more than this many pixels, and 1/10 of the spacing, is flagged."""

_WIDE_GAP, _SHARE_IN_GAPS = 1.5, 0.25
"""So is a scan with this share of its tissue beside a gap of this many slice spacings."""


@dataclass(frozen=True, eq=False)
class Motion:
    """The `poses` of a scan's packets, or None if it is still or is not to be corrected."""

    prepared: Prepared
    poses: PacketPoses | None
    poses_from: str
    realigned: Stack

    @classmethod
    def find(cls, prepared: Prepared, stack: Stack, given: PacketPoses | None) -> "Motion":
        poses = given
        if not given and prepared.plan.packets:
            # The edge of a mask does not move with the anatomy.
            usable = torch.from_numpy(~prepared.zeros).to(stack.slices)
            usable = torch.nn.functional.adaptive_avg_pool2d(usable, (*stack.slices.shape[1:],))
            usable[[each.index for each in prepared.record.quality.bad_slices]] = 0
            poses = find_packet_poses(stack, usable, prepared.plan.packets)
        return cls(
            prepared,
            poses,
            "guide" if given else "slices",
            MovedStack.of(stack, poses).stack if poses else stack,
        )

    def corrected(self, stack: Stack, predict: Predict | None) -> tuple[Prepared, Stack]:
        """The scan as if it had kept still and had no bad slice. `predict` is a pre-trained estimator."""
        prepared, bad = self.prepared, [each.index for each in self.prepared.record.quality.bad_slices]
        (shift, flagged), quality, causes = self._shift(prepared.slices), Quality(), []
        left = shift
        if prepared.plan.packets and len(prepared.slices) >= MIN_SLICES:
            quality = Quality(motion_corrected=0)
        if self.poses:
            moved = MovedStack.of(stack, self.poses)
            prepared, quality = self._with_the_rest_moved(moved), self._record(stack)
            left, flagged = self._shift(moved.stack.slices.cpu().numpy())
            gaps = (1 + moved.heights.diff(dim=0) > _WIDE_GAP)[foreground(moved.stack.slices[1:])]
            if gaps.float().mean() > _SHARE_IN_GAPS / 2:  # only every other gap widens
                causes.append("its packets moved so far across the slices that parts of it were not measured")
            stack = moved.still(predict or Stack.interpolated)
        if flagged:
            causes.append(f"odd and even slices {'still ' if self.poses else ''}lie {left} mm apart in plane")
        if bad and predict:
            stack = refill(stack, bad, predict)
        record = ScanRecord(
            quality=prepared.record.quality.updated(
                quality, Quality(packet_shift=shift, motion_flag=bool(causes))
            ),
            warnings=[*prepared.record.warnings, *(f"The subject moved: {cause}." for cause in causes)],
        )
        return replace(
            prepared, slices=stack.slices.cpu().numpy(), record=prepared.record.updated(record)
        ), stack

    def _shift(self, slices: np.ndarray) -> tuple[float | None, bool]:
        shift, geometry = packet_shift(slices), self.prepared.geometry
        if shift is None:
            return None, False
        pixels = float(np.hypot(*(shift * geometry.pixel)))
        return round(pixels * self._mm, 3), pixels > max(MOTION_LIMIT, geometry.k / 10)

    @property
    def _mm(self) -> float:
        return self.prepared.geometry.fine_spacing * self.prepared.plan.unit_mm

    def _with_the_rest_moved(self, moved: MovedStack) -> Prepared:
        """The zeros and the finest detail, which lie on the stored pixels, follow their slices."""
        prepared, geometry = self.prepared, self.prepared.geometry
        pixel = prepared.plan.geometry.stacked.grid.spacing[1:] / geometry.fine_spacing

        def realigned(values: np.ndarray) -> np.ndarray:
            return moved.poses.realign(torch.from_numpy(np.float32(values)), geometry.k, pixel.tolist())[
                0
            ].numpy()

        zeros = realigned(prepared.zeros) > 0.9
        if moved.heights.abs().max() > 0.25:  # the tissue of a neighbour may now lie on a slice's plane
            zeros = ndimage.minimum_filter1d(zeros, 3, axis=0)
        return replace(
            prepared, zeros=zeros, detail=None if prepared.detail is None else realigned(prepared.detail)
        )

    def _record(self, stack: Stack) -> Quality:
        assert self.poses is not None
        inside = foreground(stack.slices[:, ::4, ::4])
        points = torch.broadcast_tensors(*positions(stack.slices, self.prepared.geometry.k, stack.pixel))
        tissue = torch.stack([axis[:, ::4, ::4][inside] for axis in points]).cpu().numpy()
        distances = [
            np.linalg.norm(m[:3, :3] @ tissue + m[:3, 3:] - tissue, axis=0).mean()
            for m in self.poses.matrices
        ]
        return Quality(
            packets=list(self._packets(self.poses)),
            packet_poses_from=self.poses_from,
            motion_corrected=round(float(np.mean(distances)) * self._mm, 3),
        )

    def _packets(self, poses: PacketPoses) -> Iterator[PacketRecord]:
        axis = self.prepared.geometry.axis
        order = np.argsort([axis, *np.delete(np.arange(3), axis)])
        for motion in np.linalg.inv(poses.matrices):
            turn = Rotation.from_matrix(motion[:3, :3][order][:, order]).as_rotvec(degrees=True)
            yield PacketRecord(
                translation=(motion[order, 3] * self._mm).round(2).tolist(), rotation=turn.round(2).tolist()
            )

"""From a scan's estimate and its guides to the guided estimate: register, train, prove, correct."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from smore_bids.image.intensity import foreground
from smore_bids.image.resampling import resized
from smore_bids.methods import checks
from smore_bids.methods.fine_registration import centring, refine
from smore_bids.methods.guided import Guidance, PlacedGuide, proof_box, prove
from smore_bids.methods.packet_poses import PacketPoses
from smore_bids.methods.registry import build_method
from smore_bids.methods.stack import Advance
from smore_bids.networks.guidance import GuidanceNetwork
from smore_bids.networks.weights_file import checkpoint
from smore_bids.physics.filters import gaussian
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import Stages, fit
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.provenance import CheckpointHashes, GuideRecord, ScanRecord
from smore_bids.pipeline.registration import (
    LEAST_AGREEMENT,
    RegistrationError,
    degrees_and_distance,
    register,
)
from smore_bids.pipeline.task import SHARPER
from smore_bids.pipeline.volume import Volume
from smore_bids.pipeline.working_scan import WorkingScan
from smore_bids.scan.source import Source
from smore_bids.settings import Settings

_K_RANGE = (2.5, 6.5)
"""The slice spacings, in pixels, at which the guidance network works best."""


@dataclass(frozen=True)
class _Trained:
    record: GuideRecord
    curve: list[float]
    checkpoint: bytes


def guided(
    base: Estimate, guides: Sequence[tuple[Source, Volume]], preparer: Preparer, advance: Advance
) -> Estimate:
    """`base` plus what its guides prove that they can add. Any other guide is set aside, with the cause."""
    settings, own = base.prepared.plan.settings, base.prepared.geometry.stacked
    sharpest = min((volume for _, volume in guides), key=lambda v: v.acquired.resolution_along(own.normal))
    if base.poses and sharpest.acquired.spacing.max() < SHARPER * own.slice_spacing:
        base = _with_guided_poses(base, sharpest, preparer)
    stage, roles = Stages(settings, base.record.timings), [f"Guide{n + 1}" for n in range(len(guides))]
    records, placed = dict[str, GuideRecord](), dict[str, PlacedGuide]()
    with stage("Register"):
        scan = _at_guide_resolution(base, sharpest.acquired.resolution_along(own.normal), stage.device)
        for role, (source, guide) in zip(roles, guides, strict=True):
            found, facts = _place(base, scan, guide, preparer)
            records[role] = GuideRecord(name=source.path.name, sha256=source.sha256, weight=0).updated(facts)
            if found:
                placed[role] = found
    with stage("Guide"):
        correction, trained = _learn(scan, placed, settings, advance) if placed else (None, {})
        advance(0 if placed else 1)
    records |= {role: records[role].updated(each.record) for role, each in trained.items()}
    warnings = [
        f"The guide {each.name} was set aside: {each.set_aside}."
        for each in records.values()
        if each.set_aside
    ]
    volume = base.volume
    if correction is None:
        warnings.append("No guide was of use, so nothing was added to the scan.")
    else:
        volume = scan.plus(correction)
    record = ScanRecord(
        guides=list(records.values()),
        checkpoints=base.record.checkpoints
        | {
            role: CheckpointHashes(pretrained=None, fine_tuned=records[role].checkpoint_sha256)
            for role in trained
        },
        training_curves=base.record.training_curves | {role: each.curve for role, each in trained.items()},
        warnings=[*base.record.warnings, *warnings],
        timings=stage.timings,
    )
    files = base.checkpoints | {role: each.checkpoint for role, each in trained.items()}
    return replace(base, volume=volume, record=base.record.updated(record), checkpoints=files)


def _learn(
    scan: WorkingScan, placed: dict[str, PlacedGuide], settings: Settings, advance: Advance
) -> tuple[torch.Tensor | None, dict[str, _Trained]]:
    """The weighted sum of the guides' corrections, or None if none has proved itself."""
    device, box = scan.estimate.device, scan.stack.object_box()
    cascade, stack = build_method(settings, device).preview, scan.stack.within(*box)
    guidances = [
        Guidance(
            GuidanceNetwork().to(device),
            cascade,
            stack,
            scan.estimate[:, *box],
            guide.within(*box),
        )
        for guide in placed.values()
    ]
    withheld, share = proof_box(stack, [each.guide for each in guidances]), 0.8 / len(placed)
    curves = [
        each.train(settings.guide_steps, withheld, lambda done: advance(share * done)) for each in guidances
    ]
    proof, total, trained = prove(guidances, cascade, stack, withheld), torch.zeros_like(scan.estimate), {}
    for role, guidance, curve, worth, weight in zip(
        placed, guidances, curves, proof.worths, proof.weights, strict=True
    ):
        content = checkpoint("guidance", guidance.network)
        record = GuideRecord(
            worth=round(worth, 2),
            weight=round(weight, 3),
            checkpoint_sha256=hashlib.sha256(content).hexdigest(),
        )
        if weight:
            total[:, *box].add_(guidance.correction(), alpha=weight)
        else:
            record = record.updated(
                GuideRecord(set_aside="it does not improve the prediction of withheld slices")
            )
        trained[role] = _Trained(record, [round(loss, 5) for loss in curve], content)
    advance(0.2)
    return total if any(proof.weights) else None, trained


def _at_guide_resolution(base: Estimate, resolution: float, device: torch.device) -> WorkingScan:
    """Pixels finer than the guide's own would only cost time."""
    spacing = base.prepared.geometry.slice_spacing
    return WorkingScan.of(
        base, np.clip(0.85 * resolution, spacing / _K_RANGE[1], spacing / _K_RANGE[0]), device
    )


def _with_guided_poses(base: Estimate, guide: Volume, preparer: Preparer) -> Estimate:
    """A scan that moved is estimated again, with each packet placed against a sharp guide."""
    assert base.poses is not None
    stage, count = Stages(base.prepared.plan.settings, {}), len(base.poses.matrices)
    with stage("Register"):
        scan = _at_guide_resolution(base, guide.acquired.spacing.max(), stage.device)
        try:
            found = register(scan.target, guide, preparer, base.prepared.plan.settings.seed)
        except RegistrationError:  # `_place` finds the same, and records it
            return base
        grid = scan.geometry.fine_grid
        slices = torch.from_numpy(resized(base.acquired.slices, scan.geometry.stack_shape)).to(stage.device)
        valid = found.covered * foreground(gaussian(slices, (0, 1, 1)))
        centred = centring(grid.shape, grid.spacing / base.prepared.geometry.fine_spacing)
        anatomy = found.placement.matrix @ np.linalg.inv(centred)
        placements = [
            refine(
                slices[packet::count],
                scan.stack.acquisition.every(count, packet),
                valid[packet::count],
                found.moving,
                anatomy @ pose @ centred,
                grid.shape,
                grid.spacing,
                warp=False,
            )
            for packet, pose in enumerate(base.poses.matrices)
        ]
    if min(each.explained for each in placements) < LEAST_AGREEMENT:
        return base
    matrices = np.array(
        [np.linalg.solve(anatomy, each.matrix) @ np.linalg.inv(centred) for each in placements]
    )
    return fit(base.acquired, poses=PacketPoses.about_their_mean(matrices))


def _place(
    base: Estimate, scan: WorkingScan, guide: Volume, preparer: Preparer
) -> tuple[PlacedGuide | None, GuideRecord]:
    plan, geometry, stack = base.prepared.plan, scan.geometry, scan.stack
    grid = geometry.fine_grid
    if geometry.slices < checks.MIN_SLICES:
        return None, GuideRecord(
            set_aside=f"the scan has under {checks.MIN_SLICES} slices, too few to test a guide on"
        )
    if guide.acquired.resolution_along(geometry.normal) > SHARPER * geometry.slice_spacing:
        return None, GuideRecord(set_aside="across the scan's slices it is hardly sharper than the scan")
    try:
        found = register(
            scan.target,
            guide,
            preparer,
            plan.settings.seed,
            warp=True,
        )
    except RegistrationError as error:
        return None, GuideRecord(set_aside=str(error))
    degrees, distance = degrees_and_distance(found.motion, grid)
    warp, tissue = found.placement.warp, foreground(stack.slices)
    record = GuideRecord(
        motion=found.motion.round(6).tolist(),
        rotation_degrees=round(degrees, 2),
        displacement=round(distance * plan.unit_mm, 2),
        warp=0
        if warp is None
        else round(warp.square().sum(0).mean().sqrt().item() * grid.spacing.min() * plan.unit_mm, 2),
        agreement=round(found.placement.explained, 3),
        coverage=round(found.covered[tissue].mean().item(), 3),
    )
    resolutions = {
        axis: guide.acquired.resolution_along(grid.affine[:3, axis] / grid.spacing[axis]) for axis in (1, 2)
    }
    sharp = tuple(axis for axis, size in resolutions.items() if size < 1.5 * min(resolutions.values()))
    return PlacedGuide(
        found.placed(grid), found.covered * gaussian(found.covered, (0, 1.5, 1.5)), sharp
    ), record

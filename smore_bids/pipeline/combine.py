"""From enhanced stacks to one reconstruction that fits the acquired slices of them all."""

from collections.abc import Sequence

import numpy as np
import torch

from smore_bids.errors import BadDataError, about
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample, resample_nearest
from smore_bids.methods.multiview import fit_stacks
from smore_bids.methods.stack import Advance
from smore_bids.physics.pose import Pose
from smore_bids.physics.solver import Term
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import Stages, slice_selection
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.provenance import Provenance, Quality, StackRecord
from smore_bids.pipeline.result import Result, describe, output_image
from smore_bids.pipeline.stack_matching import Alignment, align

MIN_AGREEMENT = 0.8
_CPU = torch.device("cpu")  # the adjoint of resampling is not reproducible on a GPU


def combine(
    stacks: Sequence[tuple[str, Estimate]], *, listed: bool, preparer: Preparer, advance: Advance
) -> Result:
    """The leading stack sets the grid, the position and the intensities, and wins where another disagrees."""
    if not listed:
        stacks = sorted(stacks, key=lambda stack: stack[1].record.quality.packet_shift or 0)
    names, estimates = zip(*stacks, strict=True)
    first, plan = estimates[0].prepared, estimates[0].prepared.plan
    stage, grid = (
        Stages(plan.settings, {"Stacks": sum(e.record.timings["Total"] for e in estimates)}),
        plan.output,
    )
    with stage("Combine"):
        volume = _signal(estimates[0])
        blur = 0.6 * max(e.prepared.plan.geometry.slice_spacing for e in estimates) / grid.spacing.min()
        alignments = [Alignment.of_first(volume)]
        for name, other in stacks[1:]:
            with about(name):
                alignments.append(
                    align(
                        volume,
                        grid,
                        _signal(other),
                        other.prepared.plan.output,
                        blur=blur,
                        seed=plan.settings.seed,
                    )
                )
        faults = [
            _mismatch(stack, stacks[0], a.agreement)
            for stack, a in zip(stacks, alignments, strict=True)
            if a.agreement < MIN_AGREEMENT
        ]
        if faults and (listed or len(stacks) - len(faults) < 2):
            raise BadDataError(faults[0])
        # Where a misplaced stack happens to agree, it agrees by chance, so all of it is left out.
        used = [
            pair for pair in zip(estimates, alignments, strict=True) if pair[1].agreement >= MIN_AGREEMENT
        ]
        start = np.average([a.volume for _, a in used], axis=0, weights=[a.trust for _, a in used])
        solved = fit_stacks(
            torch.from_numpy(start), [_misfit(*pair, start, grid) for pair in used], advance
        ).numpy()
        voxels = first.with_input_zeros(
            solved * np.float32(first.signal_scale.level) + np.float32(first.origin), grid
        )
    records = []
    for name, estimate, alignment in zip(names, estimates, alignments, strict=True):
        degrees, distance = alignment.degrees_and_distance(grid)
        own = StackRecord(
            name=name,
            rotation_degrees=round(degrees, 2),
            displacement=round(distance * plan.unit_mm, 2),
            motion=alignment.motion.round(6).tolist(),
            agreement=round(alignment.agreement, 3),
        )
        records.append(own.updated(estimate.record))
    warnings = [f"{record.name}: {warning}" for record in records for warning in record.warnings]
    record = Provenance(
        method="multi-view",
        stacks=records,
        quality=Quality(motion_defeated=bool(faults)),
        warnings=[*warnings, *(f"{fault}. It was left out." for fault in faults)],
        timings=stage.timings,
    )
    described = describe(plan, "Differently oriented thick-slice scans, made into one volume by smore-bids.")
    return Result(
        output_image(voxels, grid, plan.space, plan.settings),
        described.updated(estimates[0].procedure, record),
    )


def _signal(estimate: Estimate) -> np.ndarray:
    voxels = estimate.render(estimate.prepared.plan.output)
    return estimate.prepared.signal_scale.normalise(voxels) * (voxels != 0)


def _mismatch(stack: tuple[str, Estimate], first: tuple[str, Estimate], agreement: float) -> str:
    moved = any(estimate.record.quality.motion_flag for _, estimate in (stack, first))
    cause = "the subject moved between slices" if moved else "they show another person, posture or contrast"
    return f"{stack[0]} matches {first[0]} in only {agreement:.0%} of the anatomy after registration: {cause}"


def _misfit(estimate: Estimate, alignment: Alignment, start: np.ndarray, grid: Grid) -> Term:
    prepared, geometry = estimate.prepared, estimate.prepared.geometry
    selection = slice_selection(geometry, estimate.profile, _CPU)
    fine = geometry.fine_grid.before(alignment.motion)

    def acquired(fine_voxels: np.ndarray) -> torch.Tensor:
        return selection(torch.from_numpy(np.ascontiguousarray(geometry.to_stack(fine_voxels)))[None])

    trust = resample_nearest(alignment.trust, grid, fine)
    gain = resample_nearest(alignment.gain, grid, fine, extend=True)
    slices = prepared.signal_scale.normalise(prepared.denormalised(prepared.slices, geometry.grid))
    residual = torch.from_numpy(geometry.to_stack(slices)) * acquired(gain) - acquired(
        resample(start, grid, fine)
    )
    columns = [geometry.axis, *np.delete(np.arange(3), geometry.axis), 3]
    pose = Pose(
        np.linalg.solve(grid.affine, fine.affine)[:, columns],
        (selection.samples, *residual.shape[2:]),
        grid.shape,
    )
    # A slice that reaches beyond the volume, or into a disagreement, saw what the volume does not hold.
    return Term(selection @ pose, selection.k * acquired(trust).clamp(0, 1) ** 8, residual)

"""From enhanced stacks to one reconstruction that fits the acquired slices of them all."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from smore_bids.errors import BadDataError, about
from smore_bids.methods.correction_limit import noise_variance
from smore_bids.methods.multiview import fit_stacks, misfit
from smore_bids.methods.stack import Advance
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import Stages
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.provenance import Provenance, Quality, StackRecord
from smore_bids.pipeline.registration import degrees_and_distance
from smore_bids.pipeline.result import Result, describe, output_image
from smore_bids.pipeline.stack_matching import Match
from smore_bids.pipeline.working_scan import WorkingScan
from smore_bids.scan.names import Name

MIN_AGREEMENT, MIN_IN_ONE_SESSION = 0.8, 0.5
"""The share of the anatomy in which stacks must agree. Where their names show them to be of one session,
a difference is taken for an organ that moved, and each stack is used only where it agrees.
"""

_MOST_VOXELS = 20_000_000
"""The largest volume that is fitted. Finer detail than that comes from the leading stack alone."""

_CPU = torch.device("cpu")  # the adjoint of resampling is not reproducible on a GPU


def combine(
    stacks: Sequence[tuple[str, Estimate]], *, listed: bool, preparer: Preparer, advance: Advance
) -> Result:
    """The leading stack sets the grid, the position and the intensities, and wins where another disagrees."""
    if not listed:
        stacks = sorted(stacks, key=lambda stack: stack[1].record.quality.packet_shift or 0)
    names, estimates = zip(*stacks, strict=True)
    first, plan = estimates[0], estimates[0].prepared.plan
    stage = Stages(plan.settings, {"Stacks": sum(e.record.timings["Total"] for e in estimates)})
    with stage("Combine"):
        own = first.prepared.geometry.fine_grid
        scan = WorkingScan.of(first, own.spacing.min() * np.cbrt(np.prod(own.shape) / _MOST_VOXELS), _CPU)
        grid = scan.geometry.fine_grid
        blur = 0.6 * max(e.prepared.geometry.slice_spacing for e in estimates) / grid.spacing
        matches: list[Match | None] = [None]
        for name, other in stacks[1:]:
            with about(name):
                matches.append(Match.of(scan, other, blur, preparer))
            advance(0.3 / len(stacks[1:]))
        agreements = [match.agreement if match else 1.0 for match in matches]
        fitting = [
            agreement >= _least_agreement(stack, stacks[0])
            for stack, agreement in zip(stacks, agreements, strict=True)
        ]
        faults = [
            _mismatch(stack, stacks[0], agreement)
            for stack, agreement, fits in zip(stacks, agreements, fitting, strict=True)
            if not fits
        ]
        if faults and (listed or len(stacks) - len(faults) < 2):
            raise BadDataError(faults[0])
        # Where a misplaced stack happens to agree, it agrees by chance, so all of it is left out.
        used = [match for match, fits in zip(matches, fitting, strict=True) if match and fits]
        start = scan.estimate + sum(match.change.mul_(match.trust) for match in used) / (
            1 + sum(match.trust for match in used)
        )
        discord = torch.stack([match.discord * match.trust for match in used]).mean(0)
        misfits = [
            misfit(
                scan.stack,
                scan.stack.acquisition,
                scan.stack.slices - scan.stack.acquisition(start[None]),
                1.0,
                discord,
            ),
            *(match.misfit(start, grid) for match in used),
        ]
        motions = [match.motion if match else np.eye(4) for match in matches]
        del matches, used, discord
        solved = fit_stacks(start, misfits, lambda done: advance(0.7 * done))
        voxels = replace(first, volume=scan.plus(solved.sub_(scan.estimate))).render(plan.output)
    records = []
    for name, estimate, motion, agreement in zip(names, estimates, motions, agreements, strict=True):
        degrees, distance = degrees_and_distance(motion, grid)
        placed = StackRecord(
            name=name,
            rotation_degrees=round(degrees, 2),
            displacement=round(distance * plan.unit_mm, 2),
            motion=motion.round(6).tolist(),
            agreement=round(agreement, 3),
            noise=round(noise_variance(torch.from_numpy(estimate.prepared.slices)).sqrt().item(), 4),
        )
        records.append(placed.updated(estimate.record))
    warnings = [f"{record.name}: {warning}" for record in records for warning in record.warnings]
    warnings += [
        f"{name} agrees with {names[0]} in {agreement:.0%} of the anatomy, and was used only there."
        for name, agreement, fits in zip(names, agreements, fitting, strict=True)
        if fits and agreement < MIN_AGREEMENT
    ]
    record = Provenance(
        method="multi-view",
        stacks=records,
        quality=Quality(motion_defeated=bool(faults)),
        warnings=[*warnings, *(f"{fault}. It was left out." for fault in faults)],
        timings=stage.timings,
    )
    described = describe(plan, "Differently oriented thick-slice scans, made into one volume by smore-bids.")
    return Result(
        output_image(voxels, plan.output, plan.space, plan.settings),
        described.updated(estimates[0].procedure, record),
    )


def _least_agreement(stack: tuple[str, Estimate], first: tuple[str, Estimate]) -> float:
    own, other = (
        [Name.of(Path(name)).entities.get(key) for key in ("sub", "ses")] for name, _ in (stack, first)
    )
    moved = any(estimate.record.quality.motion_flag for _, estimate in (stack, first))
    return MIN_IN_ONE_SESSION if own[0] and own == other and not moved else MIN_AGREEMENT


def _mismatch(stack: tuple[str, Estimate], first: tuple[str, Estimate], agreement: float) -> str:
    moved = any(estimate.record.quality.motion_flag for _, estimate in (stack, first))
    cause = "the subject moved between slices" if moved else "they show another person, posture or contrast"
    return f"{stack[0]} matches {first[0]} in only {agreement:.0%} of the anatomy after registration: {cause}"

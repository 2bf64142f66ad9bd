"""From enhanced stacks to one reconstruction that fits the acquired slices of them all."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from smore_bids.errors import BadDataError, UsageError, about
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import IntensityScale
from smore_bids.image.resampling import resample, resample_nearest
from smore_bids.methods.multiview import Observation, solve
from smore_bids.networks.device import reproducible
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.pipeline.finish import Result, output_image, to_output
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.reconstruct import acquisition_of
from smore_bids.pipeline.stack_matching import Alignment, align

MIN_AGREEMENT, MAX_STACKS = 0.8, 24
_CPU = torch.device("cpu")  # the adjoint of resampling is not reproducible on a GPU
_PER_STACK = {
    *("AnisotropyFactor", "ThickAxis", "InputShape", "InputVoxelSize", "SliceProfile", "Checkpoints"),
    *("Quality", "Warnings", "TrainingCurves", "Timings", "Method"),
}


@dataclass(frozen=True, eq=False)
class EnhancedStack:
    name: str
    prepared: Prepared
    result: Result

    @property
    def window(self) -> IntensityScale:
        """Zero stays zero in it, where zero means no signal."""
        window, origin = self.prepared.window, self.prepared.origin
        return IntensityScale(origin, window.floor + window.level - origin)

    @property
    def profile(self) -> SliceProfile:
        plan, used = self.prepared.plan, self.result.provenance["SliceProfile"]
        if used["Shape"] != "estimated":
            return plan.choice.profile
        return SliceProfile("estimated", used["FWHM"] / plan.spacing_mm, used["Power"])

    def volume(self) -> np.ndarray:
        voxels = nifti.read_voxels(self.result.image)
        return self.window.normalise(voxels) * (voxels != 0)


def require_stack_count(count: int) -> None:
    if not 2 <= count <= MAX_STACKS:
        raise UsageError(f"multi-view reconstruction takes 2 to {MAX_STACKS} stacks, not {count}")


def combine(stacks: Sequence[EnhancedStack], *, need_all: bool = True) -> Result:
    """The first stack sets the grid, the position and the intensities, and wins where another disagrees."""
    require_stack_count(len(stacks))
    started, first = time.perf_counter(), stacks[0]
    plan, settings = first.prepared.plan, first.prepared.plan.settings
    grid, volume = plan.output, first.volume()
    blur = 0.6 * max(stack.prepared.plan.geometry.slice_spacing for stack in stacks) / grid.spacing.min()
    alignments = [Alignment.of_first(volume)]
    for stack in stacks[1:]:
        with about(stack.name):
            alignments.append(
                align(volume, grid, stack.volume(), stack.prepared.plan.output, blur=blur, seed=settings.seed)
            )
    # Where a misplaced stack happens to agree, it agrees by chance, so all of it is left out.
    used = [pair for pair in zip(stacks, alignments, strict=True) if pair[1].agreement >= MIN_AGREEMENT]
    if len(used) < (len(stacks) if need_all else 2):
        worst = min(zip(stacks, alignments, strict=True), key=lambda pair: pair[1].agreement)
        raise BadDataError(_mismatch(*worst, first))
    start = np.average([a.volume for _, a in used], axis=0, weights=[a.trust for _, a in used])
    with reproducible(_CPU, settings.seed, settings.threads):
        solved = solve(torch.from_numpy(start), [_observation(*pair, start, grid) for pair in used]).numpy()
    voxels = solved * np.float32(first.window.level) + np.float32(first.window.floor)
    voxels = to_output(voxels, nifti.read_voxels(first.result.image) != 0, grid, plan, first.prepared.lowest)
    return Result(output_image(voxels, plan), _provenance(stacks, alignments, time.perf_counter() - started))


def _mismatch(stack: EnhancedStack, alignment: Alignment, first: EnhancedStack) -> str:
    moved = any(each.prepared.quality["MotionFlag"] for each in (stack, first))
    cause = "the subject moved between slices" if moved else "they show another person, posture or contrast"
    share = f"{alignment.agreement:.0%}"
    return f"{stack.name} matches {first.name} in only {share} of the anatomy after registration: {cause}"


def _observation(stack: EnhancedStack, alignment: Alignment, start: np.ndarray, grid: Grid) -> Observation:
    prepared, geometry = stack.prepared, stack.prepared.plan.geometry
    acquisition = acquisition_of(prepared.plan, stack.profile, _CPU)
    fine = geometry.fine_grid.before(alignment.motion)

    def acquired(fine_voxels: np.ndarray) -> torch.Tensor:
        return acquisition(torch.from_numpy(np.ascontiguousarray(geometry.to_stack(fine_voxels)))[None])[0]

    trust = resample_nearest(alignment.trust, grid, fine)
    gain = resample_nearest(alignment.gain, grid, fine, extend=True)
    slices = stack.window.normalise(prepared.denormalise(prepared.slices.copy(), geometry.grid))
    residual = torch.from_numpy(geometry.to_stack(slices)) * acquired(gain) - acquired(
        resample(start, grid, fine)
    )
    placement = np.linalg.solve(grid.affine, fine.affine)
    columns = [geometry.axis, *np.delete(np.arange(3), geometry.axis), 3]
    # A slice that reaches beyond the volume, or into a disagreement, saw what the volume does not hold.
    weight = acquired(trust).clamp(0, 1) ** 8
    return Observation(acquisition, torch.from_numpy(placement[:3, columns]).float(), residual, weight)


def _provenance(
    stacks: Sequence[EnhancedStack], alignments: Sequence[Alignment], seconds: float
) -> dict[str, Any]:
    plan, records, warnings = stacks[0].prepared.plan, [], []
    for stack, alignment in zip(stacks, alignments, strict=True):
        degrees, distance = alignment.degrees_and_distance(plan.output)
        own = {key: value for key, value in stack.result.provenance.items() if key in _PER_STACK}
        records.append(
            {
                "Name": stack.name,
                "RotationDegrees": round(degrees, 2),
                "Displacement": round(distance * plan.unit_mm, 2),
                "Motion": alignment.motion.round(6).tolist(),
                "Agreement": round(alignment.agreement, 3),
                **own,
            }
        )
        warnings += [f"{stack.name}: {warning}" for warning in own["Warnings"]]
        if alignment.agreement < MIN_AGREEMENT:
            warnings.append(f"{_mismatch(stack, alignment, stacks[0])}. It was left out.")
    shared = {key: value for key, value in stacks[0].result.provenance.items() if key not in _PER_STACK}
    total = seconds + sum(record["Timings"]["Total"] for record in records)
    return shared | {
        "Description": "Differently oriented thick-slice scans, made into one volume by smore-bids.",
        "Method": "multi-view",
        "Stacks": records,
        "Quality": {"MotionDefeated": any(alignment.agreement < MIN_AGREEMENT for alignment in alignments)},
        "Warnings": warnings,
        "Timings": {"Combine": round(seconds, 2), "Total": round(total, 2)},
    }

"""From clean slices to the fine volume: estimate the profile, check, fine-tune, predict."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from smore_bids import weights
from smore_bids.errors import BadDataError
from smore_bids.methods import checks
from smore_bids.methods.cascade import PATCH_SLICES, CascadeMethod
from smore_bids.methods.paper import BSplineMethod, PaperMethod
from smore_bids.methods.stack import Advance, Method, Stack
from smore_bids.networks.device import choose_device, device_name, fast_dtype, reproducible
from smore_bids.networks.profile_estimator import PATCH, ProfileEstimator
from smore_bids.networks.weights_file import load_into, prefixed, serialise
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.pipeline.plan import Plan
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.profile_choice import ProfileChoice
from smore_bids.pipeline.record import Reconstruction
from smore_bids.settings import Settings


def build_method(settings: Settings, device: torch.device) -> Method:
    """The preset's method with its starting weights."""
    recipe = settings.recipe
    method: Method
    if recipe.method == "cascade":
        method = CascadeMethod(recipe, from_scratch=settings.from_scratch)
    elif recipe.method == "paper":
        method = PaperMethod(recipe, {"SAA": "saa", "SSR": "ssr"})
    elif recipe.method == "edsr":
        method = PaperMethod(recipe, {"SSR": "truncation"})
    else:
        method = BSplineMethod()
    for role, name in settings.networks.items():
        if not settings.from_scratch:
            load_into(method.networks[role], name, weights.locate(name, settings.weights))
        method.networks[role].to(device)
    return method


def acquisition_of(plan: Plan, profile: SliceProfile, device: torch.device) -> SliceSelection:
    geometry = plan.geometry
    samples = geometry.fine_grid.shape[geometry.axis]
    return SliceSelection.of(profile, k=geometry.k, slices=geometry.slices, samples=samples, device=device)


def reconstruct(prepared: Prepared, advance: Advance = lambda _: None) -> Reconstruction:
    echoes = [prepared, *prepared.later_echoes]
    first, *others = (_reconstruct_echo(echo, lambda done: advance(done / len(echoes))) for echo in echoes)
    return replace(first, later_echoes=tuple(others))


def _reconstruct_echo(prepared: Prepared, advance: Advance) -> Reconstruction:
    plan, settings = prepared.plan, prepared.plan.settings
    device, seconds = choose_device(settings.device), dict[str, float]()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        with reproducible(device, settings.seed, settings.threads):
            yield
        seconds[name] = time.perf_counter() - start

    slices = torch.from_numpy(prepared.slices).to(device)
    with stage("Profile"):
        choice, warnings = refined_profile(slices, plan)
        stack = Stack(slices, acquisition_of(plan, choice.profile, device), plan.geometry.pixel)
    with stage("Check"):
        method = build_method(settings, device)
        quality = _dropped_slice_test(stack, settings)
    tuning = _share_of_tuning(stack, settings)
    with stage("FineTune"):
        curves = method.fine_tune(stack, lambda done: advance(done * tuning)) if settings.recipe.steps else {}
    with stage("Predict"):
        volume = method.predict(stack, lambda done: advance(done * (1 - tuning)))
        if not volume.sum().isfinite():
            raise BadDataError("fine-tuning diverged; try a lower learning_rate")
        quality["ReacquisitionPSNR"] = round(checks.reacquisition_psnr(volume, stack), 2)
    if (quality["DroppedSliceGain"] or 0) < 0:
        warnings.append("The networks predict dropped slices of this scan worse than interpolation does.")
    return Reconstruction(
        volume=volume.cpu().numpy(),
        choice=choice,
        variations=method.variations(),
        curves=curves,
        checkpoints={
            role: serialise(prefixed(name, method.networks[role].state_dict()))
            for role, name in settings.networks.items()
        },
        quality=quality,
        warnings=tuple(warnings),
        device={
            "Type": device.type,
            "Name": device_name(device),
            "Precision": str(fast_dtype(device)).removeprefix("torch."),
            "Threads": settings.threads or torch.get_num_threads(),
        },
        seconds=seconds,
    )


def refined_profile(slices: torch.Tensor, plan: Plan) -> tuple[ProfileChoice, list[str]]:
    if not (plan.choice.refine and plan.settings.estimates_profile):
        return plan.choice, []
    reader, geometry = ProfileEstimator(), plan.geometry
    load_into(reader, "width", weights.locate("width", plan.settings.weights))
    reading = reader.to(slices.device).read(
        slices, (geometry.k / geometry.pixel[0], geometry.k / geometry.pixel[1])
    )
    if reading is None:
        size = f"{PATCH[0]} slices of {PATCH[1]} pixels"
        return plan.choice, [
            f"The scan has under {size}, too few to estimate its profile; flat-top was assumed."
        ]
    return plan.choice.refined(reading), []


def _dropped_slice_test(stack: Stack, settings: Settings) -> dict[str, Any]:
    """It uses the starting weights: fine-tuned ones have seen the dropped slices."""
    obstacle = checks.dropped_slice_obstacle(stack)
    if settings.recipe.method != "cascade" or settings.from_scratch:
        obstacle = "it needs the default method's pre-trained weights"
    if obstacle:
        return {"DroppedSliceGain": None, "DroppedSliceNote": f"Not measured: {obstacle}."}
    untuned = build_method(replace(settings, inference_rotations=(0.0,)), stack.slices.device)
    return {"DroppedSliceGain": round(checks.dropped_slice_gain(untuned, stack), 2)}


def _share_of_tuning(stack: Stack, settings: Settings) -> float:
    """Of the time, for the progress bar: a training voxel costs about four predicted ones."""
    recipe, voxels = settings.recipe, stack.within(*stack.object_box()).slices.numel()
    patch = recipe.patch_size**2
    if recipe.method == "cascade":
        patch = PATCH_SLICES * (recipe.patch_size if settings.from_scratch else patch)
    else:
        voxels = round(voxels * stack.acquisition.k.item())
    tuning = 4 * recipe.steps * recipe.batch_size * patch
    return tuning / (tuning + voxels * max(len(recipe.inference_rotations), 1))

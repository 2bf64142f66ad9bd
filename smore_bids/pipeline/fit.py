"""From clean slices to the fine volume: correct motion, read the profile, check, fine-tune, predict."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from smore_bids import weights
from smore_bids.errors import BadDataError
from smore_bids.image.geometry import SliceGeometry
from smore_bids.methods import checks
from smore_bids.methods.packet_poses import PacketPoses
from smore_bids.methods.profile_reading import MIN_SIZE, read_profile_width
from smore_bids.methods.registry import build_method
from smore_bids.methods.stack import Advance, Method, Stack
from smore_bids.methods.uncertainty import expected_error
from smore_bids.networks.device import choose_device, device_name, fast_dtype, reproducible
from smore_bids.networks.weights_file import checkpoint, load_network
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.motion import Motion
from smore_bids.pipeline.origin import file_hashes
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.profile_choice import ProfileChoice
from smore_bids.pipeline.provenance import (
    CheckpointHashes,
    Device,
    FineTuning,
    Provenance,
    Quality,
    ScanRecord,
)
from smore_bids.settings import Settings
from smore_bids.training.early_stopping import Tuning


class Stages:
    """Times each stage of the work, and seeds it so that it does not depend on the stages before it."""

    def __init__(self, settings: Settings, seconds: dict[str, float]) -> None:
        self.device, self._settings = choose_device(settings.device), settings
        self._seconds = {name: value for name, value in seconds.items() if name != "Total"}

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with reproducible(self.device, self._settings.seed, self._settings.threads):
            yield
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - start

    @property
    def timings(self) -> dict[str, float]:
        seconds = self._seconds | {"Total": sum(self._seconds.values())}
        return {name: round(value, 2) for name, value in seconds.items()}


def slice_selection(geometry: SliceGeometry, profile: SliceProfile, device: torch.device) -> SliceSelection:
    samples = geometry.fine_grid.shape[geometry.axis]
    return SliceSelection.of(profile, k=geometry.k, slices=geometry.slices, samples=samples, device=device)


def fit(prepared: Prepared, advance: Advance = lambda _: None, poses: PacketPoses | None = None) -> Estimate:
    """`poses` are those of the packets, if a guide has shown them."""
    plan, settings = prepared.plan, prepared.plan.settings
    stage = Stages(settings, prepared.record.timings)
    with stage("Motion"):
        method, slices = (
            build_method(settings, stage.device),
            torch.from_numpy(prepared.slices).to(stage.device),
        )
        stack = Stack(
            slices,
            slice_selection(prepared.geometry, plan.choice.profile, stage.device),
            prepared.geometry.pixel,
        )
        motion = Motion.find(prepared, stack, poses)
    with stage("Profile"):
        choice, warnings = refined_profile(motion.realigned.slices, prepared)
        stack = replace(stack, acquisition=slice_selection(prepared.geometry, choice.profile, stage.device))
    with stage("Motion"):
        pretrained = settings.method.models_acquisition and not settings.from_scratch
        acquired, (prepared, stack) = (
            prepared,
            motion.corrected(stack, method.preview if pretrained else None),
        )
    with stage("Check"):
        quality = _dropped_slice_test(method, stack, settings)
    tuning = method.share_of_tuning(stack)
    advance(0)
    with stage("FineTune"):
        tuned = (
            method.fine_tune(stack, lambda done: advance(done * tuning))
            if settings.recipe.steps
            else Tuning()
        )
    with stage("Predict"):
        volume = method.predict(stack, lambda done: advance(done * (1 - tuning)))
        if not volume.sum().isfinite():
            raise BadDataError("fine-tuning diverged; try a lower learning_rate")
        error = expected_error(volume, stack).cpu().numpy() if settings.save_uncertainty else None
        reacquired = Quality(reacquisition_psnr=round(checks.reacquisition_psnr(volume, stack), 2))
    if (quality.dropped_slice_margin or 0) < 0:
        warnings.append("The networks predict dropped slices of this scan worse than interpolation does.")
    names, starts = settings.method.networks, file_hashes(settings)
    files = {role: checkpoint(name, method.networks[role]) for role, name in names.items()}
    record = ScanRecord(
        method=settings.method.name,
        slice_profile=choice.record(plan.spacing_mm),
        checkpoints={
            role: CheckpointHashes(
                pretrained=starts.get(name), fine_tuned=hashlib.sha256(files[role]).hexdigest()
            )
            for role, name in names.items()
        },
        quality=prepared.record.quality.updated(quality, reacquired),
        warnings=[*prepared.record.warnings, *warnings],
        training_curves={name: [round(loss, 5) for loss in curve] for name, curve in tuned.curves.items()},
        fine_tuning=FineTuning(
            steps=tuned.steps,
            kept_steps=tuned.kept_steps,
            worth=None if tuned.worth is None else round(tuned.worth, 2),
        ),
        timings=stage.timings,
    )
    procedure = _procedure(method, settings, stage.device)
    return Estimate(
        prepared,
        volume.cpu().numpy(),
        choice.profile,
        prepared.record.updated(record),
        procedure,
        files,
        acquired,
        motion.poses,
        error,
    )


def refined_profile(slices: torch.Tensor, prepared: Prepared) -> tuple[ProfileChoice, list[str]]:
    """The plan's profile, weighed against what the slices show, and any warnings."""
    plan = prepared.plan
    if not (plan.choice.refine and plan.settings.estimates_profile):
        return plan.choice, []
    estimator, geometry = (
        load_network("width", weights.locate("width", plan.settings.weights)),
        prepared.geometry,
    )
    ratios = geometry.k / geometry.pixel[0], geometry.k / geometry.pixel[1]
    if (reading := read_profile_width(estimator.to(slices.device), slices, ratios)) is None:
        return plan.choice, [
            f"The scan has under {MIN_SIZE}, too few to estimate its profile; flat-top was assumed."
        ]
    return plan.choice.refined(reading), []


def _dropped_slice_test(method: Method, stack: Stack, settings: Settings) -> Quality:
    """The check of the starting weights. It must precede fine-tuning, which sees the dropped slices."""
    obstacle = checks.dropped_slice_obstacle(stack)
    if not settings.method.models_acquisition or settings.from_scratch:
        obstacle = "it needs the default method's pre-trained weights"
    if obstacle:
        return Quality(dropped_slice_gain=None, dropped_slice_note=f"Not measured: {obstacle}.")
    over_cubic, over_best = checks.dropped_slice_gains(method.preview, stack)
    return Quality(dropped_slice_gain=round(over_cubic, 2), dropped_slice_margin=round(over_best, 2))


def _procedure(method: Method, settings: Settings, device: torch.device) -> Provenance:
    recipe = settings.recipe
    return Provenance(
        training_rotations=list(recipe.training_rotations if recipe.steps else ()),
        training_flips="each patch axis, at random" if recipe.steps else "none",
        inference_rotations=list(recipe.inference_rotations),
        inference_flips=[flips for flips, _ in method.variations()],
        inference_zooms=[zoom for _, zoom in method.variations()],
        device=Device(
            type=device.type,
            name=device_name(device),
            precision=str(fast_dtype(device)).removeprefix("torch."),
            threads=settings.threads or torch.get_num_threads(),
        ),
    )

"""Every setting, once. The flags, the YAML file, the sidecar and the reference page derive from here."""

import difflib
import math
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from smore_bids._support import validators
from smore_bids.errors import UsageError
from smore_bids.presets import FROM_SCRATCH, PRESETS, MethodTraits, Preset

if TYPE_CHECKING:
    from pydantic import JsonValue

_POSITIVE = validators.number(1e-4, 1e4)


def _setting(default: Any, parse: validators.Parser, metavar: str | None, help: str, **more: Any) -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help, **more})


def _choice(default: str, choices: tuple[str, ...], help: str) -> Any:
    return _setting(
        default, validators.one_of(*choices), "{" + ",".join(choices) + "}", help, choices=choices
    )


def _switch(default: bool | None, help: str) -> Any:
    return _setting(default, validators.boolean, None, help)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to enhance a scan. Values are checked at once; `None` leaves a choice to the preset or the scan."""

    preset: str = _choice(
        "standard",
        tuple(PRESETS),
        "fast, standard and best are the default method at three lengths; paper is SMORE as published; "
        "edsr and bspline are the paper's baselines",
    )
    device: str = _setting("auto", validators.device, "DEVICE", "auto, cpu, cuda or cuda:N")
    threads: int | None = _setting(
        None, validators.integer(1, 4096), "N", "CPU threads for the networks (default: every core allowed)"
    )
    seed: int = _setting(0, validators.integer(0, 2**32 - 1), "N", "seed of every random choice")
    n4: bool | None = _switch(
        None,
        "write the image with N4's bias field corrected, or with --no-n4 do not run N4 (default: run N4 for "
        "the networks, and multiply its field back)",
    )
    destripe: bool = _switch(True, "remove an intensity alternation between odd and even slices")
    motion_correction: bool = _switch(
        True, "correct motion between the interleaved packets of slices, with fast, standard and best"
    )
    slice_thickness: float | None = _setting(
        None, _POSITIVE, "MM", "FWHM of the slice profile; it overrides the sidecar and the estimate"
    )
    slice_profile: str = _choice(
        "auto",
        ("auto", "flat-top", "gaussian", "truncation"),
        "auto estimates the profile from the scan; truncation is for a 3-D acquisition",
    )
    slice_profile_file: Path | None = _setting(
        None, validators.path, "FILE", "a measured profile: two columns, position in mm and signal"
    )
    output_resolution: float | None = _setting(
        None,
        _POSITIVE,
        "MM",
        "isotropic voxel size (default: the finer in-plane spacing, in-plane grid unchanged)",
    )
    reference: Path | None = _setting(
        None, validators.path, "IMAGE", "write the result on this image's grid, by world coordinates"
    )
    output_dtype: str = _choice("float32", ("float32", "int16"), "int16 is scaled, and takes half the disk")
    weights: Path | None = _setting(
        None, validators.path, "FILE", "weights from `smore pretrain`, for each network that the file holds"
    )
    from_scratch: bool = _switch(False, "train on the scan alone, with no pre-trained weights")
    save_checkpoints: bool = _switch(False, "keep the fine-tuned weights beside the output")
    save_uncertainty: bool = _switch(False, "write an estimate of each voxel's error beside the output")
    steps: int | None = _setting(
        None,
        validators.integer(0, 10**7),
        "N",
        "a fixed number of training steps, for the fine-tuning and for each guide",
    )
    batch_size: int | None = _setting(None, validators.integer(1, 1024), "N", "patches in each step")
    patch_size: int | None = _setting(None, validators.integer(8, 256, 4), "N", "side of a patch, in pixels")
    learning_rate: float | None = _setting(None, validators.number(1e-7, 0.1), "RATE", "peak learning rate")
    training_rotations: tuple[float, ...] | None = _setting(
        None, validators.angles, "DEG,DEG", "in-plane directions that training degrades"
    )
    inference_rotations: tuple[float, ...] | None = _setting(
        None, validators.angles, "DEG,DEG", "one estimate for each; the default method takes multiples of 90"
    )
    fba_exponent: float | None = _setting(
        None,
        validators.number(0, math.inf),
        "P",
        "fusion of the estimates by paper and edsr: 0 is the mean, inf the maximum",
    )

    def __post_init__(self) -> None:
        for name in SETTINGS:
            object.__setattr__(self, name, parse_setting(name, getattr(self, name)))
        self._check_combinations()

    def _check_combinations(self) -> None:
        recipe = self.recipe
        conflicts = {
            "give output_resolution or reference, not both": self.output_resolution and self.reference,
            "slice_profile_file replaces slice_thickness and slice_profile": self.slice_profile_file
            and (self.slice_thickness or self.slice_profile != "auto"),
            "save_uncertainty needs the preset fast, standard or best": self.save_uncertainty
            and not self.method.models_acquisition,
            "give weights or from_scratch, not both": self.weights and self.from_scratch,
            "from_scratch needs a learned preset and at least one step": self.from_scratch
            and not (self.method.networks and recipe.steps),
            f"inference_rotations must be multiples of 90 with preset {self.preset}": not self.method.fuses
            and any(angle % 90 for angle in recipe.inference_rotations),
            "fba_exponent applies to the presets paper and edsr": recipe.fba_exponent
            and self.method.networks
            and not self.method.fuses,
        }
        for message, present in conflicts.items():
            if present:
                raise UsageError(message)

    @property
    def recipe(self) -> Preset:
        """The preset, with what these settings override."""
        given = {
            f.name: value
            for f in fields(Preset)
            if f.name in SETTINGS and (value := getattr(self, f.name)) is not None
        }
        if self.steps is not None:
            given["least_gain"] = 0
        return replace((FROM_SCRATCH if self.from_scratch else PRESETS)[self.preset], **given)

    @property
    def method(self) -> MethodTraits:
        return PRESETS[self.preset].method

    @property
    def guide_steps(self) -> int:
        """The length of a guide's training: `steps` if that is given, else the preset's own."""
        return self.recipe.guide_steps if self.steps is None else self.steps

    @property
    def estimates_profile(self) -> bool:
        """Whether the slice profile is read from the scan, which takes a pre-trained network."""
        automatic = self.slice_profile == "auto" and not self.slice_profile_file
        return automatic and self.method.models_acquisition and not self.from_scratch

    def for_a_guide(self) -> "Settings":
        """The settings for a thick guide, to which those of the scan's slices and grid do not apply."""
        slices = {"slice_thickness": None, "slice_profile": "auto", "slice_profile_file": None}
        return replace(
            self, reference=None, save_checkpoints=False, save_uncertainty=False, **cast(Any, slices)
        )

    def require_guidable(self) -> None:
        if self.steps == 0:
            raise UsageError("a guide is learnt on the scan itself, so it needs at least one step")
        if not self.method.models_acquisition or self.from_scratch:
            raise UsageError("guides need the pre-trained default method: the preset fast, standard or best")

    def as_json(self) -> dict[str, "JsonValue"]:
        """Every setting as it takes effect. A file is given by its name alone, which reveals no folder."""

        def plain(value: Any) -> Any:
            if isinstance(value, Path):
                return value.name
            return list(value) if isinstance(value, tuple) else "inf" if value == math.inf else value

        recipe = self.recipe if self.method.networks else None
        values = {f.name: plain(getattr(recipe, f.name, getattr(self, f.name))) for f in fields(self)}
        return values | {"steps": None} if self.recipe.stops_early else values


SETTINGS = {setting.name: setting for setting in fields(Settings)}


def parse_setting(name: str, value: Any) -> Any:
    """The typed value, or the default for None."""
    if name not in SETTINGS:
        close = difflib.get_close_matches(name, SETTINGS, 1)
        raise UsageError(f"unknown setting {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    try:
        return SETTINGS[name].default if value is None else SETTINGS[name].metadata["parse"](value)
    except ValueError as error:
        raise UsageError(f"{name} {error}") from None

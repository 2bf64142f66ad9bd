"""The methods, each with what it can do, and the presets that say how long they work."""

import math
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, eq=False)
class MethodTraits:
    """What the rest of the package needs to know of a method, without loading it.

    `networks` gives the name in the weights files of each network, by its role. A method that
    `models_acquisition` uses the true slice profile, so it can also correct motion and take guides.
    One that `fuses` joins its estimates by Fourier burst accumulation, and may turn them by any angle.
    """

    name: str
    description: str
    networks: dict[str, str] = field(default_factory=dict)
    models_acquisition: bool = False
    fuses: bool = False


CASCADE = MethodTraits(
    "cascade",
    "a variant of SMORE (Zhao et al., MICCAI 2018) in which an anti-aliasing U-Net feeds a "
    "super-resolution U-Net",
    {"SAA": "saa", "SSR": "ssr"},
    models_acquisition=True,
)
PAPER = MethodTraits(
    "paper",
    "SMORE (Zhao et al., MICCAI 2018), in which an anti-aliasing and a super-resolution EDSR network "
    "(Lim et al., 2017) are applied in orthogonal planes",
    {"SAA": "paper_saa", "SSR": "paper_ssr"},
    fuses=True,
)
EDSR = MethodTraits(
    "edsr",
    "self super-resolution (Zhao et al., ISBI 2018) with one EDSR network (Lim et al., 2017)",
    {"SSR": "edsr"},
    fuses=True,
)
BSPLINE = MethodTraits("bspline", "cubic B-spline interpolation")
METHODS = {method.name: method for method in (CASCADE, PAPER, EDSR, BSPLINE)}


@dataclass(frozen=True)
class Preset:
    """A method and the amount of its work. A setting of the same name overrides a field.

    With a `least_gain`, fine-tuning goes on while each round adds that many dB, for at most `steps`.
    """

    method: MethodTraits
    steps: int = 0
    batch_size: int = 0
    patch_size: int = 0
    learning_rate: float = 0.0
    training_rotations: tuple[float, ...] = ()
    inference_rotations: tuple[float, ...] = ()
    fba_exponent: float = 0.0
    guide_steps: int = 0
    least_gain: float = 0.0

    @property
    def stops_early(self) -> bool:
        return self.least_gain > 0


_SIX = (0.0, 30.0, 60.0, 90.0, 120.0, 150.0)
_TWELVE = tuple(15.0 * n for n in range(12))
_QUARTERS = (0.0, 90.0, 180.0, 270.0)

PRESETS = {
    "fast": Preset(CASCADE, 0, 4, 16, 2e-4, _TWELVE, _QUARTERS[:1], guide_steps=300),
    "standard": Preset(CASCADE, 640, 4, 24, 3e-4, _TWELVE, _QUARTERS, guide_steps=1000, least_gain=0.11),
    "best": Preset(CASCADE, 1280, 8, 24, 3e-4, _TWELVE, _QUARTERS * 4, guide_steps=2500, least_gain=0.02),
    "paper": Preset(PAPER, 300, 16, 32, 3e-4, _SIX, _QUARTERS[:2], math.inf),
    "edsr": Preset(EDSR, 300, 16, 32, 3e-4, _SIX, _QUARTERS[:2], math.inf),
    "bspline": Preset(BSPLINE),
}

FROM_SCRATCH = PRESETS | {
    **{
        name: replace(
            PRESETS[name], steps=steps, batch_size=batch, patch_size=32, learning_rate=3e-3, least_gain=0
        )
        for name, steps, batch in [("fast", 150, 16), ("standard", 1000, 24), ("best", 2000, 24)]
    },
    **{name: replace(PRESETS[name], steps=1500, learning_rate=2e-3) for name in ("paper", "edsr")},
}

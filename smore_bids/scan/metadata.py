"""What a scan's sidecars and file name say about it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from smore_bids import values
from smore_bids.errors import BadDataError

BiasPolicy = Literal["correct", "restore", "skip"]
"""By default N4's field is divided out; or divided out and multiplied back; or not estimated."""

# What still describes the output. Slice fields are stale, and site and device names identify people.
_CARRIED_NUMBERS = """
    MagneticFieldStrength ImagingFrequency EchoTime RepetitionTime InversionTime RepetitionTimeExcitation
    RepetitionTimePreparation FlipAngle EchoTrainLength PixelBandwidth NumberShots MTOffsetFrequency
    MTPulseBandwidth MTNumberOfPulses MTPulseDuration ParallelReductionFactorInPlane PartialFourier
"""
_CARRIED_OTHERS = """
    Modality Manufacturer ManufacturersModelName BodyPart BodyPartDetails MRAcquisitionType
    PulseSequenceType ScanningSequence SequenceVariant ScanOptions SequenceName NonlinearGradientCorrection
    ReceiveCoilName MTState MTPulseShape SpoilingState SpoilingType ContrastBolusIngredient TaskName Units
    SkullStripped SpatialReference
"""


@dataclass(frozen=True)
class Metadata:
    """`own` is the sidecar beside the scan. It wins over `inherited`, which other scans share."""

    own: Mapping[str, Any] = field(default_factory=dict)
    inherited: Mapping[str, Any] = field(default_factory=dict)
    bias: BiasPolicy = "correct"

    def get(self, key: str) -> Any:
        """None for a field that is absent, empty or "n/a"."""
        value = self.own.get(key, self.inherited.get(key))
        value = value.strip() if isinstance(value, str) else value
        return None if value in ("", "n/a") else value

    def number(self, key: str) -> float | None:
        value = self.get(key)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        try:
            return None if value is None else values.number(-1e9, 1e9)(value)
        except ValueError:
            raise BadDataError(f"its sidecar's {key} must be a plain number of mm, not {value!r}") from None

    @property
    def slice_axis(self) -> int | None:
        return {"i": 0, "j": 1, "k": 2}.get(str(self.get("SliceEncodingDirection")).lower().rstrip("-"))

    @property
    def partitions(self) -> bool:
        return str(self.get("MRAcquisitionType")).upper().replace("-", "") == "3D"

    def without_inherited(self) -> "Metadata":
        return Metadata(self.own, {}, self.bias)

    def carried(self) -> dict[str, Any]:
        """The acquisition fields that the output's sidecar repeats. A number in quotes becomes a number."""
        fields = {key: self.get(key) for key in (_CARRIED_OTHERS + _CARRIED_NUMBERS).split()}
        for key in _CARRIED_NUMBERS.split():
            if isinstance(fields[key], str):
                with suppress(BadDataError):  # the method does not need it, so it goes on as it was typed
                    fields[key] = self.number(key)
        return {key: value for key, value in fields.items() if value is not None}

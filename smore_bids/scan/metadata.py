"""What a scan's sidecars say about it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from smore_bids._support import validators
from smore_bids._support.json_value import Json
from smore_bids.errors import BadDataError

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
    SkullStripped
"""
CARRIED = (_CARRIED_OTHERS + _CARRIED_NUMBERS).split()


@dataclass(frozen=True)
class Metadata:
    """A scan's sidecar fields: its `own`, which win, and those `inherited` from shared sidecars."""

    own: Mapping[str, Json] = field(default_factory=dict)
    inherited: Mapping[str, Json] = field(default_factory=dict)

    def get(self, key: str) -> Json:
        """None for a field that is absent, empty or "n/a"."""
        value = self.own.get(key, self.inherited.get(key))
        value = value.strip() if isinstance(value, str) else value
        return None if value in ("", "n/a") else value

    def number(self, key: str) -> float | None:
        value = self.get(key)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        try:
            return None if value is None else validators.number(-1e9, 1e9)(value)
        except ValueError:
            raise BadDataError(f"its sidecar's {key} must be a plain number of mm, not {value!r}") from None

    def numbers(self, key: str) -> list[float]:
        """A field that holds one number or a list of them. It is empty if the field holds anything else."""
        value = self.get(key)
        try:
            return list(map(validators.number(-1e9, 1e9), value if isinstance(value, list) else [value]))
        except ValueError:
            return []

    def words(self, key: str) -> set[str]:
        """A DICOM field of several values, as a list or joined by backslashes, in capitals."""
        value = self.get(key) or []
        items = value if isinstance(value, list) else re.split(r"[\\,]", str(value))
        return {str(item).strip().upper() for item in items}

    @property
    def three_dimensional(self) -> bool:
        return str(self.get("MRAcquisitionType")).upper().replace("-", "") == "3D"

    @property
    def reformatted(self) -> bool:
        """Whether the console averaged thin partitions into slices. DERIVED alone does not say so."""
        return self.three_dimensional and bool(self.words("ImageType") & {"REFORMATTED", "MPR"})

    @property
    def partitions(self) -> bool:
        """Whether the slices are those of a 3-D acquisition, which cuts off k-space."""
        return self.three_dimensional and not self.reformatted

    def packets(self, slices: int) -> int | None:
        """In how many interleaved passes the slices were acquired, if `SliceTiming` shows any."""
        times = np.array(self.numbers("SliceTiming"))
        if len(times) != slices or slices < 4:
            return None
        gaps = [np.abs(times[step:] - times[:-step]) for step in range(1, min(slices // 3, 8) + 1)]
        closest = int(np.argmin([np.percentile(gap, 75) for gap in gaps]))
        return closest + 1 if closest else None

    def without_inherited(self) -> "Metadata":
        return Metadata(self.own)

    def carried(self) -> dict[str, Json]:
        """The acquisition fields that the output's sidecar repeats. A number in quotes becomes a number."""
        fields = {key: self.get(key) for key in CARRIED}
        for key in _CARRIED_NUMBERS.split():
            if isinstance(fields[key], str):
                with suppress(BadDataError):  # the method does not need it, so it goes on as it was typed
                    fields[key] = self.number(key)
        return {key: value for key, value in fields.items() if value is not None}

"""Whether two scans have one contrast, so that their slices may be fitted together."""

import re

from smore_bids.scan.metadata import Metadata
from smore_bids.scan.source import Source

_MARKS = {
    "after contrast": r"post|gad|gd|contrast|enh|^ce|ce$",
    "fat-suppressed": r"fatsat|stir|spair|spir|^fs|fs$",
}
_NEGATED = r"(pre|non?)(gad|gd|contrast|enh|ce|fatsat|fs)"


def contrast_difference(first: Source, second: Source) -> str | None:
    """The first sign that they differ, or None. Timing may vary a little with the orientation."""
    if first.name.entities.get("sub") and first.name.suffix != second.name.suffix:
        return f"{first.name.suffix} against {second.name.suffix}"
    if different := _marks(first) ^ _marks(second):
        return f"only one is named as {min(different)}"
    a, b = first.metadata, second.metadata
    if a.own and b.own and bool(a.get("ContrastBolusIngredient")) != bool(b.get("ContrastBolusIngredient")):
        return "only one has a ContrastBolusIngredient"
    if a.own and b.own and bool(a.numbers("InversionTime")) != bool(b.numbers("InversionTime")):
        return "only one has an InversionTime"
    for key in ("EchoTime", "RepetitionTime", "InversionTime", "FlipAngle"):
        if (
            (x := a.numbers(key))
            and (y := b.numbers(key))
            and _far_apart(key, min(x[0], y[0]), max(x[0], y[0]), a)
        ):
            return f"{key} {x[0]:g} against {y[0]:g}"
    return None


def is_after_contrast(source: Source) -> bool:
    return "after contrast" in _marks(source) or bool(source.metadata.get("ContrastBolusIngredient"))


def _marks(source: Source) -> set[str]:
    entities = source.name.entities
    label = re.sub(_NEGATED, "", entities.get("acq", "").lower())
    marks = {mark for mark, pattern in _MARKS.items() if re.search(pattern, label)}
    return marks | ({"after contrast"} if "ce" in entities else set())


def _far_apart(key: str, low: float, high: float, metadata: Metadata) -> bool:
    """Times are in seconds. What counts is the change in relaxation, against T2 near 0.08 and T1 near 1."""
    if key == "EchoTime":
        spin_echo = "SE" in metadata.words("ScanningSequence")
        return high > (2 if spin_echo else 1.4) * low or (high > 1.2 * low and high - low > 0.02)
    if key == "RepetitionTime":
        return high > 1.6 * low and low < 2.5
    if key == "FlipAngle":
        return high > 1.4 * low and low < 60  # larger angles are those of refocusing pulses
    return high > 1.15 * low

"""Which scans are alike, which of them stand out, and what changed within a participant."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from smore_bids._support.tables import grouped
from smore_bids.dataset.entries import Entry
from smore_bids.pipeline.origin import NO_EFFECT_ON_IMAGE
from smore_bids.reports.metrics import METRICS, Metric
from smore_bids.scan.names import Name

MIN_SCANS, OUTLIER_SCORE = 5, 3.5
_MAD_TO_SIGMA = 1.4826
# Scanners adjust these a little from one subject to the next, so they do not define a protocol.
_TIMING, _TIMING_TOLERANCE = ("EchoTime", "RepetitionTime", "InversionTime", "FlipAngle"), 0.05


@dataclass(frozen=True)
class Distribution:
    metric: Metric
    values: dict[Entry, float]
    median: float
    outliers: list[Entry]


def series(scan: Entry) -> str:
    """The name without what tells one visit or repeat from the next, such as acq-cor_T2w."""
    kept = {
        key: value for key, value in scan.source.name.entities.items() if key not in ("sub", "ses", "run")
    }
    return str(Name(kept, scan.source.name.suffix))


def voxel_size(scan: Entry) -> list[float] | None:
    """The two sides of a pixel, finer first, and then the slice spacing."""
    record = scan.record.lead
    sizes, axis = record.input_voxel_size, record.thick_axis
    if not sizes or len(sizes) != 3 or axis not in range(3):
        return None
    return [*sorted(size for i, size in enumerate(sizes) if i != axis), sizes[axis or 0]]


def _number(scan: Entry, key: str) -> float | None:
    value = scan.record.copied(key)
    return value if isinstance(value, int | float) else None


def acquisition(scan: Entry) -> dict[str, str | None]:
    """Rounded, since headers of one protocol differ in their last digits."""

    def rounded(value: float | None, pattern: str) -> str | None:
        return None if value is None else pattern.format(float(f"{float(f'{value:.3g}'):.2g}"))

    profile = scan.record.lead.slice_profile
    sizes, makers = (
        voxel_size(scan),
        (scan.record.copied("Manufacturer"), scan.record.copied("ManufacturersModelName")),
    )
    return {
        "voxels": " x ".join(str(rounded(size, "{:g}")) for size in sizes) + " mm" if sizes else None,
        "thickness": rounded(
            None if profile.thickness_source == "spacing" else profile.nominal_thickness, "{:g} mm thick"
        ),
        "acquisition type": str(scan.record.copied("MRAcquisitionType") or "") or None,
        "field strength": rounded(_number(scan, "MagneticFieldStrength"), "{:g} T"),
        "scanner": " ".join(map(str, filter(None, makers))) or None,
    }


def protocol(scan: Entry) -> str:
    return ", ".join(map(str, filter(None, [series(scan), *acquisition(scan).values()])))


def processing(scan: Entry) -> dict[str, object]:
    """All that the user chose and that shapes the result."""
    settings, hashes = scan.record.settings, scan.record.file_sha256
    return {
        **{name: value for name, value in settings.items() if name not in NO_EFFECT_ON_IMAGE},
        **{f"{name} hash": str(digest)[:8] for name, digest in hashes.items()},
        "version": scan.record.version,
    }


def distributions(scans: Sequence[Entry]) -> Iterator[Distribution]:
    """An outlier lies far from the median, in units of a spread that outliers do not inflate."""
    for metric in METRICS:
        values = {scan: value for scan in scans if (value := metric.read(scan)) is not None}
        if not values:
            continue
        median = statistics.median(values.values())
        deviation = statistics.median(abs(value - median) for value in values.values())
        limit = OUTLIER_SCORE * max(_MAD_TO_SIGMA * deviation, metric.least_spread)
        low = -math.inf if metric.suspect == "high" else median - limit
        high = math.inf if metric.suspect == "low" else median + limit
        outliers = [scan for scan, value in values.items() if not low <= value <= high]
        yield Distribution(metric, values, median, outliers if len(values) >= MIN_SCANS else [])


def changes(scans: Sequence[Entry]) -> dict[Entry, list[str]]:
    """How each done scan differs from its participant's previous one of the same series.

    The first of a series has a protocol of its own, so only its settings are compared, with those
    of the participant's first scan.
    """
    found = {}
    for own in grouped(scans, lambda scan: (scan.participant, scan.variant)).values():
        for repeats in grouped(own, series).values():
            found[repeats[0]] = _settings_changes(own[0], repeats[0])
            for before, scan in pairwise(repeats):
                found[scan] = [*_protocol_changes(before, scan), *_settings_changes(before, scan)]
    return {scan: differences for scan, differences in found.items() if differences}


def _protocol_changes(before: Entry, after: Entry) -> list[str]:
    old_facts, new_facts = acquisition(before), acquisition(after)
    if not (old_facts["thickness"] and new_facts["thickness"]):  # one that is not known has not changed
        del old_facts["thickness"], new_facts["thickness"]
    return _differences(old_facts, new_facts) + [
        f"{key}: {old:g} to {new:g}"
        for key in _TIMING
        if (old := _number(before, key)) and (new := _number(after, key))
        if not math.isclose(old, new, rel_tol=_TIMING_TOLERANCE)
    ]


def _settings_changes(before: Entry, after: Entry) -> list[str]:
    """A change of preset is given alone, since the many settings that follow from it would bury it."""
    presets = [{"preset": scan.record.settings.get("preset")} for scan in (before, after)]
    return _differences(*presets) or _differences(processing(before), processing(after))


def _differences(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    def shown(value: object) -> object:
        return "n/a" if value is None else value

    return [
        f"{key}: {shown(before.get(key))} to {shown(after.get(key))}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]

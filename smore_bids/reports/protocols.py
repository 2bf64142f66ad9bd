"""Which scans are alike, which of them stand out, and what changed within a participant."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

from smore_bids.reports.metrics import METRICS, Metric
from smore_bids.reports.scans import Scan
from smore_bids.scan.names import Name

K = TypeVar("K", bound=Hashable)

MIN_SCANS, OUTLIER_SCORE = 5, 3.5
_MAD_TO_SIGMA = 1.4826
# Scanners adjust these a little from one subject to the next, so they do not define a protocol.
_TIMING, _TIMING_TOLERANCE = ("EchoTime", "RepetitionTime", "InversionTime", "FlipAngle"), 0.05
_NO_EFFECT_ON_RESULT = {"device", "threads", "save_checkpoints"}


@dataclass(frozen=True)
class Distribution:
    metric: Metric
    values: dict[Scan, float]
    median: float
    outliers: list[Scan]


def grouped(scans: Iterable[Scan], key: Callable[[Scan], K]) -> dict[K, list[Scan]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[key(scan)].append(scan)
    return dict(groups)


def series(scan: Scan) -> str:
    """The name without what tells one visit or repeat from the next, such as acq-cor_T2w."""
    kept = {key: value for key, value in scan.name.entities.items() if key not in ("sub", "ses", "run")}
    return str(Name(kept, scan.name.suffix))


def voxel_size(scan: Scan) -> list[float] | None:
    """The two sides of a pixel, finer first, and then the slice spacing."""
    sizes, axis = scan.get("InputVoxelSize"), scan.get("ThickAxis")
    try:
        return [*sorted(float(sizes[i]) for i in range(3) if i != axis), float(sizes[axis])]
    except (TypeError, ValueError, LookupError):
        return None


def acquisition(scan: Scan) -> dict[str, str | None]:
    """Rounded, since headers of one protocol differ in their last digits."""

    def rounded(value: float | None, pattern: str) -> str | None:
        return None if value is None else pattern.format(float(f"{float(f'{value:.3g}'):.2g}"))

    sizes, makers = voxel_size(scan), (scan.get("Manufacturer"), scan.get("ManufacturersModelName"))
    return {
        "voxels": " x ".join(str(rounded(size, "{:g}")) for size in sizes) + " mm" if sizes else None,
        "thickness": rounded(scan.number("SliceProfile", "NominalThickness"), "{:g} mm thick"),
        "acquisition type": scan.get("MRAcquisitionType"),
        "field strength": rounded(scan.number("MagneticFieldStrength"), "{:g} T"),
        "scanner": " ".join(map(str, filter(None, makers))) or None,
    }


def protocol(scan: Scan) -> str:
    return ", ".join(map(str, filter(None, [series(scan), *acquisition(scan).values()])))


def processing(scan: Scan) -> dict[str, Any]:
    """All that the user chose and that shapes the result."""
    settings, hashes = (
        value if isinstance(value := scan.get(key), dict) else {} for key in ("Settings", "FileSHA256")
    )
    return {
        **{name: value for name, value in settings.items() if name not in _NO_EFFECT_ON_RESULT},
        **{f"{name} hash": str(digest)[:8] for name, digest in hashes.items()},
        "version": scan.get("Versions", "smore-bids"),
    }


def distributions(scans: Sequence[Scan]) -> Iterator[Distribution]:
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


def changes(scans: Sequence[Scan]) -> dict[Scan, list[str]]:
    """How each done scan differs from its participant's previous one of the same series.

    The first of a series has a protocol of its own, so only its settings are compared, with those
    of the participant's first scan.
    """
    found = {}
    for own in grouped(scans, lambda scan: scan.participant).values():
        for repeats in grouped(own, series).values():
            found[repeats[0]] = _settings_changes(own[0], repeats[0])
            for before, scan in pairwise(repeats):
                found[scan] = [*_protocol_changes(before, scan), *_settings_changes(before, scan)]
    return {scan: differences for scan, differences in found.items() if differences}


def _protocol_changes(before: Scan, after: Scan) -> list[str]:
    return _differences(acquisition(before), acquisition(after)) + [
        f"{key}: {old:g} to {new:g}"
        for key in _TIMING
        if (old := before.number(key)) and (new := after.number(key))
        if not math.isclose(old, new, rel_tol=_TIMING_TOLERANCE)
    ]


def _settings_changes(before: Scan, after: Scan) -> list[str]:
    """A change of preset is given alone, since the many settings that follow from it would bury it."""
    presets = [{"preset": scan.get("Settings", "preset")} for scan in (before, after)]
    return _differences(*presets) or _differences(processing(before), processing(after))


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    def shown(value: Any) -> Any:
        return "n/a" if value is None else value

    return [
        f"{key}: {shown(before.get(key))} to {shown(after.get(key))}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]

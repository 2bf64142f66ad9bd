"""The coordinates of the pages' small charts, which the templates draw as SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from smore_bids.dataset.entries import Entry
from smore_bids.physics.slice_profile import halvings


@dataclass(frozen=True)
class Span:
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Span":
        return cls(min(values), max(values))

    def share(self, value: float) -> float:
        """0 at the low end and 1 at the high end. A lone value lies in the middle."""
        return (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5


@dataclass(frozen=True)
class Chart:
    """`lines` holds (x, y) points by name."""

    lines: Mapping[str, list[tuple[float, float]]]
    x: Span
    y: Span

    @classmethod
    def of(cls, lines: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> "Chart":
        xs, ys = (np.concatenate(values).tolist() for values in zip(*lines.values(), strict=True))
        points = {name: list(zip(x.tolist(), y.tolist(), strict=True)) for name, (x, y) in lines.items()}
        return cls(points, Span.of(xs), Span.of([0.0, *ys]))  # from 0, or noise looks like a trend


def training_chart(scan: Entry) -> Chart | None:
    """Each point of a curve is the mean loss of an equal run of steps."""
    lines = {
        name: (
            np.linspace(0, scan.steps, len(curve) + 1)[1:],
            np.array(curve),
        )
        for name, curve in scan.record.tuning_curves.items()
        if len(curve) > 2
    }
    return Chart.of(lines) if lines else None


def profile_chart(scan: Entry, spacing: float) -> Chart | None:
    """One slice's profile between those of its neighbours, against position in mm."""
    width, power = scan.record.slice_profile.fwhm, scan.record.slice_profile.power
    if not (width and power):
        return None
    positions = np.linspace(-1, 1, 101) * max(1.5 * spacing, 1.2 * width)

    def weights(centre: float) -> tuple[np.ndarray, np.ndarray]:
        distance = np.abs(positions - centre) / width
        truncated = scan.record.slice_profile.shape == "truncation"
        return positions, np.sinc(distance) if truncated else np.exp2(-halvings(distance, 1, power))

    return Chart.of({"slice": weights(0), "previous": weights(-spacing), "next": weights(spacing)})

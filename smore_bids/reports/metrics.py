"""The quality figures, each with its plain explanation. Both pages and the table's dictionary use these."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from smore_bids.dataset.entries import Entry


@dataclass(frozen=True)
class Metric:
    """`suspect` is the side on which an outlier matters.

    `least_spread` is a floor on the spread of a protocol's values: where they nearly all agree,
    a trifling difference is no outlier.
    """

    column: str
    title: str
    unit: str
    read: Callable[[Entry], float | None]
    suspect: Literal["low", "high", "either"]
    least_spread: float
    meaning: str
    remark: Callable[[Entry], str | None] = lambda _: None
    only_guided: bool = False

    def applies(self, scan: Entry) -> bool:
        """Whether a result of this kind has the figure. If so, None means that the check did not run."""
        single = scan.finished and not (scan.is_copy or scan.record.stacks)
        return single and (bool(scan.record.guides) or not self.only_guided)


def _final_loss(scan: Entry) -> float | None:
    ends = [statistics.fmean(curve[-5:]) for curve in scan.record.tuning_curves.values() if curve]
    return ends[-1] if ends else None


METRICS = (
    Metric(
        "dropped_slice_gain",
        "Dropped-slice gain",
        "dB",
        lambda scan: scan.record.quality.dropped_slice_gain,
        "low",
        0.3,
        "Every other slice is hidden, and then predicted by the networks before fine-tuning. This is how "
        "much better they do than B-spline. Below 0, do not trust the added detail.",
        lambda scan: scan.record.quality.dropped_slice_note,
    ),
    Metric(
        "reacquisition_psnr",
        "Re-acquisition PSNR",
        "dB",
        lambda scan: scan.record.quality.reacquisition_psnr,
        "low",
        0.7,
        "How closely the result, cut into thick slices again, matches the acquired slices. A low value means "
        "that it departs from the data; a high one does not prove that the added detail is real.",
    ),
    Metric(
        "packet_shift",
        "Odd/even slice shift",
        "mm",
        lambda scan: scan.record.quality.packet_shift,
        "high",
        0.1,
        "How far odd and even slices lie apart in plane, as acquired. A large shift means that the subject "
        "moved.",
    ),
    Metric(
        "motion_corrected",
        "Motion corrected",
        "mm",
        lambda scan: scan.record.quality.motion_corrected,
        "high",
        0.3,
        "How far the tissue of the packets lay from its mean position, on average. It is 0 for a still scan.",
    ),
    Metric(
        "stripe_percent",
        "Stripes removed",
        "%",
        lambda scan: scan.record.quality.stripe_percent,
        "high",
        1.0,
        "The alternation in brightness between odd and even slices that was removed. It is 0 if none was "
        "found, or if removal was turned off.",
    ),
    Metric(
        "estimated_blur",
        "Estimated slice blur",
        "mm",
        lambda scan: scan.record.slice_profile.estimated_gaussian_fwhm,
        "either",
        0.2,
        "The through-plane blur that was read from the slices, as the FWHM of a Gaussian. It should be alike "
        "within a protocol; an odd value hints at motion or at a wrong header.",
        lambda scan: scan.record.slice_profile.estimate_note,
    ),
    Metric(
        "final_loss",
        "Final training loss",
        "",
        _final_loss,
        "high",
        0.005,
        "The mean of the last five points of the last training curve. Noise raises it. Compare it only "
        "within one protocol and preset.",
    ),
    Metric(
        "guide_worth",
        "Guide's worth",
        "dB",
        lambda scan: max((guide.worth or 0 for guide in scan.record.guides), default=None),
        "low",
        0.2,
        "How much the best guide improves the prediction of withheld slices. It is 0 if none was of use.",
        only_guided=True,
    ),
)

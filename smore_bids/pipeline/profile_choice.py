"""Decide on a scan's slice profile from the flags, the sidecar and what the slices show."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smore_bids._support.files import read_text
from smore_bids.errors import BadDataError
from smore_bids.physics.slice_profile import LOG_WIDTHS, POWERS, SliceProfile, gaussian_equivalent
from smore_bids.pipeline.provenance import ProfileRecord

SET_ASIDE = (
    "The estimate was set aside: no slice of this thickness blurs so much, so the object must be smooth."
)

BELIEVABLE = (0.3, 4.0)
"""The thicknesses, in slice spacings, that a sidecar can mean. The upper one is also the method's limit."""

_EVIDENCE = 10.0  # patches of one scan err together, so all of them count as only this many
_QUANTILE = 0.4  # too wide a guess rings, while too narrow a one only gives up gain


@dataclass(frozen=True)
class ProfileChoice:
    """`thickness_source` is "flag", "file", "sidecar" or "spacing"; `refine` asks for an estimate."""

    profile: SliceProfile
    thickness_source: str
    shape_source: str
    refine: bool = False
    nominal: float | None = None
    estimate: float | None = None

    def refined(self, reading: np.ndarray) -> "ProfileChoice":
        """Weigh the log-probabilities of `LOG_WIDTHS` that were read from the slices against the nominal."""
        nominal, fine = self.profile.width, np.linspace(LOG_WIDTHS[0], LOG_WIDTHS[-1], 500)
        evidence = _EVIDENCE * np.interp(fine, LOG_WIDTHS, reading)
        spread, widest = (0.5, 1.45) if self.thickness_source == "spacing" else (0.15, 1.05)
        estimate = _quantile(fine, evidence, 0.5)
        if estimate > 1.2 * widest * nominal:  # no profile is so wide: the object has misled the estimator
            return replace(self, refine=False, estimate=estimate)
        belief = evidence - ((fine - math.log(0.82 * nominal)) / spread) ** 2 / 2
        belief[1:][fine[1:] > math.log(widest * nominal)] = -np.inf  # a smooth object reads as a wide profile
        equivalent = _quantile(fine, belief, _QUANTILE)
        # Real profiles lie between flat-top and Gaussian; within that range the nominal FWHM can stand.
        powers = np.linspace(POWERS["flat-top"], POWERS["gaussian"], 21)
        power = float(np.interp(equivalent / nominal, [gaussian_equivalent(p) for p in powers], powers))
        if self.thickness_source == "spacing":  # the shape is unknown, and a Gaussian is the gentler guess
            power = float(np.interp(equivalent, [0.6, 1.05], [3, 2]))
        width = nominal if self.thickness_source == "flag" else equivalent / gaussian_equivalent(power)
        profile = SliceProfile("estimated", round(min(width, BELIEVABLE[1]), 3), round(power, 2))
        return ProfileChoice(profile, self.thickness_source, "estimate", False, nominal, estimate)

    def record(self, spacing_mm: float) -> ProfileRecord:
        def mm(width: float | None) -> float | None:
            return None if width is None else float(f"{width * spacing_mm:.4g}")

        set_aside = self.estimate is not None and self.shape_source != "estimate"
        return ProfileRecord(
            shape=self.profile.shape,
            fwhm=mm(self.profile.width),
            power=round(self.profile.power, 2),
            equivalent_gaussian_fwhm=mm(self.profile.equivalent_width),
            estimated_gaussian_fwhm=mm(self.estimate),
            estimate_note=SET_ASIDE if set_aside else None,
            nominal_thickness=mm(self.nominal or self.profile.width),
            thickness_source=self.thickness_source,
            source=self.shape_source,
        )


def _quantile(log_widths: np.ndarray, log_density: np.ndarray, share: float) -> float:
    mass = np.exp(log_density - log_density.max()).cumsum()
    return math.exp(np.interp(share * mass[-1], mass, log_widths))


def nominal_choice(shape: str, width: float, thickness_source: str, *, partitions: bool) -> ProfileChoice:
    """`shape` is the setting; `partitions` says that the sidecar calls the acquisition 3-D."""
    if shape == "truncation" or (shape == "auto" and partitions):
        source = "sidecar" if shape == "auto" else "flag"
        return ProfileChoice(SliceProfile.truncation(max(width, 1)), thickness_source, source)
    if shape == "auto":
        return ProfileChoice(SliceProfile.named("flat-top", width), thickness_source, "default", refine=True)
    return ProfileChoice(
        SliceProfile.named("gaussian" if shape == "gaussian" else "flat-top", width), thickness_source, "flag"
    )


def read_profile(path: Path, spacing_mm: float) -> SliceProfile:
    """Rows of position in mm and signal, apart by spaces, tabs, commas or semicolons, under any header."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = re.split(r"#(?![A-Z/0]+[!?]|N/A)", line)[0]  # a comment, but not an error such as #DIV/0!
        cells = re.split(r"[\s,;]+", text.replace('"', "").replace("\u2212", "-").strip(" \t,;"))
        numeric = any(re.fullmatch(r"[-+.]*\d[-+\d.e]*", cell, re.IGNORECASE) for cell in cells[-2:])
        is_row = "#" in text or (numeric and (len(cells) <= 2 or not re.search(r"[a-df-z]{2}", text)))
        if cells == [""] or not (rows or is_row):
            continue  # blank, or a title or header
        try:
            position, value = map(float, cells)
        except ValueError:
            raise BadDataError(
                f"{path}: line {number} must hold two numbers with decimal points, not {line.strip()[:40]!r}"
            ) from None
        rows.append([position, value])
    columns = np.array(rows).reshape(-1, 2).T
    in_order = [abs(np.sign(np.diff(column)).sum()) == len(column) - 1 for column in columns]
    if len(rows) > 2 and in_order == [False, True]:
        raise BadDataError(
            f"{path}: its second column looks like the position; put that first, then the signal"
        )
    table = np.array(sorted(rows)).reshape(-1, 2)
    positions, signal = table[:, 0] / spacing_mm, table[:, 1]
    if len(table) < 5 or not np.isfinite(table).all() or (np.diff(positions) == 0).any():
        raise BadDataError(
            f"{path}: needs five or more rows of a position, each one different, then a signal"
        )
    if not max(signal[0], signal[-1], -signal.min()) < 0.5 * signal.max():
        raise BadDataError(f"{path}: the signal must rise to a peak and fall below half of it on both sides")
    profile = SliceProfile.measured(positions, signal)
    if not BELIEVABLE[0] <= profile.width <= BELIEVABLE[1]:
        raise BadDataError(
            f"{path}: the profile is {profile.width:.2g} slice spacings wide; are its positions in mm?"
        )
    return profile

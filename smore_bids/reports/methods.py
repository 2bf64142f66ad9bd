"""A methods paragraph and its references, from the sidecars of the scans that are done."""

from collections import Counter
from collections.abc import Iterable, Sequence

from smore_bids.dataset.entries import Entry
from smore_bids.presets import CASCADE, METHODS
from smore_bids.reports.protocols import grouped

_REFERENCES = {
    "Zhao et al., MICCAI 2018": "Zhao C, Carass A, Dewey BE, et al. A deep learning based anti-aliasing "
    "self super-resolution algorithm for MRI. MICCAI 2018.",
    "Zhao et al., ISBI 2018": "Zhao C, Carass A, Dewey BE, Prince JL. Self super-resolution for "
    "magnetic resonance images using deep networks. ISBI 2018.",
    "Lim et al., 2017": "Lim B, Son S, Kim H, Nah S, Lee KM. Enhanced deep residual networks for single "
    "image super-resolution. CVPR Workshops 2017.",
    "Delbracio and Sapiro, 2015": "Delbracio M, Sapiro G. Burst deblurring: removing camera shake through "
    "Fourier burst accumulation. CVPR 2015.",
    "Tustison et al., 2010": "Tustison NJ, Avants BB, Cook PA, et al. N4ITK: improved N3 bias correction. "
    "IEEE Transactions on Medical Imaging 29(6), 2010.",
    "Woo et al., 2012": "Woo J, Murano EZ, Stone M, Prince JL. Reconstruction of high-resolution tongue "
    "volumes from MRI. IEEE Transactions on Biomedical Engineering 59(12), 2012.",
}
_PROFILES = {
    "estimated": "estimated from the scan",
    "measured": "taken from a measurement",
    "truncation": "modelled as a truncation of k-space",
    "gaussian": "modelled as a Gaussian",
    "flat-top": "modelled as flat-topped",
}


def methods_text(done: Sequence[Entry], multi_view: int = 0) -> tuple[list[str], list[str]]:
    """A paragraph for each way in which scans were enhanced, commonest first, and the works they cite."""
    ways = sorted(grouped(done, _way).items(), key=lambda way: -len(way[1]))
    paragraphs = [" ".join([_opening(scans), way, *_steps(scans)]) for way, scans in ways]
    if multi_view:
        paragraphs.append(
            f"Stacks of different orientations were also combined into {_counted(multi_view, 'volume')}, "
            "in the manner of a published method (Woo et al., 2012)."
        )
    cited = [text for key, text in _REFERENCES.items() if any(key in paragraph for paragraph in paragraphs)]
    return paragraphs, sorted(cited)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _opening(scans: Sequence[Entry]) -> str:
    suffixes = ", ".join(sorted({scan.source.name.suffix for scan in scans}))
    participants = _counted(len({scan.participant for scan in scans}), "participant")
    verb = "was" if len(scans) == 1 else "were"
    return f"{_counted(len(scans), 'thick-slice scan')} ({suffixes}) of {participants} {verb}"


def _way(scan: Entry) -> str:
    """What the settings decide."""
    method, steps = str(scan.record.method), scan.record.settings.get("steps")
    text = (
        f"upsampled with smore-bids {scan.record.version} (preset {scan.record.settings.get('preset')}), "
        f"by {METHODS[method].description if method in METHODS else method}."
    )
    if method in METHODS and METHODS[method].networks:
        weights = scan.record.settings.get("weights")
        start = f"Pre-trained weights ({weights})" if weights else "Pre-trained weights"
        if scan.record.settings.get("from_scratch"):
            text += f" Training used each scan alone, from random weights, for {steps} steps."
        else:
            use = f"fine-tuned on each scan for {steps} steps" if steps else "used without fine-tuning"
            text += f" {start} were {use}."
        rotations = scan.record.inference_rotations
        if isinstance(rotations, list) and len(rotations) > 1:
            fused = "fused by Fourier burst accumulation (Delbracio and Sapiro, 2015)"
            how = fused if scan.record.settings.get("fba_exponent") else "averaged"
            text += f" Estimates from {len(rotations)} in-plane rotations were {how}."
    if size := scan.record.settings.get("output_resolution"):
        return f"{text} Results were resampled to {size} mm isotropic voxels."
    if scan.record.settings.get("reference"):
        return f"{text} Results were resampled to the grid of a reference image."
    return f"{text} The output's slice spacing equals the finer in-plane pixel size."


def _steps(scans: Sequence[Entry]) -> list[str]:
    """What each scan decides, with a count where it does not hold for all."""
    counts = Counter(sentence for scan in scans for sentence in _steps_of(scan))
    return [
        f"{sentence}{f' ({count:,} of {len(scans):,} scans)' * (count < len(scans))}."
        for sentence, count in counts.items()
    ]


def _steps_of(scan: Entry) -> Iterable[str]:
    n4 = "N4 (Tustison et al., 2010)"
    if scan.record.bias_field_corrected:
        yield f"The bias field was first corrected with {n4}"
    if scan.record.bias_field_restored:
        yield f"The bias field was estimated with {n4}, divided out, and multiplied back afterwards"
    if scan.record.quality.stripe_percent:
        yield "An alternation in intensity between odd and even slices was removed"
    # The other methods simulate slices in their own fixed way, whatever the sidecar's profile.
    if scan.record.method == CASCADE.name and (
        profile := _PROFILES.get(str(scan.record.slice_profile.shape))
    ):
        yield f"The slice profile was {profile}"

"""A methods paragraph and its references, from the sidecars of the scans that are done."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from smore_bids._support.tables import grouped
from smore_bids.dataset.entries import Entry
from smore_bids.presets import METHODS
from smore_bids.reports.protocols import voxel_size
from smore_bids.weights import TRAINED_ON

_REFERENCES = {
    "Zhao et al., MICCAI 2018": "Zhao C, Carass A, Dewey BE, et al. A deep learning based anti-aliasing "
    "self super-resolution algorithm for MRI. MICCAI 2018. doi:10.1007/978-3-030-00928-1_12",
    "Zhao et al., ISBI 2018": "Zhao C, Carass A, Dewey BE, Prince JL. Self super-resolution for "
    "magnetic resonance images using deep networks. ISBI 2018. doi:10.1109/ISBI.2018.8363594",
    "Lim et al., 2017": "Lim B, Son S, Kim H, Nah S, Lee KM. Enhanced deep residual networks for single "
    "image super-resolution. CVPR Workshops 2017. doi:10.1109/CVPRW.2017.151",
    "Delbracio and Sapiro, 2015": "Delbracio M, Sapiro G. Burst deblurring: removing camera shake through "
    "Fourier burst accumulation. CVPR 2015. doi:10.1109/CVPR.2015.7298852",
    "Tustison et al., 2010": "Tustison NJ, Avants BB, Cook PA, et al. N4ITK: improved N3 bias correction. "
    "IEEE Transactions on Medical Imaging 29(6), 2010. doi:10.1109/TMI.2010.2046908",
    "Woo et al., 2012": "Woo J, Murano EZ, Stone M, Prince JL. Reconstruction of high-resolution tongue "
    "volumes from MRI. IEEE Transactions on Biomedical Engineering 59(12), 2012. "
    "doi:10.1109/TBME.2012.2218246",
    "Avants et al., 2011": "Avants BB, Tustison NJ, Song G, et al. A reproducible evaluation of ANTs "
    "similarity metric performance in brain image registration. NeuroImage 54(3), 2011. "
    "doi:10.1016/j.neuroimage.2010.09.025",
}
_PROFILES = {
    "estimated": "estimated from the scan",
    "measured": "taken from a measurement",
    "truncation": "modelled as a truncation of k-space",
    "gaussian": "modelled as a Gaussian",
    "flat-top": "modelled as flat-topped",
}


def methods_text(results: Sequence[Entry]) -> tuple[list[str], list[str]]:
    """A paragraph for each way in which scans were enhanced, commonest first, and the works they cite.

    Each follows the order of the work: the scans, their cleaning, the method, the output.
    """
    single = [scan for scan in results if not (scan.is_copy or scan.record.stacks or scan.record.guides)]
    ways = sorted(grouped(single, _way).values(), key=lambda scans: -len(scans))
    paragraphs = [
        " ".join([_opening(scans), *_steps(scans), *_method(scans), _output(scans)]) for scans in ways
    ]
    if guided := [scan for scan in results if scan.record.guides and not scan.is_copy]:
        used = sum(any(guide.weight for guide in scan.record.guides) for scan in guided)
        paragraphs.append(
            f"For {_counted(len(guided), 'scan')}, other scans of the session were registered with ANTs "
            "(Avants et al., 2011) as guides, and a network trained on that session added the detail that "
            f"they implied. A guide was kept only if it improved withheld slices, as it did for {used:,}."
        )
    if multi_view := sum(bool(scan.record.stacks) for scan in results):
        paragraphs.append(
            f"Stacks of different orientations were also combined into {_counted(multi_view, 'volume')}, "
            "in the manner of a published method (Woo et al., 2012)."
        )
    if any(scan.record.alignment for scan in results):
        paragraphs.append(
            "Scans were also rigidly registered to the sharpest one with ANTs (Avants et al., 2011), and "
            "resampled once onto a common grid by cubic B-spline interpolation."
        )
    cited = [text for key, text in _REFERENCES.items() if any(key in paragraph for paragraph in paragraphs)]
    return paragraphs, sorted(cited)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def _range(values: Iterable[float], pattern: str = "{:.2g}") -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(pattern.format(end) for end in (ordered[0], ordered[-1])))


def _way(scan: Entry) -> str:
    """What the settings decide."""
    names = ("preset", "steps", "weights", "from_scratch", "fba_exponent", "output_resolution", "reference")
    record = scan.record
    return str([record.version, record.method, record.inference_rotations, *map(record.settings.get, names)])


def _opening(scans: Sequence[Entry]) -> str:
    record, suffixes = scans[0].record, ", ".join(sorted({scan.source.name.suffix for scan in scans}))
    participants = _counted(len({scan.participant for scan in scans}), "participant")
    if sizes := [size for scan in scans if (size := voxel_size(scan))]:
        pixels, spacings = (
            _range(side for size in sizes for side in size[:2]),
            _range(size[2] for size in sizes),
        )
        suffixes += f"; pixels of {pixels} mm, slices {spacings} mm apart"
    return (
        f"{_counted(len(scans), 'thick-slice scan')} ({suffixes}) of {participants} "
        f"{'was' if len(scans) == 1 else 'were'} upsampled with smore-bids {record.version} "
        f"(preset {record.settings.get('preset')})."
    )


def _method(scans: Sequence[Entry]) -> Iterator[str]:
    record = scans[0].record
    method, settings = METHODS.get(str(record.method)), record.settings
    yield f"The method was {method.description if method else record.method}."
    if not (method and method.networks):
        return
    steps = _range((scan.steps for scan in scans), "{}")
    if settings.get("from_scratch"):
        yield f"Training used each scan alone, from random weights, for {steps} steps."
    else:
        origin = f"from {settings['weights']}" if settings.get("weights") else f"pre-trained on {TRAINED_ON}"
        use = "used without fine-tuning" if steps == "0" else f"fine-tuned on each scan for {steps} steps"
        yield f"The weights, {origin}, were {use}."
    if (count := len(record.inference_rotations)) > 1:
        fused = "fused by Fourier burst accumulation (Delbracio and Sapiro, 2015)"
        copies = "rotated"
        if max(record.inference_zooms, default=1) > 1:
            copies = "rotated, mirrored or magnified"
        elif any(record.inference_flips):
            copies = "rotated or mirrored"
        how = fused if settings.get("fba_exponent") else "averaged"
        yield f"Estimates from {count} {copies} copies of the scan were {how}."


def _output(scans: Sequence[Entry]) -> str:
    if scans[0].record.settings.get("reference"):
        return "Results were resampled to the grid of a reference image."
    if size := scans[0].record.settings.get("output_resolution"):
        return f"Results were resampled to {size} mm isotropic voxels."
    sizes = [sides[0] for scan in scans if (sides := voxel_size(scan))]
    return (
        f"The results keep their pixels, with slices {_range(sizes) + ' mm' if sizes else 'one pixel'} apart."
    )


def _steps(scans: Sequence[Entry]) -> Iterator[str]:
    """What each scan decides, in the order of the work, with a count where it does not hold for all."""
    counts = Counter(step for scan in scans for step in enumerate(_steps_of(scan)) if step[1])
    for (_, sentence), count in sorted(counts.items()):
        yield f"{sentence}." if count == len(scans) else f"{sentence} ({count:,} of {len(scans):,} scans)."


def _steps_of(scan: Entry) -> list[str | None]:
    record, n4 = scan.record, "N4 (Tustison et al., 2010)"
    method = METHODS.get(str(record.method))
    # The other methods simulate slices in their own fixed way, whatever the sidecar's profile.
    profile = _PROFILES.get(str(record.slice_profile.shape)) if method and method.models_acquisition else None
    restored = f"The bias field was estimated with {n4}, divided out, and multiplied back afterwards"
    steps = {
        "Faulty slices were left out and filled from the rest": record.quality.bad_slices,
        "An alternation in intensity between odd and even slices was removed": record.quality.stripe_percent,
        f"The bias field was corrected with {n4}": record.bias_field_corrected,
        restored: record.bias_field_restored,
        "Rigid motion between the interleaved packets of slices was corrected": record.quality.packets,
        f"The slice profile was {profile}": profile,
    }
    return [sentence if done else None for sentence, done in steps.items()]

"""The columns of `group_metrics.tsv`, each with its entry in the JSON dictionary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smore_bids.reports import protocols
from smore_bids.reports.metrics import METRICS
from smore_bids.reports.scans import STATES, Scan

_LEVELS = (
    "The output and its sidecar are there.",
    "The last attempt ended in an error.",
    "No run has finished this image: it was not selected, not reached, or its run was killed.",
    "The image is not one to enhance.",
)


@dataclass(frozen=True)
class Column:
    name: str
    description: str
    read: Callable[[Scan], Any]
    unit: str = ""


def columns(
    output: Path, doubts: Mapping[Scan, Sequence[str]], changes: Mapping[Scan, Sequence[str]]
) -> list[Column]:
    def if_done(read: Callable[[Scan], Any]) -> Callable[[Scan], Any]:
        return lambda scan: read(scan) if scan.state == "done" else None

    def field(*keys: str) -> Callable[[Scan], Any]:
        return lambda scan: _plain(scan.get(*keys))

    def size(index: int) -> Callable[[Scan], Any]:
        return lambda scan: sizes[index] if (sizes := protocols.voxel_size(scan)) else None

    def session(scan: Scan) -> str | None:
        return f"ses-{label}" if (label := scan.name.entities.get("ses")) else None

    return [
        Column("participant_id", "The participant.", lambda scan: scan.participant),
        Column("session_id", "The session, if the dataset has sessions.", session),
        Column("source", "The input image, as a BIDS URI.", lambda scan: scan.job.uri),
        Column("suffix", "The input's BIDS suffix.", lambda scan: scan.name.suffix),
        Column("status", "What became of the image.", lambda scan: scan.state),
        Column("reason", "Why the image is not done.", lambda scan: scan.reason),
        Column(
            "flagged",
            "Whether the result has a warning or is an outlier, and so needs a look.",
            if_done(lambda scan: _plain(scan in doubts)),
        ),
        Column(
            "flags",
            "The sidecar's warnings, and the figures that are outliers within the protocol and preset.",
            lambda scan: " ".join(doubts.get(scan, ())),
        ),
        Column(
            "changes",
            "How the protocol and the settings differ from those of an earlier scan of the participant.",
            lambda scan: "; ".join(changes.get(scan, ())),
        ),
        Column("protocol", "Series, rounded voxel size, thickness and scanner.", if_done(protocols.protocol)),
        Column("pixel_size", "The input's finer in-plane voxel size.", size(0), "mm"),
        Column("slice_spacing", "The distance between the input's slices.", size(2), "mm"),
        Column("anisotropy", "Slice spacing over pixel size.", field("AnisotropyFactor")),
        Column("profile_shape", "The kind of slice profile.", field("SliceProfile", "Shape")),
        Column("profile_fwhm", "The width of the slice profile.", field("SliceProfile", "FWHM"), "mm"),
        *(Column(metric.column, metric.meaning, metric.read, metric.unit) for metric in METRICS),
        Column("motion", "Whether the shift is large enough for a warning.", field("Quality", "MotionFlag")),
        Column("non_finite_voxels", "NaN and infinite input voxels.", field("Quality", "NonFiniteVoxels")),
        Column("bias_corrected", "Whether the output is free of N4's field.", field("BiasFieldCorrected")),
        Column("preset", "The preset that was used.", field("Settings", "preset")),
        Column("steps", "The number of training steps.", field("Settings", "steps")),
        Column("version", "The version of smore-bids that made the output.", field("Versions", "smore-bids")),
        Column("device", "The processor that made the output.", field("Device", "Name")),
        Column("duration", "The time taken, without writing the files.", field("Timings", "Total"), "s"),
        Column(
            "output",
            "The result, relative to this table.",
            if_done(lambda scan: scan.job.output.relative_to(output).as_posix()),
        ),
    ]


def dictionary(table: Sequence[Column]) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {
        column.name: {"Description": column.description} | ({"Units": column.unit} if column.unit else {})
        for column in table
    }
    entries["status"]["Levels"] = dict(zip(STATES, _LEVELS, strict=True))
    return entries


def _plain(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value

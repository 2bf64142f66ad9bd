"""The columns of `group_metrics.tsv`, each with its entry in the JSON dictionary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from smore_bids._support.json_value import Json
from smore_bids._support.tables import Cell
from smore_bids.dataset.entries import STATES, Entry
from smore_bids.reports import protocols
from smore_bids.reports.metrics import METRICS
from smore_bids.reports.ratings import Rating


@dataclass(frozen=True)
class Column:
    name: str
    description: str
    read: Callable[[Entry], Cell]
    unit: str = ""


def columns(
    output: Path,
    doubts: Mapping[Entry, Sequence[str]],
    changes: Mapping[Entry, Sequence[str]],
    ratings: Mapping[Entry, Rating],
) -> list[Column]:
    def if_done(read: Callable[[Entry], Cell]) -> Callable[[Entry], Cell]:
        return lambda scan: read(scan) if scan.finished else None

    def field(name: str) -> Callable[[Entry], Cell]:
        return lambda scan: _plain(attrgetter(name)(scan.record))

    def setting(name: str) -> Callable[[Entry], Cell]:
        return lambda scan: _plain(scan.record.settings.get(name))

    def size(index: int) -> Callable[[Entry], Cell]:
        return lambda scan: sizes[index] if (sizes := protocols.voxel_size(scan)) else None

    def session(scan: Entry) -> str | None:
        return f"ses-{label}" if (label := scan.source.name.entities.get("ses")) else None

    return [
        Column("participant_id", "The participant.", lambda scan: scan.participant),
        Column("session_id", "The session, if the dataset has sessions.", session),
        Column("source", "The input image, as a BIDS URI.", lambda scan: scan.source.uri),
        Column("suffix", "The input's BIDS suffix.", lambda scan: scan.source.name.suffix),
        Column(
            "variant",
            "Which of the source's results this is: its desc, and any space.",
            lambda scan: scan.variant,
        ),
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
        Column(
            "rating",
            "A reviewer's decision: accept or reject.",
            lambda scan: ratings[scan].decision if scan in ratings else None,
        ),
        Column(
            "rating_note",
            "The reviewer's note.",
            lambda scan: ratings[scan].note if scan in ratings else None,
        ),
        Column("protocol", "Series, rounded voxel size, thickness and scanner.", if_done(protocols.protocol)),
        Column("pixel_size", "The input's finer in-plane voxel size.", size(0), "mm"),
        Column("slice_spacing", "The distance between the input's slices.", size(2), "mm"),
        Column("anisotropy", "Slice spacing over pixel size.", field("anisotropy_factor")),
        Column("profile_shape", "The kind of slice profile.", field("slice_profile.shape")),
        Column("profile_fwhm", "The width of the slice profile.", field("slice_profile.fwhm"), "mm"),
        *(Column(metric.column, metric.meaning, metric.read, metric.unit) for metric in METRICS),
        Column("motion", "Whether motion is left that was not corrected.", field("quality.motion_flag")),
        Column("non_finite_voxels", "NaN and infinite input voxels.", field("quality.non_finite_voxels")),
        Column("bias_corrected", "Whether the output is free of N4's field.", field("bias_field_corrected")),
        Column("preset", "The preset that was used.", setting("preset")),
        Column("steps", "The number of training steps.", setting("steps")),
        Column("version", "The version of smore-bids that made the output.", field("version")),
        Column("device", "The processor that made the output.", field("device.name")),
        Column(
            "duration",
            "The time taken, without writing the files.",
            lambda scan: scan.record.timings.get("Total"),
            "s",
        ),
        Column(
            "output",
            "The result, relative to this table.",
            if_done(lambda scan: scan.output.relative_to(output).as_posix()),
        ),
    ]


def dictionary(table: Sequence[Column]) -> dict[str, dict[str, Json]]:
    entries: dict[str, dict[str, Json]] = {
        column.name: {"Description": column.description} | ({"Units": column.unit} if column.unit else {})
        for column in table
    }
    entries["status"]["Levels"] = STATES
    return entries


def _plain(value: object) -> Cell:
    return (
        str(value).lower()
        if isinstance(value, bool)
        else value
        if isinstance(value, str | int | float)
        else None
    )

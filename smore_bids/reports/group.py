"""The group level: a table and a page over every input image. It reads sidecars only, never a volume."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace

from smore_bids._support.files import json_bytes
from smore_bids._support.own_files import OwnFiles
from smore_bids._support.tables import grouped, tsv
from smore_bids.dataset.description import describe_dataset
from smore_bids.dataset.entries import Entry, count_states, read_entries
from smore_bids.dataset.naming import page_name, participant_of
from smore_bids.dataset.planning import Request
from smore_bids.dataset.query import find_sources
from smore_bids.pipeline.origin import file_hashes
from smore_bids.pipeline.provenance import Origin
from smore_bids.reports import group_table, protocols
from smore_bids.reports.charts import Span
from smore_bids.reports.locking import exclusive
from smore_bids.reports.methods import methods_text
from smore_bids.reports.metrics import METRICS
from smore_bids.reports.ratings import read_ratings
from smore_bids.reports.rendering import render
from smore_bids.settings import Settings

logger = logging.getLogger(__name__)


_SIGNATURE = rb'Report by smore-bids|\Aparticipant_id\tsession_id\tsource\t.*\toutput\n|"What became of the'


def _entries(request: Request) -> list[Entry]:
    """Those of the selected images, and all whose source is gone."""
    root, output, chosen = request.root, request.output, request.selection
    sources = grouped(find_sources(root, chosen), lambda source: participant_of(root, source.path))
    gone = [] if chosen.participants else [path.name for path in output.glob("sub-*/")]
    # Settings that were not given say nothing of how the results should have been made.
    given = replace(request.settings, device="auto", threads=None) != Settings()
    wanted = (
        Origin(settings=request.settings.as_json(), file_sha256=file_hashes(request.settings))
        if given
        else None
    )
    return [
        entry
        for name in sorted({*sources, *gone})
        for entry in read_entries(root, output, name, sources.get(name, []), request.desc, wanted)
        if entry.state == "source gone"
        or any(entry.source.path == source.path for source in sources.get(name, []))
    ]


def write_group(request: Request, *, overwrite: bool = False) -> None:
    output, scans = request.output, _entries(request)
    describe_dataset(request.root, output)
    results = [scan for scan in scans if scan.finished]
    done, ratings = [scan for scan in results if not scan.is_copy], read_ratings(output, results)
    # A preset moves the figures as much as a protocol does, so presets are not pooled.
    alike = grouped(
        done, lambda scan: (protocols.protocol(scan), f"{scan.record.settings.get('preset')}, {scan.variant}")
    )
    cohorts = [
        (*key, members, list(protocols.distributions(members)))
        for key, members in sorted(alike.items(), key=lambda item: -len(item[1]))
    ]
    distributions = [distribution for *_, found in cohorts for distribution in found]
    doubts = _doubts(results, distributions)
    changes, counts = protocols.changes(done), count_states(scans)
    participants = grouped(scans, lambda scan: scan.participant)
    rerun = dict.fromkeys(scan.participant for scan in scans if scan.state in ("failed", "never ran"))
    table = group_table.columns(output, doubts, changes, ratings)
    rows = [{column.name: column.read(scan) for column in table} for scan in scans]
    page = render(
        "group.html",
        title="Group report",
        scans=scans,
        counts=counts,
        participants=participants,
        pages={name for name in participants if (output / page_name(name)).exists()},
        rerun=shlex.join(name.removeprefix("sub-") for name in rerun),
        doubts=doubts,
        changes=changes,
        cohorts=cohorts,
        metrics=METRICS,
        span=Span.of,
        rule=(protocols.MIN_SCANS, protocols.OUTLIER_SCORE),
        ratings=ratings,
        outliers={(scan, each.metric.column) for each in distributions for scan in each.outliers},
        methods=methods_text(results),
    )
    files = {
        output / "group_metrics.tsv": tsv(rows).encode(errors="backslashreplace"),
        output / "group_metrics.json": json_bytes(group_table.dictionary(table)),
        output / "group_report.html": page,
    }
    with exclusive(output / "group_", output / "logs"):
        OwnFiles(output / "logs" / "written", _SIGNATURE, overwrite).write(files)
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    logger.info("%s; %d to check. Report: %s", summary, len(doubts), output / "group_report.html")


def _doubts(done: Sequence[Entry], distributions: Sequence[protocols.Distribution]) -> dict[Entry, list[str]]:
    """The reasons to distrust each result that has any. The result with the most comes first."""
    doubts = {scan: list(scan.record.warnings) for scan in done}
    for distribution in distributions:
        metric, median = distribution.metric, distribution.median
        for scan in distribution.outliers:
            value = f"{distribution.values[scan]:.3g} {metric.unit}".strip()
            doubts[scan].append(f"{metric.title} is {value}; its protocol's median is {median:.3g}.")
    return {scan: found for scan, found in sorted(doubts.items(), key=lambda item: -len(item[1])) if found}

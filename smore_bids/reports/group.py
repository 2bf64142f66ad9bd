"""The group level: a table and a page over every input image. It reads sidecars only, never a volume."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from smore_bids._support.files import Staging, json_bytes
from smore_bids._support.tables import tsv
from smore_bids.dataset.job import Job
from smore_bids.reports import group_table, protocols
from smore_bids.reports.charts import Span
from smore_bids.reports.locking import exclusive
from smore_bids.reports.methods import methods_text
from smore_bids.reports.metrics import METRICS
from smore_bids.reports.rendering import page_name, render
from smore_bids.reports.scans import Scan, count_states, multi_view_volumes, read_scan

logger = logging.getLogger(__name__)


def write_group(output: Path, jobs: Sequence[Job]) -> None:
    scans = [read_scan(job) for job in jobs]
    done = [scan for scan in scans if scan.state == "done"]
    # A preset moves the figures as much as a protocol does, so presets are not pooled.
    alike = protocols.grouped(
        done, lambda scan: (protocols.protocol(scan), str(scan.get("Settings", "preset")))
    )
    cohorts = [
        (*key, members, list(protocols.distributions(members)))
        for key, members in sorted(alike.items(), key=lambda item: -len(item[1]))
    ]
    doubts = _doubts(done, [distribution for *_, found in cohorts for distribution in found])
    changes, counts = protocols.changes(done), count_states(scans)
    participants = protocols.grouped(scans, lambda scan: scan.participant)
    rerun = dict.fromkeys(scan.participant for scan in scans if scan.state in ("failed", "never ran"))
    combined = multi_view_volumes(scans)
    table = group_table.columns(output, doubts, changes)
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
        multi_view_doubts={volume: volume.warnings for volume in combined if volume.warnings},
        changes=changes,
        cohorts=cohorts,
        metrics=METRICS,
        span=Span.of,
        rule=(protocols.MIN_SCANS, protocols.OUTLIER_SCORE),
        methods=methods_text(done, count_states(combined)["done"]),
    )
    with exclusive(output / "group_", output / "logs"), Staging() as staging:
        staging.add(output / "group_metrics.tsv", tsv(rows).encode(errors="backslashreplace"))
        staging.add(output / "group_metrics.json", json_bytes(group_table.dictionary(table)))
        staging.add(output / "group_report.html", page)
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    logger.info("%s; %d to check. Report: %s", summary, len(doubts), output / "group_report.html")


def _doubts(done: Sequence[Scan], distributions: Sequence[protocols.Distribution]) -> dict[Scan, list[str]]:
    """The reasons to distrust each result that has any. The result with the most comes first."""
    doubts = {scan: scan.warnings for scan in done}
    for distribution in distributions:
        metric, median = distribution.metric, distribution.median
        for scan in distribution.outliers:
            value = f"{distribution.values[scan]:.3g} {metric.unit}".strip()
            doubts[scan].append(f"{metric.title} is {value}; its protocol's median is {median:.3g}.")
    return {scan: found for scan, found in sorted(doubts.items(), key=lambda item: -len(item[1])) if found}

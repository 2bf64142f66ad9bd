"""One offline page for a participant: every input image, what became of it, and its pictures."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smore_bids._support.files import write_bytes
from smore_bids.dataset.job import Job
from smore_bids.errors import one_line
from smore_bids.reports import charts, protocols
from smore_bids.reports.figures import load_pictures
from smore_bids.reports.locking import exclusive
from smore_bids.reports.methods import methods_text
from smore_bids.reports.metrics import METRICS
from smore_bids.reports.rendering import page_name, render
from smore_bids.reports.scans import Scan, count_states, multi_view_volumes, read_scan

logger = logging.getLogger(__name__)


def write_page(output: Path, jobs: Sequence[Job], *, redraw: bool = False) -> bool:
    """`jobs` are all of one participant's. Returns whether the page is whole.

    It raises nothing, since no fault in a report is worth a run: the fault is logged instead.
    """
    path = output / page_name(jobs[0].participant)
    try:
        # Reading under the lock keeps a slower job from replacing the page with an older state.
        with exclusive(path, output / "logs"):
            scans = [read_scan(job) for job in jobs]
            done = [scan for scan in scans if scan.state == "done"]
            details = {scan: _details(scan, redraw) for scan in done}
            combined = multi_view_volumes(scans)
            page = render(
                "participant.html",
                title=jobs[0].participant,
                scans=scans,
                counts=count_states(scans),
                details=details,
                changes=protocols.changes(done),
                metrics=METRICS,
                combined=combined,
                methods=methods_text(done, count_states(combined)["done"]),
            )
            if not path.exists() or path.read_bytes() != page:
                write_bytes(path, page)
    except Exception as error:
        logger.error("%s: no report: %s; --reports-only tries again", path.name, one_line(error))
        logger.debug("Traceback for %s", path, exc_info=error)
        return False
    logger.info("Report: %s", path)
    return all(detail["pictures"] for detail in details.values())


def _details(scan: Scan, redraw: bool) -> dict[str, Any]:
    pictures, fault, sizes = None, None, protocols.voxel_size(scan)
    try:
        pictures = load_pictures(scan.job, scan.sidecar, redraw=redraw)
    except Exception as error:
        fault = one_line(error)
        logger.error("%s: no pictures in the report: %s", scan.job.source.name, fault)
        logger.debug("Traceback for %s", scan.job.source, exc_info=error)
    return {
        "pictures": pictures,
        "fault": fault,
        "protocol": protocols.protocol(scan),
        "training": charts.training_chart(scan),
        "profile": charts.profile_chart(scan, sizes[2]) if sizes else None,
    }

"""One offline page for a participant: every input image, what became of it, and its pictures."""

import logging
from bisect import bisect_left, bisect_right
from pathlib import Path

from smore_bids._support.own_files import OwnFiles
from smore_bids.dataset.entries import Entry, count_states, read_entries
from smore_bids.dataset.naming import page_name
from smore_bids.dataset.notes import without_folders
from smore_bids.dataset.query import images_of, source_in
from smore_bids.errors import one_line
from smore_bids.reports import charts, protocols
from smore_bids.reports.figures import load_pictures
from smore_bids.reports.locking import exclusive
from smore_bids.reports.methods import methods_text
from smore_bids.reports.metrics import METRICS
from smore_bids.reports.pictures import ADDED_GAIN
from smore_bids.reports.ratings import read_ratings
from smore_bids.reports.rendering import render

logger = logging.getLogger(__name__)


def write_page(
    root: Path, output: Path, participant: str, *, overwrite: bool = False, redraw: bool = False
) -> bool:
    """Write the page, and return whether it is whole.

    It raises nothing, since no fault in a report is worth a run: the fault is logged instead.
    """
    path = output / page_name(participant)
    try:
        # Reading under the lock keeps a slower job from replacing the page with an older state.
        with exclusive(path, output / "logs"):
            scans = read_entries(
                root, output, participant, [source_in(root, image) for image in images_of(root / participant)]
            )
            done = [scan for scan in scans if scan.finished]
            details = {
                scan: _details(root, output, scan, redraw)
                for scan in sorted(done, key=lambda scan: scan.is_copy)
            }
            page = render(
                "participant.html",
                title=participant,
                scans=scans,
                counts=count_states(scans),
                details=details,
                changes=protocols.changes([scan for scan in done if not scan.is_copy]),
                metrics=METRICS,
                methods=methods_text(done),
                ratings=read_ratings(output, done),
                neighbours=_neighbours(root, participant),
                added_gain=ADDED_GAIN,
            )
            OwnFiles(output / "logs" / "written", b"Report by smore-bids", overwrite).write({path: page})
    except Exception as error:
        logger.error("%s: no report: %s; --reports-only tries again", path.name, one_line(error))
        logger.debug("Traceback for %s", path, exc_info=error)
        return False
    logger.info("Report: %s", path)
    return not any(detail["fault"] for detail in details.values())


def _neighbours(root: Path, participant: str) -> dict[str, str]:
    names = sorted(path.name for path in root.iterdir() if path.name.startswith("sub-") and not path.suffix)
    before, after = names[: bisect_left(names, participant)], names[bisect_right(names, participant) :]
    return {side: name for side, found in [("previous", before[-1:]), ("next", after[:1])] for name in found}


def _details(root: Path, output: Path, scan: Entry, redraw: bool) -> dict[str, object]:
    pictures, fault, sizes = None, None, protocols.voxel_size(scan)
    try:
        pictures = None if scan.is_copy else load_pictures(output, scan, redraw=redraw)
    except Exception as error:
        fault = without_folders(one_line(error), root, output)
        logger.error("%s: no pictures in the report: %s", scan.label, fault)
        logger.debug("Traceback for %s", scan.output, exc_info=error)
    return {
        "pictures": pictures,
        "fault": fault,
        "protocol": protocols.protocol(scan),
        "training": charts.training_chart(scan),
        "profile": charts.profile_chart(scan, sizes[2]) if sizes else None,
    }

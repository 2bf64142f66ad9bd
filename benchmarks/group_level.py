"""Time the group level on a synthetic study.

The sidecars are variations on that of one real run. The images are empty, as the group level opens none.
"""

import csv
import json
import resource
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import UNTUNED, Data, Parser, column
from timing import SMORE_BIDS, measure

from smore_bids import Settings, enhance
from smore_bids.dataset.freshness import Outcome, task_origin
from smore_bids.dataset.naming import DEFAULT_DESC, output_path
from smore_bids.dataset.notes import record_note
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.nifti import sidecar_of
from smore_bids.pipeline.task import Enhance
from smore_bids.scan.source import Source

TINY_STUDY = 120


def build_study(data: Data, root: Path, output: Path, scans: int) -> None:
    """Two sessions a participant. Of the scans, 1% each fail, never run, stand out or change protocol."""
    template = enhance(simulate(column(data.volume("clinical_T2w"), 48), k=4).scan, UNTUNED).provenance
    random = np.random.default_rng(0)
    root.mkdir(parents=True)
    (root / "dataset_description.json").write_text('{"Name": "synthetic", "BIDSVersion": "1.10.1"}')
    for index in range(scans):
        subject, session = f"sub-{index // 2:04}", f"ses-{index % 2 + 1}"
        name = f"{subject}_{session}_{('T2w', 'FLAIR', 'T1w')[index // 2 % 3]}.nii.gz"
        source = Source(root / subject / session / "anat" / name, root)
        source.path.parent.mkdir(parents=True)
        source.path.touch()
        sidecar_of(source.path).write_text("{}")
        result = output_path(output, source, DEFAULT_DESC)
        task = Enhance(source=source, settings=Settings(), output=result)
        fate = random.integers(100)
        if fate == 0:
            record_note(output, Outcome(task, "failed", "is truncated or corrupt"))
        if fate <= 1:
            continue
        quality = {
            "DroppedSliceGain": random.normal(3, 0.4) - 3 * (fate == 2),
            "ReacquisitionPSNR": random.normal(45, 1),
            "PacketShift": random.gamma(4, 0.025),
        }
        sidecar = (
            template
            | task_origin(task).as_json()
            | {
                "InputVoxelSize": [0.9, 0.9, 5.0 if fate == 3 else 4.0],
                "Quality": template["Quality"] | quality,
                "TrainingCurves": {"Cascade": random.normal(0.07, 0.005, 30).round(5).tolist()},
            }
        )
        result.parent.mkdir(parents=True)
        result.touch()
        sidecar_of(result).write_text(json.dumps(sidecar, indent=2))
        (output / f"{subject}.html").touch()


def cpu_seconds_of_commands() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--scans", type=int, default=3000)
    options.add_argument("--keep", type=Path, metavar="DIR", help="build the study here, and leave it")
    given, data, table = options.parse()
    scans = min(given.scans, TINY_STUDY) if data.tiny else given.scans
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        root, output = folder / "bids", folder / "derivatives"
        build_study(data, root, output, scans)
        before = cpu_seconds_of_commands()
        cost = measure(SMORE_BIDS, root, output, "group")
        with (output / "group_metrics.tsv").open() as file:
            states = Counter(row["status"] for row in csv.DictReader(file, delimiter="\t"))
        table.add(
            scans=scans,
            done=states["done"],
            seconds=cost.seconds,
            cpu_seconds=cpu_seconds_of_commands() - before,
            gigabytes=cost.gigabytes,
            page_megabytes=(output / "group_report.html").stat().st_size / 1e6,
        )

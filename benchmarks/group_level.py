"""Time the group level on a synthetic study: python benchmarks/group_level.py [--scans N] [--keep DIR].

The sidecars are variations on that of one real run. The images are empty, as the group level opens none.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from smore_bids.dataset.job import Outcome
from smore_bids.execution.steps import record_status

from smore_bids import Settings, enhance
from smore_bids.dataset.description import job_for
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.nifti import sidecar_of


def build_study(root: Path, output: Path, scans: int) -> None:
    """Two sessions a participant. Of the scans, 1% each fail, never run, stand out or change protocol."""
    settings = Settings(preset="fast", steps=0, n4=False, device="cpu")
    template = enhance(simulate(head_phantom((32, 36, 40)), k=4).scan, settings).provenance
    random = np.random.default_rng(0)
    root.mkdir(parents=True)
    (root / "dataset_description.json").write_text('{"Name": "synthetic", "BIDSVersion": "1.10.1"}')
    for index in range(scans):
        subject, session = f"sub-{index // 2:04}", f"ses-{index % 2 + 1}"
        name = f"{subject}_{session}_{('T2w', 'FLAIR', 'T1w')[index // 2 % 3]}.nii.gz"
        job = job_for(root, output, root / subject / session / "anat" / name)
        job.source.parent.mkdir(parents=True)
        job.source.touch()
        sidecar_of(job.source).write_text("{}")
        fate = random.integers(100)
        if fate == 0:
            record_status(Outcome(job, "failed", "is truncated or corrupt"))
        if fate <= 1:
            continue
        quality = {
            "DroppedSliceGain": random.normal(3, 0.4) - 3 * (fate == 2),
            "ReacquisitionPSNR": random.normal(45, 1),
            "PacketShift": random.gamma(4, 0.025),
        }
        sidecar = template | {
            "Settings": Settings().as_json(),
            "InputVoxelSize": [0.9, 0.9, 5.0 if fate == 3 else 4.0],
            "Quality": template["Quality"] | quality,
            "TrainingCurves": {"Cascade": random.normal(0.07, 0.005, 30).round(5).tolist()},
            "Sources": [job.uri],
            "Fingerprint": "0" * 64,
        }
        job.output.parent.mkdir(parents=True)
        job.output.touch()
        sidecar_of(job.output).write_text(json.dumps(sidecar, indent=2))
        (output / f"{subject}.html").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=3000)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="build the study here, and leave it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        root, output = folder / "bids", folder / "derivatives"
        build_study(root, output, arguments.scans)
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("smore-bids"), root, output, "group"], check=True)
        after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        size = (output / "group_report.html").stat().st_size / 1e6
        print(f"{arguments.scans} scans: {wall:.1f} s, {cpu:.1f} CPU s; the page has {size:.1f} MB")


if __name__ == "__main__":
    main()

"""Motion between packets: what the default loses against a still scan, beside B-spline and CMTK's film."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from common import Data, Parser, Table
from timing import measure

from smore_bids import enhance
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.packet_motion import with_packet_motion
from smore_bids.image.nifti import read_voxels

MOTIONS = {
    "1 mm, 1 degree in plane": [[0.7, 0.7, 0, 0, 0, 1]],
    "3 mm, 3 degrees in plane": [[2.1, 2.1, 0, 0, 0, 3]],
    "1 mm, 1 degree through": [[0, 0, 1, 1, 0, 0]],
    "2 mm, 2 degrees through": [[1, 0, 2, 2, 0, 0]],
    "3 mm, 3 degrees through": [[0, 0, 3, 3, 0, 0]],
    "three packets": [[1, 0, 0.5, 0, 1, 1], [-1, 1, 0, 1, 0, -1]],
}
"""The pose of each later packet against the first."""

SCANS = {
    "T1w": ("seg3d_T1w", 4, 0.0, 0.0),
    "T2w, stripped, noise, stripes": ("upenn00003/T2w", 5, 0.02, 0.04),
}


def striped(case: Case, amplitude: float) -> Case:
    scan = case.simulation.scan
    voxels = read_voxels(scan) * np.float32(1 + amplitude * (-1.0) ** np.arange(scan.shape[2]))
    return replace(case, simulation=replace(case.simulation, scan=nib.Nifti1Image(voxels, scan.affine)))


def film(case: Case, passes: int) -> tuple[Case, float]:
    """The scan as film corrects it, and the seconds that it took."""
    with TemporaryDirectory() as folder:
        before, after = Path(folder, "in.nii"), Path(folder, "out.nii")
        nib.save(case.simulation.scan, before)
        seconds = measure("cmtk", "film", "--interleave-z", "--passes", str(passes), before, after).seconds
        scan = nib.Nifti1Image(
            read_voxels(nib.load(next(Path(folder).glob("out.nii*")))), case.simulation.scan.affine
        )
    return replace(case, simulation=replace(case.simulation, scan=scan)), seconds


def simulated(data: Data, table: Table, peer: bool) -> None:
    """dB over the B-spline of the still scan. film is scored in its own frame, that of the first packet."""
    settings = data.settings(preset="fast", steps=0, n4=False)
    for label, (name, k, noise, stripes) in data.some(SCANS.items()):
        still = Case.of(data.volume(name), k=k, noise=noise)
        ideal = still.gain(striped(still, stripes).enhanced(settings))
        for motion, later in data.some(MOTIONS.items()):
            poses = np.array([[0.0] * 6, *later])
            case, start = (
                striped(with_packet_motion(still, poses - poses.mean(0)), stripes),
                time.perf_counter(),
            )
            corrected, seconds = still.gain(case.enhanced(settings)), time.perf_counter() - start
            row = {"scan": label, "motion": motion, "still_db": ideal, "corrected_db": corrected}
            row["bspline_db"] = still.gain(case.simulation.interpolated())
            if peer:
                other, own = film(striped(with_packet_motion(still, poses), stripes), len(poses))
                row |= {
                    "film_db": still.gain(other.simulation.interpolated()),
                    "time_over_film": seconds / own,
                }
            table.add(**row)


def acquired(data: Data, table: Table) -> None:
    """The fetal stacks, in which single slices move."""
    for run in data.some((1, 2, 3)):
        off, on = (
            enhance(
                data.image(f"sub-05_run-{run}_T2w"),
                data.settings(preset="fast", steps=0, motion_correction=correct),
            ).provenance["Quality"]
            for correct in (False, True)
        )
        table.add(
            run=run, off_db=off["DroppedSliceGain"], on_db=on["DroppedSliceGain"], flagged=on["MotionFlag"]
        )


if __name__ == "__main__":
    given, data, table = Parser(__doc__).parse()
    simulated(data, table, peer=bool(shutil.which("cmtk")))
    acquired(data, table)

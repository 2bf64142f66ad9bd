"""smore-bids beside ECLARE 1.0.1: the same cases and machine, with the profile given and unknown.

ECLARE is GPL, so it gets an environment of its own and runs as a separate program. Only smore-bids is
pre-trained. With --fraction below 1, ECLARE trains on that share of its million patches: its time is
then extrapolated, and its gain is not that of a full run, so none is printed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from common import CASES, Table, parser, volume
from timing import SMORE, Cost, measure

from smore_bids.image.geometry import Grid
from smore_bids.image.regrid import regrid
from smore_bids.quality.bloch import bloch_profile
from smore_bids.quality.cases import Case

PATCHES, BATCH = 1_000_000, 128


def install(environment: Path) -> Path:
    program = environment / "bin/run-eclare"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run(
            [environment / "bin/pip", "install", "-q", "eclare==1.0.1", "torch==2.13.0"], check=True
        )
    return program


def gain_of(path: Path, case: Case) -> float:
    image = nib.load(path)
    return case.gain(
        regrid(image.get_fdata(dtype=np.float32), Grid.of(image), Grid.of(case.simulation.truth))
    )


def run_eclare(program: Path, scan: Path, flags: list[object], fraction: float) -> Cost:
    def run(patches: int) -> Cost:
        gpu = ["--gpu-id", 0] * torch.cuda.is_available()
        return measure(
            program, "--in-fpath", scan, "--out-dir", scan.parent, "--n-patches", patches, *gpu, *flags
        )

    patches = round(fraction * PATCHES / BATCH) * BATCH if fraction < 1 else PATCHES
    if patches == PATCHES:
        return run(patches)
    short, long = run(2 * BATCH), run(patches)
    per_patch = (long.seconds - short.seconds) / (patches - 2 * BATCH)
    return Cost(long.seconds + per_patch * (PATCHES - patches), long.gigabytes)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--environment", type=Path, default=Path("scratch/eclare"))
    options.add_argument(
        "--cases", nargs="+", choices=CASES, default=["T2w-4", "T1w-5", "FLAIR-4", "T2w-4-bloch-noisy"]
    )
    options.add_argument("--profiles", nargs="+", choices=["given", "unknown"], default=["given", "unknown"])
    options.add_argument("--presets", nargs="+", default=["fast", "standard"])
    options.add_argument("--fraction", type=float, default=1.0)
    given, table = options.parse_args(), Table()
    program, whole = install(given.environment), given.fraction >= 1
    for label in given.cases:
        name, simulation = CASES[label]
        case = Case.of(volume(given.data, name), **simulation)
        thickness = case.simulation.sidecar["SliceThickness"]
        # Both are told a Bloch profile as the Gaussian that blurs as much.
        fwhm = bloch_profile(thickness).equivalent_width if "profile" in simulation else thickness
        for profile in given.profiles:
            theirs = ["--relative-slice-thickness", fwhm] * (profile == "given")
            ours = ["--slice-profile", "gaussian", "--slice-thickness", fwhm] * (profile == "given")
            with tempfile.TemporaryDirectory() as folder:
                scan, output = Path(folder, "scan.nii.gz"), Path(folder, "ours.nii.gz")
                nib.save(case.simulation.scan, scan)
                peer = run_eclare(program, scan, theirs, given.fraction)
                runs = {
                    "ECLARE" if whole else "ECLARE (time extrapolated)": (
                        peer,
                        gain_of(Path(folder, "scan_eclare.nii.gz"), case) if whole else None,
                    )
                }
                for preset in given.presets:
                    cost = measure(SMORE, "enhance", scan, "-o", output, "--preset", preset, "--no-n4", *ours)
                    runs[preset] = cost, gain_of(output, case)
            for tool, (cost, gain) in runs.items():
                table.add(
                    case=label,
                    profile=profile,
                    tool=tool,
                    gain_db=gain,
                    **vars(cost),
                    times_faster=peer.seconds / cost.seconds,
                )

"""smore-bids beside ECLARE 1.0.1: the same cases and machine, with the profile given and unknown.

ECLARE is GPL, so it gets an environment of its own and runs as a separate program. Only smore-bids is
pre-trained. With --share below 1, ECLARE trains on that share of its million patches. Its time is then
extrapolated to a full run, and its gain is that of the short run, which understates it.
A --tiny run neither installs nor runs ECLARE.
"""

import math
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import torch
from common import CASES, PUBLISHED, Parser
from timing import SMORE, TINY_FLAGS, Cost, measure

from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.scoring import read_volume
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample
from smore_bids.physics.bloch import bloch_profile

PATCHES, BATCH = 1_000_000, 128

Run = tuple[str, Cost, Path]
"""A tool's label, what it cost, and its output."""


def install(environment: Path) -> Path:
    """With our own version of torch, so that neither tool has the faster library."""
    program = environment / "bin/run-eclare"
    if not program.exists():
        packages = ["eclare==1.0.1", f"torch=={torch.__version__.partition('+')[0]}"]
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-q", *packages], check=True)
    return program


def eclare(program: Path, scan: Path, patches: int, fwhm: float | None) -> Cost:
    """The time includes the patches that were left out, at the rate of ECLARE's own progress bar."""
    flags = ["--in-fpath", scan, "--out-dir", scan.parent, "--n-patches", patches]
    if fwhm:
        flags += ["--relative-slice-thickness", fwhm]
    if torch.cuda.is_available():
        flags += ["--gpu-id", 0]
    cost = measure(program, *flags)
    if patches == PATCHES:
        return cost
    first, last = (training_clock(cost.log, done) for done in (BATCH, patches))  # the first step warms up
    return replace(cost, seconds=cost.seconds + (last - first) / (patches - BATCH) * (PATCHES - patches))


def training_clock(log: str, patches: int) -> int:
    """The seconds that the bar showed when it reached this many patches."""
    clock = re.findall(rf" {patches}/\d+ \[([\d:]+)<[^]]*loss", log)[0]
    return sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def peer_run(program: Path, scan: Path, patches: int, fwhm: float | None) -> Run:
    label = "ECLARE"
    if patches < PATCHES:
        label += f" ({patches / PATCHES:.2%} trained, time extrapolated)"
    return label, eclare(program, scan, patches, fwhm), scan.with_name("scan_eclare.nii.gz")


def own_run(scan: Path, preset: str, fwhm: float | None, tiny: bool) -> Run:
    output = scan.with_name(f"{preset}.nii.gz")
    flags = ["--preset", preset, "--no-n4", *(TINY_FLAGS if tiny else [])]
    if fwhm:
        flags += ["--slice-profile", "gaussian", "--slice-thickness", fwhm]
    return preset, measure(SMORE, "enhance", scan, "-o", output, *flags), output


def true_fwhm(case: Case) -> float:
    """Both tools are told a Bloch profile as the Gaussian that blurs as much."""
    sidecar = case.simulation.sidecar
    bloch = sidecar["Simulation"]["SliceProfile"] == "bloch"
    return bloch_profile(sidecar["SliceThickness"]).equivalent_width if bloch else sidecar["SliceThickness"]


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--environment", type=Path, default=Path("scratch/eclare"))
    options.add_argument("--cases", nargs="+", choices=CASES, default=[*PUBLISHED, "T2w-4-bloch-noisy"])
    options.add_argument("--profiles", nargs="+", choices=["given", "unknown"], default=["given", "unknown"])
    options.add_argument("--presets", nargs="*", default=["fast", "standard"])
    options.add_argument("--share", type=float, default=1.0)
    given, data, table = options.parse()
    program = None if data.tiny else install(given.environment)
    patches = min(max(math.ceil(given.share * PATCHES / BATCH), 2) * BATCH, PATCHES)
    for label in data.some(given.cases):
        name, simulation = CASES[label]
        case = Case.of(data.volume(name), **simulation)
        for profile in given.profiles:
            fwhm = true_fwhm(case) if profile == "given" else None
            with tempfile.TemporaryDirectory() as folder:
                nib.save(case.simulation.scan, scan := Path(folder, "scan.nii.gz"))
                peer = [peer_run(program, scan, patches, fwhm)] if program else []
                own = [own_run(scan, preset, fwhm, data.tiny) for preset in data.some(given.presets)]
                for tool, cost, output in peer + own:
                    voxels = resample(*read_volume(output), Grid.of(case.simulation.truth))
                    table.add(
                        case=label,
                        profile=profile,
                        tool=tool,
                        gain_db=case.gain(voxels),
                        ssim_gain=case.ssim_gain(voxels),
                        seconds=cost.seconds,
                        gigabytes=cost.gigabytes,
                        times_faster=peer[0][1].seconds / cost.seconds if peer else None,
                    )

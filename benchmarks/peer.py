"""smore-bids beside ECLARE 1.0.1: the same cases and machine, with the profile given and unknown.

ECLARE is GPL, so it gets an environment of its own and runs as a separate program. Only smore-bids is
pre-trained. With --share below 1, ECLARE trains on that share of its million patches. Its time is then
extrapolated to a full run, and its gain is that of the short run, which understates it.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nibabel as nib
import torch
from common import CASES, PUBLISHED, Table, parser, volume
from timing import SMORE, Cost, measure

from smore_bids.image.geometry import Grid
from smore_bids.image.regrid import regrid
from smore_bids.quality.bloch import bloch_profile
from smore_bids.quality.cases import Case
from smore_bids.quality.evaluation import read_volume

PATCHES, BATCH = 1_000_000, 128


def install(environment: Path) -> Path:
    """With our own version of torch, so that neither tool has the faster library."""
    program = environment / "bin/run-eclare"
    if not program.exists():
        packages = ["eclare==1.0.1", f"torch=={torch.__version__.partition('+')[0]}"]
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-q", *packages], check=True)
    return program


@dataclass
class Eclare:
    program: Path
    scan: Path
    patches: int

    def run(self, patches: int, fwhm: float | None) -> Cost:
        flags = ["--in-fpath", self.scan, "--out-dir", self.scan.parent, "--n-patches", patches]
        flags += ["--relative-slice-thickness", fwhm] * bool(fwhm)
        return measure(self.program, *flags, *["--gpu-id", 0] * torch.cuda.is_available())

    @cached_property
    def seconds_not_run(self) -> float:
        """From the slope between two runs, so that start-up and inference count once."""
        if self.patches == PATCHES:
            return 0.0
        short, long = (self.run(patches, 4.0).seconds for patches in (BATCH, self.patches))
        return (long - short) / (self.patches - BATCH) * (PATCHES - self.patches)

    def full_cost(self, fwhm: float | None) -> tuple[Cost, Path]:
        rest, cost = self.seconds_not_run, self.run(self.patches, fwhm)
        output = self.scan.with_name("scan_eclare.nii.gz")
        return Cost(cost.seconds + rest, cost.gigabytes), output


def runs(eclare: Eclare, presets: list[str], fwhm: float | None) -> Iterator[tuple[str, Cost, Path]]:
    share = eclare.patches / PATCHES
    yield "ECLARE" + f" ({share:.2%} trained, time extrapolated)" * (share < 1), *eclare.full_cost(fwhm)
    output = eclare.scan.with_name("ours.nii.gz")
    flags = ["--slice-profile", "gaussian", "--slice-thickness", fwhm] * bool(fwhm)
    for preset in presets:
        cost = measure(SMORE, "enhance", eclare.scan, "-o", output, "--preset", preset, "--no-n4", *flags)
        yield preset, cost, output


def true_fwhm(case: Case) -> float:
    """Both tools are told a Bloch profile as the Gaussian that blurs as much."""
    sidecar = case.simulation.sidecar
    bloch = sidecar["Simulation"]["SliceProfile"] == "bloch"
    return bloch_profile(sidecar["SliceThickness"]).equivalent_width if bloch else sidecar["SliceThickness"]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--environment", type=Path, default=Path("scratch/eclare"))
    options.add_argument("--cases", nargs="+", choices=CASES, default=[*PUBLISHED, "T2w-4-bloch-noisy"])
    options.add_argument("--profiles", nargs="+", choices=["given", "unknown"], default=["given", "unknown"])
    options.add_argument("--presets", nargs="*", default=["fast", "standard"])
    options.add_argument("--share", type=float, default=1.0)
    given, table = options.parse_args(), Table()
    program = install(given.environment)
    patches = min(max(math.ceil(given.share * PATCHES / BATCH), 2) * BATCH, PATCHES)
    for label in given.cases:
        name, simulation = CASES[label]
        case = Case.of(volume(given.data, name), **simulation)
        with tempfile.TemporaryDirectory() as folder:
            eclare = Eclare(program, Path(folder, "scan.nii.gz"), patches)
            nib.save(case.simulation.scan, eclare.scan)
            for profile in given.profiles:
                fwhm, seconds = true_fwhm(case) if profile == "given" else None, []
                for tool, cost, output in runs(eclare, given.presets, fwhm):
                    voxels = regrid(*read_volume(output), Grid.of(case.simulation.truth))
                    seconds.append(cost.seconds)
                    table.add(
                        case=label,
                        profile=profile,
                        tool=tool,
                        gain_db=case.gain(voxels),
                        ssim_gain=case.ssim_gain(voxels),
                        **vars(cost),
                        times_faster=seconds[0] / cost.seconds,
                    )

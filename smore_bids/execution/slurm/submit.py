"""Hand a submission to SLURM."""

import shutil
import subprocess
from pathlib import Path

from smore_bids.errors import SmoreError, UsageError


def submit(script: Path) -> str:
    """Run submit.sh, and return what it printed: the jobs' numbers."""
    if not shutil.which("sbatch"):
        raise UsageError(f"{script}: not submitted, since sbatch is not on the PATH; run it on a login node")
    result = subprocess.run(["bash", script], capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise SmoreError(f"{script}: not submitted: {result.stderr}")
    return (result.stderr + result.stdout).strip()

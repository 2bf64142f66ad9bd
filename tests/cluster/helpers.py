"""Run the installed commands as a user does, and look at what they leave."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import pytest

from tests.support import NO_NETWORKS, voxels, write_dataset

REPOSITORY = Path(__file__).parents[2]
SMORE_BIDS = Path(sys.executable).with_name("smore-bids")
PATIENCE = 600  # seconds; it only turns a hang into a failure

# A folder's name with all that a shell, sbatch or a template could take for syntax.
AWKWARD = """a b'c"d $(touch hacked) `touch hacked`;%j {{x}} é\n#SBATCH *"""


def cohort(root, count, suffixes=("T2w",)):
    names = [f"sub-{n:02}_{suffix}.nii.gz" for n in range(1, count + 1) for suffix in suffixes]
    return write_dataset(root, *names)


def start(root, output, *flags, prefix=(), base=NO_NETWORKS, **options):
    """A participant run, whose log is its `stderr`."""
    command = [*prefix, SMORE_BIDS, root, output, "participant", *base, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def finish(process, status=0):
    """The log. The workers share its pipe, so this returns only when none of them is left."""
    _, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, log
    assert "Traceback" not in log
    return log


def whole_outputs(folder):
    """The sidecar of each finished image, by name. It fails on any file that looks whole and is not."""
    for path in folder.rglob("[!.]*.nii.gz"):
        voxels(nib.load(path))
    for path in folder.rglob("[!.]*.html"):
        assert path.read_text().rstrip().endswith("</html>")
    found = {}
    for path in folder.rglob("[!.]*.json"):
        sidecar = json.loads(path.read_text())
        if "Fingerprint" in sidecar:
            image = path.with_suffix(".nii.gz")
            assert hashlib.sha256(image.read_bytes()).hexdigest() == sidecar["OutputSHA256"]
            found[image.name] = sidecar
    return found


def litter(output):
    return [*output.rglob("*.partial"), *output.glob("sub-*/anat/.*")]


def unshare(*options):
    """A command prefix for a namespace of the test's own. CI must have one; elsewhere the test may skip."""
    prefix = ["unshare", "--user", *options]
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Linux user namespaces")
    return prefix

"""Small scans and datasets that the tests share."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from smore_bids import Settings
from smore_bids.cli.smore import main
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real scans in ../shared/data")

INTERPOLATE = Settings(preset="bspline", n4=False, device="cpu")
UNTUNED = Settings(preset="fast", steps=0, inference_rotations=[0], n4=False, device="cpu")

# Flags for tests of everything around the networks, and for tests that need them to run but not to learn.
NO_NETWORKS = ["--preset", "bspline", "--no-n4", "--device", "cpu"]
TINY_NETWORKS = [
    *("--preset", "fast", "--steps", "2", "--batch-size", "1", "--patch-size", "8"),
    *("--inference-rotations", "0", "--device", "cpu"),
]


@cache
def small_case(k=4, shape=(32, 36, 40), **options):
    """A simulated scan of the phantom, with its sidecar and truth. It is shared, so do not change it."""
    return simulate(head_phantom(shape), k=k, **options)


def smore(*arguments):
    return main(list(map(str, arguments)))


def validator_errors(dataset):
    command = [Path(sys.executable).with_name("bids-validator-deno"), dataset, "--format", "json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"]


def voxels(image):
    return np.asarray(image.dataobj, dtype=np.float32).copy()


def write_scan(path, image=None, sidecar=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = image or small_case().scan
    nib.save(nib.Nifti1Image(np.asanyarray(image.dataobj), image.affine, image.header), path)
    if sidecar is not None:
        path.with_name(path.name.split(".")[0] + ".json").write_text(json.dumps(sidecar))
    return path


def write_dataset(root, *names):
    """A BIDS dataset with the small scan under each name, such as sub-01_ses-a_T2w.nii.gz."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "dataset_description.json").write_text('{"Name": "test", "BIDSVersion": "1.10.1"}')
    for name in names:
        write_scan(anat_path(root, name))
    return root


def anat_path(root, name):
    return root.joinpath(*(part for part in name.split("_") if part[:4] in ("sub-", "ses-")), "anat", name)

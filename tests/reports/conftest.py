import shutil

import pytest

from smore_bids.cli.bids_app import main
from smore_bids.evaluation.phantom import head_phantom
from tests.support import NO_NETWORKS, anat_path, write_dataset, write_scan


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory):
    """sub-01 has two done scans and a skipped one, sub-02 a failed one, and sub-03 never ran."""
    folder = tmp_path_factory.mktemp("study")
    names = ["sub-01_ses-a_T2w.nii.gz", "sub-01_ses-b_T2w.nii.gz", "sub-02_T2w.nii.gz", "sub-03_T2w.nii.gz"]
    root = write_dataset(folder / "bids", *names)
    write_scan(anat_path(root, "sub-01_ses-a_T1w.nii.gz"), head_phantom((12, 12, 12)))
    anat_path(root, "sub-02_T2w.nii.gz").write_bytes(b"not an image")
    labels = ["--participant-label", "01", "02"]
    assert main([str(root), str(folder / "out"), "participant", *labels, *NO_NETWORKS]) == 65
    return folder


@pytest.fixture
def study(finished_study, tmp_path):
    """(dataset, output folder): a copy that the test may change."""
    shutil.copytree(finished_study, tmp_path, dirs_exist_ok=True)
    return tmp_path / "bids", tmp_path / "out"

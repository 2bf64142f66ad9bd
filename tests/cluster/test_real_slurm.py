"""Real jobs, on the one-node cluster that `.ci/run slurm` starts."""

import csv
import os
import re
import subprocess
import time

import pytest

from smore_bids.cli import smore
from tests.cluster.helpers import AWKWARD, PATIENCE, cohort, litter, whole_outputs
from tests.support import NO_NETWORKS, anat_path, write_scan

# Asked for by name, since finding sbatch would also submit to a developer's real cluster.
pytestmark = pytest.mark.skipif(not os.environ.get("SMORE_TEST_SLURM"), reason="run by `.ci/run slurm`")


def slurm(*command):
    return subprocess.check_output(command, text=True).split()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.2)


@pytest.fixture
def submit(capsys):
    """Returns the numbers of the arrays and of the group job."""

    def submit(root, output, *flags):
        small = ["--cpus", "1", "--memory", "2G", "--time", "10"]
        assert smore.main(["slurm", str(root), str(output), "--submit", *small, *NO_NETWORKS, *flags]) == 0
        return re.findall(r"Submitted \D+(\d+)", capsys.readouterr().out)

    return submit


def group_states(output):
    wait_for(lambda: not slurm("squeue", "--noheader"))
    with (output / "group_metrics.tsv").open() as file:
        return [row["status"] for row in csv.DictReader(file, delimiter="\t")]


def test_a_cohort_ends_in_a_group_report_and_a_second_submission_does_only_what_failed(tmp_path, submit):
    root, output = cohort(tmp_path / AWKWARD / "bids", 5), tmp_path / AWKWARD / "out"
    anat_path(root, "sub-03_T2w.nii.gz").write_bytes(b"")
    *arrays, _ = submit(root, output, "--participants-per-task", "2", "--partition", "other")
    assert len(arrays) == 2  # three tasks, where MaxArraySize is 2
    assert group_states(output) == ["done", "done", "failed", "done", "done"]
    ended = slurm("squeue", "--noheader", "--states=all", f"--jobs={','.join(arrays)}", "--format=%P,%l,%T")
    assert sorted(ended) == [*["other,10:00,COMPLETED"] * 2, "other,10:00,FAILED"]
    assert len(list(output.glob("logs/slurm/*/*.log"))) == 4
    first = whole_outputs(output)

    write_scan(anat_path(root, "sub-03_T2w.nii.gz"))
    array, _ = submit(root, output)
    assert group_states(output) == ["done"] * 5
    [log] = output.glob(f"logs/slurm/*/participant-{array}_*.log")
    assert log.read_text().startswith("Participants: sub-03\n")
    assert first.items() < whole_outputs(output).items()
    assert (output / "group_report.html").is_file()
    assert not list(tmp_path.rglob("hacked"))


def test_a_pre_empted_task_goes_on_where_it_stopped(tmp_path, submit):
    root, output = cohort(tmp_path / "bids", 1, [f"run-{n:02}_T2w" for n in range(20)]), tmp_path / "out"
    array, _ = submit(root, output)
    wait_for(lambda: any(output.glob("sub-01/anat/sub-*.json")))
    slurm("scontrol", "requeue", f"{array}_0")  # what pre-emption does; it takes a finished task as well
    first = whole_outputs(output)
    assert group_states(output) == ["done"] * 20
    assert first.items() <= whole_outputs(output).items()
    [log] = (path.read_text() for path in output.glob("logs/slurm/*/participant-*.log"))
    assert log.count("Participants: sub-01") == 2
    assert "run-00_T2w.nii.gz: up to date" in log and "Traceback" not in log
    assert not litter(output)

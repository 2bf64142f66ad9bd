"""Whole runs, as processes, in the conditions of a cluster."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import closing

import nibabel as nib
import pytest

from smore_bids.execution.worker import Worker
from tests.cluster.helpers import PATIENCE, SMORE_BIDS, cohort, finish, litter, start, unshare, whole_outputs
from tests.support import TINY_NETWORKS, anat_path, small_case, voxels, write_scan


def read_until(process, text):
    assert any(text in line for line in process.stderr), f"the run ended before it logged {text!r}"


def test_eight_participants_at_once_and_a_second_job_on_one_of_them(tmp_path):
    root, output = cohort(tmp_path / "bids", 8), tmp_path / "out"
    scan = small_case().scan
    for n in range(1, 9):  # each participant's brightness tells whose image an output is
        write_scan(anat_path(root, f"sub-0{n}_T2w.nii.gz"), nib.Nifti1Image(voxels(scan) * n, scan.affine))
    runs = [start(root, output, "--participant-label", f"0{n}") for n in range(1, 9)]
    runs.append(start(root, output, "--participant-label", "01", "--overwrite"))
    for run in runs:
        assert "ERROR" not in finish(run)

    sidecars = whole_outputs(output)
    for n in range(1, 9):
        image = nib.load(anat_path(output, name := f"sub-0{n}_desc-smore_T2w.nii.gz"))
        assert voxels(image).mean() == pytest.approx(n * voxels(scan).mean(), rel=0.03)
        assert image.get_data_dtype() == sidecars[name]["Settings"]["output_dtype"]
        assert (output / f"sub-0{n}.html").is_file()
    assert len(json.loads((output / "dataset_description.json").read_text())["GeneratedBy"]) == 1
    assert not litter(output)


def test_runs_killed_at_random_leave_no_worker_and_nothing_half_written_and_a_rerun_completes(tmp_path):
    root, output = cohort(tmp_path / "bids", 2, [f"run-{n}_T2w" for n in range(1, 7)]), tmp_path / "out"
    moments = random.Random(5)
    # While it starts, while it writes the first scans, and around the first participant's page.
    for event, seconds in [(None, 3), ("run-2_T2w.nii.gz", 0.1), ("run-6_T2w.nii.gz: ", 0.1)]:
        run = start(root, output)
        if event:
            read_until(run, event)
        time.sleep(moments.uniform(0, seconds))
        run.kill()  # the main process alone, as the out-of-memory killer does
        run.communicate(timeout=PATIENCE)  # an orphan would hold the pipe open
        finished = whole_outputs(output)
    assert finished

    assert f"{len(finished)} up to date" in finish(start(root, output))
    assert len(whole_outputs(output)) == 12
    assert not list(output.glob("sub-*/anat/.*"))


def test_pre_emption_ends_a_run_in_one_line_and_keeps_the_finished_scans(tmp_path):
    root, output = cohort(tmp_path / "bids", 1, ["T1w", "T2w"]), tmp_path / "out"
    # The run logs more than the pipe holds, so it cannot end before the signal comes.
    for n in range(600):
        anat_path(root, f"sub-01_run-{n}_desc-{'a' * 100}_mask.nii.gz").touch()
    run = start(root, output, "--no-reports", start_new_session=True)
    read_until(run, ": done")
    os.killpg(run.pid, signal.SIGTERM)  # SLURM signals every process of the job
    assert "run the same command again" in finish(run, 128 + signal.SIGTERM)
    assert "sub-01_desc-smore_T1w.nii.gz" in whole_outputs(output)
    assert not litter(output)


def test_a_worker_finishes_its_task_when_the_job_is_pre_empted():
    with closing(Worker()) as worker:
        process = worker.submit(os.getpid).result()
        worker.submit(os.kill, process, signal.SIGTERM).result()
        assert worker.submit(os.getpid).result() == process


def test_a_full_disk_fails_the_scans_that_do_not_fit_and_a_rerun_completes_them(tmp_path):
    root, disk, output = cohort(tmp_path / "bids", 3), tmp_path / "disk", tmp_path / "out"
    disk.mkdir()
    # It has room for one result. What it holds is copied out, since it goes with the namespace.
    script = 'mount -t tmpfs -o size=160k small disk && { "$@"; status=$?; cp -a disk out; exit $status; }'
    prefix = [*unshare("--map-root-user", "--mount"), "sh", "-c", script, "sh"]
    log = finish(start(root, disk, prefix=prefix, cwd=tmp_path), 73)
    assert "sub-03_desc-smore_T2w.nii.gz: cannot be written: No space left on device" in log
    assert list(whole_outputs(output)) == ["sub-01_desc-smore_T2w.nii.gz"]
    assert not litter(output)

    assert "1 up to date, 2 done" in finish(start(root, output))
    assert len(whole_outputs(output)) == 3


def test_a_user_with_no_name_and_no_writable_home_or_working_folder_gets_help_and_a_whole_run(tmp_path):
    root, output, home = cohort(tmp_path / "bids", 1), tmp_path / "out", tmp_path / "home"
    home.mkdir(0o555)
    prefix = unshare("--map-user=54321", "--map-group=54321")
    options = {"cwd": home, "env": {"PATH": os.defpath, "HOME": str(home), "OMP_NUM_THREADS": "1"}}
    for impossible in (["touch", "file"], ["id", "--user", "--name"]):
        assert subprocess.run([*prefix, *impossible], capture_output=True, **options).returncode

    assert b"--participant-label" in subprocess.check_output([*prefix, SMORE_BIDS, "--help"], **options)
    log = finish(start(root, output, prefix=prefix, base=TINY_NETWORKS, **options))
    assert "ERROR" not in log and str(home) not in log
    [sidecar] = whole_outputs(output).values()
    assert sidecar["BiasFieldRestored"] and sidecar["Checkpoints"]
    assert (output / "sub-01.html").is_file()

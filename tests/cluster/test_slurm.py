"""`smore slurm` with no cluster: bash runs its scripts, and programs that record their arguments answer."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from smore_bids.cli import bids_app, smore
from smore_bids.cli.common import settings_from
from smore_bids.settings import Settings
from tests.cluster.helpers import AWKWARD, cohort
from tests.support import NO_NETWORKS, anat_path, small_case, voxels, write_dataset, write_scan

LABEL = "$(touch hacked)"
RECORDER = f"""#!{sys.executable} -IS
import json, os, sys
name = os.path.basename(sys.argv[0])
with open(os.environ["CALLS"], "a+") as calls:
    print(json.dumps([name, *sys.argv[1:]]), file=calls)
    calls.seek(0)
    number = sum(line.startswith('["sbatch"') for line in calls)
if name == "sbatch" and "--partition=closed" in sys.argv:
    sys.exit("sbatch: error: invalid partition specified: closed")
print(dict(sbatch=f"{{100 + number}};cluster", scontrol=os.environ["LIMITS"]).get(name, ""))
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Returns the arguments of each call of a program since the last look."""
    programs, record = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    for name in ("sbatch", "scontrol", "scancel", "apptainer", "smore-bids"):
        (programs / name).write_text(RECORDER)
        (programs / name).chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("CALLS", str(record))
    monkeypatch.setenv("LIMITS", "MaxArraySize            = 1001")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.chdir(tmp_path)
    record.touch()

    def read(program):
        lines = [json.loads(line) for line in record.read_text().splitlines()]
        record.write_text("".join(json.dumps(line) + "\n" for line in lines if line[0] != program))
        return [arguments for name, *arguments in lines if name == program]

    return read


def plan(root, output, *flags, status=0):
    """The new folder of scripts."""
    before = set(Path(output).glob("logs/slurm/*"))
    assert smore.main(["slurm", str(root), str(output), *flags]) == status
    [folder] = set(Path(output).glob("logs/slurm/*")) - before
    return folder.absolute()


def run_script(script, *arguments, task=0):
    environment = os.environ | {"SLURM_ARRAY_TASK_ID": str(task)}
    subprocess.run(["bash", script, *arguments], env=environment, cwd=script.parent, check=True)


def submitted_tasks(calls, folder):
    """Each task's participants, from running the arrays as they were submitted."""
    for *options, script, offset in calls("sbatch")[:-1]:
        [last] = [option.removeprefix("--array=0-") for option in options if option.startswith("--array")]
        for task in range(int(last.split("%")[0]) + 1):
            run_script(folder / script, offset, task=task)
    return [parse(arguments).participant_label for arguments in calls("smore-bids")]


def parse(arguments):
    return bids_app.build_parser().parse_args(arguments)


def test_only_participants_with_work_left_are_queued(tmp_path, calls):
    root, output = cohort(tmp_path / "bids", 7), tmp_path / "out"
    assert bids_app.main([str(root), str(output), "participant", *NO_NETWORKS]) == 0
    anat_path(output, "sub-02_desc-smore_T2w.nii.gz").write_bytes(b"damaged")
    scan = small_case().scan
    write_scan(anat_path(root, "sub-03_T2w.nii.gz"), nib.Nifti1Image(voxels(scan) + 1, scan.affine))
    write_scan(anat_path(root, "sub-04_FLAIR.nii.gz"))
    anat_path(root, "sub-05_T2w.nii.gz").write_bytes(b"")
    (output / "sub-06.html").unlink()
    write_scan(anat_path(root, "sub-08_T1w.nii.gz"), nib.Nifti1Image(voxels(scan), np.eye(4)))

    def queued(*flags, status=0):
        folder = plan(
            root, output, *NO_NETWORKS, "--submit", "--participants-per-task", "9", *flags, status=status
        )
        return [int(label[4:]) for task in submitted_tasks(calls, folder) for label in task]

    assert queued(status=73) == [4, 5, 6]
    assert json.loads((output / "logs/sub-08/sub-08_T1w.nii.gz.json").read_text())["State"] == "skipped"
    assert queued("--modalities", "T2w", "--no-reports", "--update", status=73) == [3, 5]
    assert queued("--participant-label", "01", "sub-07") == []
    assert queued("--overwrite") == queued("--desc", "other") == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "limits", ["MaxArraySize = 2", "MaxArraySize = 1001\nSchedulerParameters = defer,max_array_tasks=2"]
)
def test_a_cohort_beyond_the_array_limit_is_split_and_the_group_job_waits_for_all(
    tmp_path, calls, monkeypatch, limits
):
    monkeypatch.setenv("LIMITS", limits)
    folder = plan(cohort(tmp_path / "bids", 5), "out", "--participants-per-task", "2", "--max-running", "7")
    assert not calls("sbatch")
    run_script(folder / "submit.sh")
    first, second, group = calls("sbatch")
    assert "--array=0-1%7" in first
    assert {"--array=0-0%7", "--dependency=afterany:101"} <= set(second)
    assert "--dependency=afterany:101:102" in group
    run_script(folder / "submit.sh")
    assert submitted_tasks(calls, folder) == [["sub-01", "sub-02"], ["sub-03", "sub-04"], ["sub-05"]]


def test_the_tasks_get_the_resources_asked_for_and_the_group_job_no_gpu(tmp_path, calls):
    root, comment = cohort(tmp_path / "bids", 1), f"comment={AWKWARD}"
    flags = "--submit --partition gpu --group-partition short --time 1-2:00:00 --gpus a100:1 --cpus 3"
    folder = plan(root, "out", *flags.split(), "--memory", "9G", "--sbatch", comment)
    array, group = calls("sbatch")
    expected = "--partition=gpu --time=1-2:00:00 --gres=gpu:a100:1 --cpus-per-task=3 --mem=9G --requeue"
    assert {*expected.split(), f"--{comment}"} <= set(array)
    assert {"--partition=short", f"--{comment}"} <= set(group) and "gpu" not in " ".join(group)
    run_script(folder / "participant.sh", "0")
    assert settings_from(parse(*calls("smore-bids"))) == Settings(device="cuda", threads=3)

    plan(root, "out", "--submit", "--device", "cpu")
    assert "--gres" not in str(calls("sbatch"))


def test_the_users_sbatch_options_displace_ours_and_gpu_ones_spare_the_group_job(tmp_path, calls):
    extra = ["--mem-per-gpu=20G", "--constraint=v100", "--account=lab"]
    plan(cohort(tmp_path / "bids", 1), "out", "--submit", *(f"--sbatch={option[2:]}" for option in extra))
    array, group = map(set, calls("sbatch"))
    assert set(extra) <= array and "--mem=16G" not in array
    assert group & {*extra, "--mem=4G"} == {"--account=lab", "--mem=4G"}


def test_settings_and_selection_reach_the_jobs_unchanged_whatever_the_paths_hold(tmp_path, calls):
    root = write_dataset(
        Path(AWKWARD, "bids"),
        "sub-01_ses-a_T2w.nii.gz",
        "sub-02_ses-a_T2w.nii.gz",
        f"sub-01_ses-{LABEL}_T1w.nii",
    )
    output, filters, config = (Path(AWKWARD, name) for name in ("out", "filter.json", "config.yaml"))
    filters.write_text('{"suffix": "T2w"}')
    reference = write_scan(Path(AWKWARD, "grid.nii.gz"), small_case().truth)
    config.write_text("preset: fast\nseed: 1\nreference: grid.nii.gz\ntraining_rotations: [0, 22.5]")
    flags = "--seed 7 --no-n4 --no-destripe --save-checkpoints --learning-rate 1e-5 --threads 2 --gpus 0"
    selection = ["--participant-label", "02", "--session-label", "a", LABEL, "--modalities", "T2w", "T1w"]
    files = ["--config", str(config), "--bids-filter-file", str(filters)]
    folder = plan(root, output, *flags.split(), *selection, *files, "--overwrite", "--no-reports")
    config.unlink()
    run_script(folder / "participant.sh", "0")
    run_script(folder / "group.sh")

    task, group = map(parse, calls("smore-bids"))
    expected = Settings(preset="fast", seed=7, n4=False, destripe=False, save_checkpoints=True, threads=2)
    expected = replace(expected, learning_rate=1e-5, training_rotations=(0, 22.5))
    assert settings_from(task) == replace(expected, reference=tmp_path / reference)
    for job in (task, group):
        assert (job.bids_dir, job.output_dir) == (tmp_path / root, tmp_path / output)
        assert (job.session_label, job.modalities) == (["a", LABEL], ["T2w", "T1w"])
        assert job.bids_filter_file == tmp_path / filters
    assert (task.participant_label, task.overwrite, task.no_reports) == (["sub-02"], True, True)
    assert (group.analysis_level, group.participant_label, group.no_reports) == ("group", [], False)
    assert not list(tmp_path.rglob("hacked"))


def test_a_container_job_binds_every_path_that_it_names_and_keeps_its_gpu(tmp_path, calls, monkeypatch):
    root, output, image = cohort(tmp_path / AWKWARD, 1), tmp_path / "out", tmp_path / "my image.sif"
    reference = write_scan(tmp_path / "grid.nii.gz", small_case().truth)
    image.touch()
    folder = plan(AWKWARD, "out", "--image", image.name, "--bind", "/annex", "--reference", reference.name)
    run_script(folder / "group.sh")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    run_script(folder / "participant.sh", "0")

    group, task = calls("apptainer")
    modes = {root: "ro", reference: "ro", output: "rw"}
    binds = ["--bind=/annex", *(f"--bind={path}:{path}:{mode}" for path, mode in modes.items())]
    inside = ["smore-bids", str(root), str(output)]
    expected = ["exec", "--cleanenv", "--nv", *binds, str(image), "env", "CUDA_VISIBLE_DEVICES=2,3", *inside]
    assert task[: len(expected)] == expected
    expected = ["exec", "--cleanenv", *binds, str(image), "env", *inside, "group"]
    assert group[: len(expected)] == expected


def test_a_refused_group_job_withdraws_the_array(tmp_path, calls, capsys):
    cohort(tmp_path / "bids", 1)
    assert smore.main(["slurm", "bids", "out", "--submit", "--group-partition", "closed"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "submit.sh: not submitted: sbatch: error: invalid partition" in line
    assert calls("scancel") == [["101"]]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("out --image absent.sif", 66, "absent.sif: no such image"),
        ("out --bind /annex", 64, "need --image"),
        ("a,b --image bids", 64, "a,b: a container cannot bind a path with a comma"),
        (r"a\b", 64, "SLURM cannot write logs under a path with a backslash"),
        ("out --participant-label 09", 18, "has no participant 09"),
        ("out --weights absent.safetensors", 66, "absent.safetensors: no such file"),
        ("out --time 2h", 64, "--time: must be minutes"),
        ("out --gpus many", 64, "--gpus: must be a number"),
        ("out --participants-per-task 0", 64, "--participants-per-task: must be a number from 1"),
        ("out --submit", 64, "sbatch is not on the PATH"),
    ],
)
def test_bad_input_is_refused_in_one_line(tmp_path, monkeypatch, capsys, flags, status, message):
    cohort(tmp_path / "bids", 1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit) as exit:
        sys.exit(smore.main(["slurm", "bids", *flags.split()]))
    [line] = capsys.readouterr().err.splitlines()
    assert exit.value.code == status and message in line

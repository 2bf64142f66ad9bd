"""`save` against a kill, and against a second job, at each of its steps on the disk."""

import errno
import fcntl
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from smore_bids import Settings, enhance
from smore_bids._support.files import Staging
from smore_bids.dataset.store import save
from smore_bids.errors import OutputError
from smore_bids.pipeline.provenance import Origin
from tests.cluster.helpers import whole_outputs
from tests.support import small_case

FILES = ["x.json", "x.nii.gz", "x_SAA.safetensors", "x_SSR.safetensors"]


@pytest.fixture(scope="module")
def write():
    """Saves a result in which each file holds `number`."""
    result = enhance(small_case().scan, Settings(preset="bspline", n4=False, device="cpu"))

    def write(folder, number):
        image = nib.Nifti1Image(np.full((4, 4, 4), number, np.float32), np.eye(4))
        marked = replace(result, image=image, checkpoints=dict.fromkeys(["SAA", "SSR"], bytes([number])))
        save(
            marked,
            folder / "x.nii.gz",
            Origin(fingerprint=str(number)),
            Settings(save_checkpoints=True),
            lambda: None,
        )

    return write


def finished_number(folder):
    """The number in all four files, or None if there is no sidecar."""
    if not (sidecar := whole_outputs(folder).get("x.nii.gz")):
        return None
    numbers = {path.read_bytes()[0] for path in map(folder.joinpath, FILES[2:])}
    [number] = numbers | {int(sidecar["Fingerprint"]), nib.load(folder / "x.nii.gz").get_fdata().max()}
    return number


def before_each_step(patch, action):
    """Call `action` before each flush, rename and removal, but not for those that it makes itself."""
    busy = []

    def intercepted(function):
        def call(*arguments, **options):
            if not busy:
                busy.append(True)
                try:
                    action()
                finally:
                    busy.clear()
            return function(*arguments, **options)

        return call

    for owner, name in [(os, "fsync"), (Path, "replace"), (Path, "unlink")]:
        patch.setattr(owner, name, intercepted(getattr(owner, name)))


def test_a_kill_at_any_step_leaves_no_mixed_result_and_the_next_save_tidies_up(tmp_path, write):
    live, copies = tmp_path / "live", []
    write(live, 1)
    with pytest.MonkeyPatch.context() as patch:
        # A kill runs no clean-up, so it leaves what a copy of the folder holds.
        before_each_step(patch, lambda: copies.append(shutil.copytree(live, tmp_path / str(len(copies)))))
        write(live, 2)
    assert {finished_number(copy) for copy in copies} == {1, None}
    for copy in copies:
        write(copy, 3)
        assert finished_number(copy) == 3
        assert sorted(path.name for path in copy.iterdir()) == FILES


@pytest.mark.parametrize("step", range(9))
def test_a_job_overtaken_at_any_step_still_ends_with_one_whole_result(tmp_path, write, monkeypatch, step):
    steps, seen = itertools.count(), []

    def overtake():
        if next(steps) == step:
            write(tmp_path, 2)
        seen.append(finished_number(tmp_path))

    before_each_step(monkeypatch, overtake)
    write(tmp_path, 1)
    assert 2 in seen
    assert finished_number(tmp_path) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES


def test_four_writers_of_one_output_need_no_file_locks(tmp_path, write, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, unsupported)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            list(pool.map(lambda number: write(tmp_path, number), range(4)))
            assert finished_number(tmp_path) in range(4)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES


def test_saving_spares_a_job_whose_output_has_a_longer_name(tmp_path, write):
    with Staging() as staging:
        staging.add(tmp_path / "x_other.json", b"{}")
        write(tmp_path, 1)
    assert (tmp_path / "x_other.json").read_bytes() == b"{}"


@pytest.mark.parametrize("room", range(4))
def test_a_disk_that_fills_at_any_file_keeps_the_earlier_result(tmp_path, write, monkeypatch, room):
    write(tmp_path, 1)
    files = itertools.count()

    def fsync(_):
        if next(files) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OutputError, match=r"/x[._].*: cannot be written: No space left"):
        write(tmp_path, 2)
    assert finished_number(tmp_path) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES

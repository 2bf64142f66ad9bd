"""Choosing a GPU, with a stand-in for the driver's tool and with torch's answers mocked."""

import os
import warnings

import pytest
import torch

from smore_bids.errors import UsageError
from smore_bids.networks import device
from smore_bids.networks.tiling import tiled
from tests.support import smore


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(listing, cuda, complaint=None, kernel_error=None):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

        def is_available():
            if complaint:
                warnings.warn(complaint, stacklevel=1)
            return bool(kernel_error)

        def run_a_kernel(_):
            raise RuntimeError(kernel_error)

        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(kernel_error)))
        monkeypatch.setattr(device, "_run_a_kernel", run_a_kernel)

    return set_up


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        (
            ("A100, 535.54.03, 8.0", "13.0", "driver is too old"),
            "needs driver 580, not 535; run `pip.*cu126`",
        ),
        (("V100, 580.1, 7.0", "13.0", None, "no kernel image is available"), "V100.*no kernels.*cu126`"),
        (("B200, 580.1, 10.0", "12.6", None, "no kernel image is available"), "no kernels.*cu130`"),
        (("A100, 550.1, 8.0", None), "built for the CPU alone.*cu126`"),
        (("K80, 470.1", "12.6", "driver is too old"), "update it to 525"),
        (("A100, 550.1, 8.0", "12.6", None, "CUDA error: out of memory"), "another job holds it"),
        (("", "13.0", "The NVIDIA driver on your system is too old"), "driver on your system is too old"),
    ],
)
@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_gpu_that_cannot_be_used_stops_the_run_with_the_cause_and_the_cure(machine, name, facts, message):
    machine(*facts)
    with pytest.raises(UsageError, match=message):
        device.choose_device.__wrapped__(name)


def test_a_gpu_that_the_cluster_hides_is_no_gpu(machine, monkeypatch):
    machine("A100, 550.1, 8.0", "12.6")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device.choose_device.__wrapped__("auto").type == "cpu"


def test_on_a_full_gpu_the_tiles_shrink_and_the_result_stays():
    volume, shares = torch.rand(1, 1, 20, 96, 96), []

    def blur(tile, room=30_000):
        if tile.numel() > room:
            raise torch.OutOfMemoryError
        return torch.nn.functional.avg_pool3d(tile, 3, 1, 1)

    torch.testing.assert_close(
        tiled(blur, [volume], (2, 4, 4), (1, 4, 4), 10**6, shares.append), blur(volume, 10**6)
    )
    assert sum(shares) == pytest.approx(1)
    with pytest.raises(torch.OutOfMemoryError):
        tiled(lambda tile: blur(tile, 0), [volume], (2, 4, 4), (1, 4, 4), 10**6, print)


def test_smore_check_passes_here_and_fails_a_device_that_computes_wrongly(capsys, monkeypatch):
    assert smore("check", "--device", "cpu") == 0
    assert "this machine works" in capsys.readouterr().out
    monkeypatch.setattr(
        torch.nn.Conv3d, "forward", lambda self, x: 0 * self._conv_forward(x, self.weight, None)
    )
    monkeypatch.setattr("smore_bids.evaluation.check._STEPS", 0)
    assert smore("check", "--device", "cpu") == 1
    assert "should gain" in capsys.readouterr().err

import os
import sys

import pytest
import torch
from typer.testing import CliRunner

from torchml.cli.commands import app
from torchml.cli.sharing import taking_part
from torchml.core import devices, processes
from torchml.ops.cuda import self_check


def doctor(*arguments, status=0):
    result = CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def no_cuda(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices.gpus(), "is_available", lambda: False)


@pytest.fixture
def card(no_cuda, tmp_path):
    if sys.platform == "win32":
        pytest.skip("the stand-in for nvidia-smi is a shell script")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 470.82'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)


def test_a_machine_without_a_card(no_cuda, monkeypatch):
    assert "Device: cpu. No NVIDIA card was found." in doctor()
    assert "Tree kernels: fused" in doctor()
    monkeypatch.setitem(os.environ, "TORCHML_KERNELS", "torch")
    assert "plain torch ops, as TORCHML_KERNELS asks" in doctor()


@pytest.mark.parametrize(
    ("build", "visible", "cause"),
    [
        (None, None, "this torch is a CPU-only build. Install a CUDA build"),
        ("13.0", "", "Check CUDA_VISIBLE_DEVICES, which is ''"),
        ("13.0", None, "The driver may be too old for CUDA 13.0"),
    ],
)
def test_a_card_that_torch_does_not_use(card, monkeypatch, build, visible, cause):
    monkeypatch.setattr(torch.version, "cuda", build)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    for output in (doctor(), doctor("--device", "cuda", status=2)):
        assert "an NVIDIA card (Tesla T4, driver 470.82), but" in output
        assert cause in output


def test_processes_that_cannot_meet_say_why(monkeypatch, capsys):
    def refuse(*_):
        raise RuntimeError("Distributed package doesn't have NCCL built in")

    monkeypatch.setattr(processes, "launched", lambda: 2)
    monkeypatch.setattr(torch.distributed, "init_process_group", refuse)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit), taking_part("cpu"):
        pass
    assert "doesn't have NCCL built in" in capsys.readouterr().err


@pytest.mark.cuda
def test_a_gpu_has_its_kernels_tried():
    assert "Device: cuda:0. A job too small to gain from it runs on the CPU" in doctor()
    assert doctor().count("fused, and equal to its") == 7


@pytest.mark.simulated
def test_a_kernel_that_fails_is_named_with_its_reason(gpu, monkeypatch):
    monkeypatch.setitem(self_check._faults, (gpu, "grow_trees", None), "It went wrong.")
    assert "Growing trees: plain torch ops. It went wrong." in doctor()
    assert "use --device cuda:0,cuda:1" in doctor()
    assert "cuda:1 is Simulated GPU (sm_75)" in doctor("--device", "cuda:1")

"""Start the processes in which the simulated device and the sanitizers live."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="the emulator needs Linux and g++"
)
# Run with a kernel file, the text to replace in it and what to put there, and the sanitizer.
PLANT = """
import sys, torch
from tests.gpu import emulation, simulation, test_kernels
from torchml.ops import cuda
simulation.install()
emulation.install(sys.argv[4], emulation.edited(*sys.argv[1:4]))
gpu = torch.device(simulation.NAME, 0)
for op in cuda.__all__:
    test_kernels.test_the_self_check_passes(gpu, op)
test_kernels.test_growers_agree_when_blocks_share_a_node(gpu, 0)
"""


def python(*arguments, sanitizer=""):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if sanitizer:
        names = [f"lib{sanitizer[0]}san.so", "libstdc++.so"]
        found = [
            subprocess.check_output(["g++", f"-print-file-name={n}"], text=True) for n in names
        ]
        environment |= {
            "LD_PRELOAD": " ".join(path.strip() for path in found),
            "ASAN_OPTIONS": "detect_leaks=0",
            # The deadlock detector aborts when any library holds over 64 locks.
            "TSAN_OPTIONS": "halt_on_error=1 detect_deadlocks=0 ignore_noninstrumented_modules=1",
        }
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def assert_passes(files, marks, sanitizer=""):
    options = ["--simulate", f"--sanitizer={sanitizer}", "-qs", "--tb=short", "-pno:cacheprovider"]
    status, output = python("-m", "pytest", *files, "-m", marks, *options, sanitizer=sanitizer)
    assert status == 0, output[-20_000:]


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("speed", ["not slow", "slow"])
def test_on_the_simulated_device(speed):
    assert_passes(["tests/gpu"], f"(cuda or simulated) and {speed}")


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_kernels_under_a_sanitizer(sanitizer):
    assert_passes(["tests/gpu/test_kernels.py"], "not slow", sanitizer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sanitizer", "file", "old", "new", "report"),
    [
        ("address", "binning.cu", "(i, b.size)", "(i, b.size + 1)", "heap-buffer-overflow"),
        ("address", "prediction.cu", "found[BLOCK]", "found[2]", "out of bounds"),
        ("thread", "histograms.cu", "atomicAdd(counts + cell, 1u)", "counts[cell]++", "data race"),
        (
            "thread",
            "partition.cu",
            "add_global(length, taken)",
            "(*length += taken) - taken",
            "data race",
        ),
    ],
    ids=["past a tensor", "past shared memory", "within a block", "between blocks"],
)
def test_a_sanitizer_catches_a_planted_fault(sanitizer, file, old, new, report):
    status, output = python("-c", PLANT, file, old, new, sanitizer, sanitizer=sanitizer)
    assert status and report in output and file in output, output[-20_000:]

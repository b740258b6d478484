"""Start the processes in which the simulated device and the sanitizers live."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="the emulator needs Linux and g++"
)
# Run with a kernel file, the text to replace in it and what to put there, the sanitizer, and an op.
PLANT = """
import sys, torch
from tests.gpu import emulation, simulation, test_kernels
simulation.install()
emulation.install(sys.argv[4], emulation.edited(*sys.argv[1:4]))
gpu = torch.device(simulation.NAME, 0)
for op in sys.argv[5:]:
    test_kernels.test_the_self_check_passes(gpu, op)
"""


def python(*arguments, sanitizer=""):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if sanitizer in ("address", "thread"):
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
    marks = f"(cuda or simulated) and {speed}"
    assert_passes(["tests/gpu", "--ignore=tests/gpu/test_kernels.py"], marks, "serial")
    assert_passes(["tests/gpu/test_kernels.py"], marks)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_kernels_under_a_sanitizer(sanitizer):
    assert_passes(["tests/gpu/test_kernels.py"], "not slow", sanitizer)


PLANTED = {
    "past a tensor": (
        *("address", "bin_values", "binning.cu", "(i, b.size)", "(i, b.size + 1)"),
        "heap-buffer-overflow",
    ),
    "past shared memory": (
        *("address", "add_leaves", "prediction.cu", "found[BLOCK]", "found[2]"),
        "out of bounds",
    ),
    "within a block": (
        *("thread", "grow_trees", "histograms.cuh"),
        *("atomicAdd(h.counts + cells[j], 1u)", "h.counts[cells[j]]++", "data race"),
    ),
    "between blocks": (
        *("thread", "grow_trees", "partition.cuh", "add_global(length, scan.total)"),
        *("(*length += scan.total) - scan.total", "data race"),
    ),
    "between warps": (
        *("thread", "follow_paths", "block.cuh", "parts[threadIdx.x] = value;\n  __syncthreads();"),
        *("parts[threadIdx.x] = value;\n  __syncwarp();", "data race"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_a_sanitizer_catches_a_planted_fault(name):
    sanitizer, op, file, old, new, report = PLANTED[name]
    status, output = python("-c", PLANT, file, old, new, sanitizer, op, sanitizer=sanitizer)
    assert status and report in output and file in output, output[-20_000:]


@pytest.mark.slow
@pytest.mark.long
def test_every_stage_of_the_check_runs_without_a_gpu(tmp_path, monkeypatch):
    """They share a process here, to save starting one for each."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    stages = list(runpy.run_path(str(ROOT / "scripts" / "check_gpu.py"))["STAGES"])
    status, output = python("scripts/check_gpu.py", *stages, f"--rows-to={tmp_path / 'rows'}")
    rows = [json.loads(line) for line in (tmp_path / "rows").read_text().splitlines()]
    assert status == 0 and not [row for row in rows if "failure" in row], output[-20_000:]
    assert sum(row.get("model") == "torchml" for row in rows) == 14  # seven contests, two devices
    assert not any("times as long" in row for row in rows)


@pytest.mark.slow
def test_the_check_goes_on_after_a_stage_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    options = ["--device=cuda:7", f"--out={tmp_path / 'gpu.json'}"]
    status, output = python("scripts/check_gpu.py", "card", "sanitizer", *options)
    results = json.loads((tmp_path / "gpu.json").read_text())
    assert [own["status"] for own in results.values()] == ["failed with status 1", "passed"]
    assert status == 1 and "the last GPU here is" in output and "== sanitizer: passed" in output


@pytest.mark.slow
@pytest.mark.long
def test_the_default_fit_is_counted_and_within_its_budget(tmp_path, houses):
    houses[0].assign(price=houses[1]).to_csv(tmp_path / "houses.csv", index=False)
    arguments = ["--count", str(tmp_path / "houses.csv"), "--target", "price"]
    status, output = python("-Wignore", "scripts/check_gpu.py", *arguments)
    assert status == 0, output[-20_000:]
    counts = json.loads(output.splitlines()[-1])
    assert 1000 < counts["launches"] <= 27_000 and 10 < counts["waits"] <= 650, output

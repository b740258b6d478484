"""Compiling ahead of time."""

import os
import subprocess
import sys

import pytest

from torchml import ops
from torchml.ops.cpu.team import share_out

SCRIPT = """
import torch, torchml
from numba.core import event
from torchml import ops

torch.set_num_threads(2)
shown = []
ops.prepare(False, shown.append)
with event.install_recorder("numba:compile") as compiled:
    for kind in (torchml.GradientBoostingRegressor, torchml.RandomForestRegressor):
        kind(n_estimators=2, device="cpu").fit([[0], [1]], [0, 1]).predict([[0]])
assert shown == sorted(shown) and shown[0] == 0 and shown[-1] == 1 and not compiled.buffer
"""


@pytest.mark.slow
def test_a_first_run_shows_its_progress_and_leaves_a_plain_fit_nothing_to_compile(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=environment, timeout=600)


def test_kernels_that_are_there_show_no_progress(monkeypatch):
    monkeypatch.setattr("torchml.ops.cpu.preparing.KERNELS", [share_out])
    shown = []
    for progress in (lambda done: None, shown.append):
        ops.prepare(False, progress)
    assert shown == []

"""The stages that test the card, and the choice among all stages."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from benchmarks.gpu import CONTESTS
from benchmarks.trees import generate

import torchml
from gpu_checks import timings
from gpu_checks.setting import Setting, can_simulate, simulate
from torchml.cli.doctor import findings
from torchml.core import devices

_ROOT = Path(__file__).resolve().parents[2]
_SANITIZER_SECONDS = 220  # for each of its two tools
_LINEAR_TOLERANCE = 1e-3  # of a prediction: both solvers stop within a tolerance of the minimum
# torch's own log and exp, which a baseline takes, can differ in their last bit between devices.
_LAST_BIT_TOLERANCE = 1e-3


def run_stages(arguments: argparse.Namespace) -> None:
    device, has_card = arguments.device, torch.cuda.is_available()
    if not has_card and can_simulate():
        simulate()
    elif not has_card:
        device = "cpu"
    setting = Setting(device, has_card, arguments.share, arguments.repeats, arguments.rows_to)
    for name in arguments.stages:
        _STAGES[name](setting)


def card(setting: Setting) -> None:
    if not setting.has_card:
        setting.report(finding="There is no GPU, so no stage's seconds say anything about one.")
    for line in findings(setting.device):
        is_fault = "plain torch ops" in line
        setting.report(finding=line.strip(), **({"failure": "not fused"} if is_fault else {}))


def tests(setting: Setting) -> None:
    if setting.has_card:
        chosen = ["-m", "cuda and not slow", "tests/gpu"]
    elif setting.device == "cpu":
        chosen = ["tests/gpu/test_doctor.py"]
    else:
        chosen = [
            "--simulate",
            "--sanitizer=serial",
            "-k",
            "self_check",
            "tests/gpu/test_kernels.py",
        ]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *chosen]
    _run(setting, "pytest", command, 2 * _SANITIZER_SECONDS)


def sanitizer(setting: Setting) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if not (program and setting.has_card):
        setting.report(skipped="It takes a GPU and compute-sanitizer, from the CUDA toolkit.")
        return
    # Otherwise a tensor is a part of a larger block, and a read past its end goes unseen.
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    stage = [sys.executable, sys.argv[0], "equality", f"--device={setting.device}"]
    for tool, share in (("memcheck", 1), ("racecheck", 0.001)):  # which is hundreds of times slower
        options = [f"--share={setting.share * share}", f"--rows-to={setting.path}"]
        command = [program, f"--tool={tool}", "--error-exitcode=1", *stage, *options]
        _run(setting, tool, command, _SANITIZER_SECONDS, cwd=None)


def _run(setting: Setting, name: str, command: list[str], seconds: int, cwd: Any = _ROOT) -> None:
    with setting.trying(ran=name) as row:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=seconds)
        output = done.stdout + done.stderr
        print(output[-10_000:], flush=True)
        row["result"] = (done.stdout.strip() or output.strip() or "nothing").splitlines()[-1]
        done.check_returncode()


@contextmanager
def _as_consumer_card() -> Iterator[None]:
    """Have the solvers take the card for one with slow float64, and let it multiply in TF32."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        with mock.patch.object(devices, "FAST_FLOAT64", set()):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


def equality(setting: Setting) -> None:
    X, classes, X_test, _ = generate(setting.rows(1_000_000), classes=3)
    X[::17, 0], X[:, 5], X_test[:, 5] = np.nan, np.arange(len(X)) % 40, 7
    amounts, complete = np.exp(X[:, 1] / 2) + classes, np.nan_to_num(X)
    shared: Any = {"n_estimators": 5, "categorical_features": [5], "random_state": 0}
    boosting = partial(torchml.GradientBoostingRegressor, subsample=0.8, max_depth=6, **shared)
    best_first = partial(boosting, max_depth=None, max_leaf_nodes=31, random_strength=4)
    trees: dict[str, tuple[Any, Any, float]] = {
        "boosting": (boosting(), amounts, 0),
        "best first": (best_first(), amounts, 0),
        "quantile loss": (boosting(loss="quantile", quantile=0.9), amounts, 0),
        "Huber loss": (boosting(loss="huber"), amounts, 0),
        "Poisson loss": (boosting(loss="poisson"), amounts, _LAST_BIT_TOLERANCE),
        "three classes": (
            torchml.GradientBoostingClassifier(**shared),
            classes,
            _LAST_BIT_TOLERANCE,
        ),
        "forest": (torchml.RandomForestClassifier(max_depth=12, **shared), classes, 0),
    }
    for name, (model, y, tolerance) in trees.items():
        _compare(setting, name, model, (X, y, X_test), tolerance)
    linear = {
        "lasso": (torchml.Lasso(alpha=0.01, tol=1e-8), (complete, amounts, X_test)),
        "logistic": (torchml.LogisticRegression(tol=1e-8), (complete, classes, X_test)),
    }
    for name, (model, table) in linear.items():
        _compare(setting, name, model, table, _LINEAR_TOLERANCE)
        with _as_consumer_card():
            _compare(setting, f"{name}, float32 mode", model, table, _LINEAR_TOLERANCE)


def _compare(setting: Setting, name: str, model: Any, table: Any, tolerance: float) -> None:
    X, y, X_test = table
    with setting.trying(model=name, device=setting.label, rows=len(X)) as row:
        predictions = []
        for device in (setting.device, "cpu"):
            model.set_params(device=device).fit(X, y)
            predictions.append(getattr(model, "predict_proba", model.predict)(X_test[: len(X)]))
        differences = np.abs(predictions[0] - predictions[1])
        row["largest difference"], row["mean"] = float(differences.max()), float(differences.mean())
        if not differences.mean() <= tolerance:
            raise AssertionError(f"They differ by more than {tolerance:g} on average.")


_STAGES: dict[str, Callable[[Setting], None]] = {
    **{stage.__name__: stage for stage in (card, tests, equality, sanitizer)},
    "profile": timings.profile,
    "sweep": timings.sweep,
    **{name: partial(timings.compete, contest) for name, contest in CONTESTS.items()},
}

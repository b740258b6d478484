"""Nothing outside a model changes what it does: torch's settings, a fork, an older cache."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose

import torchml
from tests.base.serialization.test_model_file import MODELS, fitted, outputs


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "float64": float64_by_default,
    "autocast": lambda: torch.autocast("cpu"),
    "inference mode": torch.inference_mode,
    "pandas output": lambda: sklearn.config_context(transform_output="pandas"),
    "metadata routing": lambda: sklearn.config_context(enable_metadata_routing=True),
}
SPARSE = ("OneHotEncoder", "BagOfWords", "KNeighborsClassifier")
QUICK = ("NeuralEmbedder", "SVDEmbedder", "MLPClassifier", "AutoModel", "StackingRegressor")
QUICK += ("TabularNetRegressor",)


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in MODELS]
)
def test_global_settings_change_no_model(name, houses):
    expected = outputs(fitted(name, houses), houses[0])
    for setting, context in SETTINGS.items():
        if setting == "pandas output" and name in SPARSE:
            continue  # which scikit-learn refuses of any transformer
        with context():
            found = outputs(fitted(name, houses), houses[0])
        assert_allclose(found, expected, rtol=1e-9, err_msg=setting)


@pytest.mark.parametrize("setting", ["pandas output", "metadata routing"])
def test_scikit_learn_s_settings_change_no_weighted_search(setting, houses):
    (X, y), model = houses, torchml.AutoModel(models=["ridge", "tree"], folds=2)
    weights, groups = 1 + np.arange(len(y)) % 3, np.arange(len(y)) // 4
    expected = model.fit(X, y, weights, groups=groups).predict(X)
    with SETTINGS[setting]():
        assert_allclose(model.fit(X, y, weights, groups=groups).predict(X), expected, rtol=1e-9)


FORKING = """
import multiprocessing, numpy as np, torch, torchml
torch.set_num_threads(2)
X = np.random.default_rng(0).normal(size=(40_000, 4))
models = [
    torchml.GradientBoostingRegressor(n_estimators=3), torchml.Ridge(),
    torchml.KNeighborsRegressor(), torchml.KMeans(2),
]
def work(index):
    return models[index].predict(X[:9000]), models[index].fit(X, X[:, 0]).predict(X[:9000])
expected = [model.fit(X, X[:, 0]).predict(X[:9000]) for model in models]
with multiprocessing.get_context("fork").Pool(2) as pool:
    found = pool.map_async(work, range(len(models))).get(400)
for own, wanted in zip(found, expected):
    np.testing.assert_allclose(own, [wanted] * 2, atol=1e-9)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_forked_workers_predict_and_fit_as_their_parent_does():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FORKING], check=True, env=environment, timeout=600)


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_a_file_that_it_uses_changes(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(torchml.__file__).parent, tmp_path / "torchml", ignore=ignored)
    folder = tmp_path / "torchml" / "ops" / "cpu"
    (folder / "probe.py").write_text(
        "from torchml.ops.cpu.compiler import serial\n"
        "from torchml.ops.cpu.constant import VALUE\n"
        "@serial\ndef probe():\n    return VALUE\n"
    )
    script = "from torchml.ops.cpu.probe import probe; print(probe(), len(probe.stats.cache_hits))"

    def run(value):
        (folder / "constant.py").write_text(f"VALUE = {value}\n")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]

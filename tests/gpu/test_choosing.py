"""Where ``device="auto"`` runs a job, and what it does when the card does not work."""

import pickle
import subprocess
import sys
import warnings

import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import torchml
from tests.gpu import simulation
from tests.gpu.simulation import counting
from tests.gpu.test_doctor import doctor
from torchml.core import devices
from torchml.ops.cuda import driver, self_check

pytestmark = pytest.mark.simulated

NO_IMAGE = "CUDA error: no kernel image is available for execution on the device\nHint"


@pytest.fixture
def table(random):
    X = random.normal(size=(200, 5))
    return X, X[:, 0] + random.normal(size=200)


def used_gpu(model, X, y):
    with counting() as cost:
        model.fit(X, y).predict(X)
    return cost.launches > 0


@pytest.mark.parametrize(
    "make",
    [
        torchml.Ridge,
        lambda **own: torchml.RandomForestRegressor(2, max_depth=2, **own),
        lambda **own: torchml.GridSearchCV(torchml.Ridge(**own), {"alpha": [1, 2]}, cv=2),
        lambda **own: make_pipeline(torchml.TableEncoder(**own), torchml.Lasso(**own)),
        lambda **own: torchml.AutoModel(models=["ridge"], folds=2, **own),
    ],
    ids=["linear", "forest", "search", "pipeline", "workflow"],
)
def test_a_small_job_stays_on_the_cpu_unless_told_otherwise(gpu, table, monkeypatch, make):
    assert used_gpu(make(), *table)
    monkeypatch.setattr(devices, "LEAST_VALUES", 10**5)
    assert not used_gpu(make(), *table)
    assert used_gpu(make(device="cuda"), *table)
    with counting() as cost:
        make().fit(*(torch.tensor(own).to(gpu) for own in table))
    assert cost.launches > 50


def test_the_work_counts_as_well_as_the_table(table, monkeypatch):
    monkeypatch.setattr(devices, "LEAST_WORK", 200 * 5 * 200)
    assert not used_gpu(torchml.Ridge(), *table)
    assert used_gpu(torchml.GridSearchCV(torchml.Ridge(), {"alpha": range(1, 30)}), *table)


def test_a_sparse_table_counts_by_its_entries_and_a_tensor_keeps_its_gpu(gpu, monkeypatch):
    monkeypatch.setattr(devices, "LEAST_VALUES", 1000)
    choice = devices.choose_device("auto", scipy.sparse.eye(999, format="csr"), 10)
    assert choice.name == "cpu" and "999 values, is too small" in choice.reason
    second = torch.ones(2, 2).to(torch.device(gpu.type, 1))
    assert devices.choose_device("auto", second, 1).name == "cuda:1"


def test_the_summary_says_where_a_fit_ran_and_why(table, monkeypatch):
    monkeypatch.setattr(devices, "LEAST_VALUES", 10**5)
    summary = torchml.AutoModel(models=["ridge"], folds=2).fit(*table).summary_
    assert summary["device"] == "cpu" and "too small to gain" in summary["device_reason"]


@pytest.fixture
def break_card(machine):
    def break_(message):
        machine.failure = message
        devices.card_fault.cache_clear()

    return break_


def assert_goes_on(table, cause):
    wanted = torchml.RandomForestRegressor(2, random_state=0, device="cpu").fit(*table)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            model = torchml.RandomForestRegressor(2, random_state=0).fit(*table)
            assert_allclose(model.predict(table[0]), wanted.predict(table[0]))
    (warning,) = caught
    assert warning.category is torchml.DeviceWarning and cause in str(warning.message)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (NO_IMAGE, "on the device. This build of torch has no code for the card"),
        ("CUDA error: out of memory", "out of memory. Another program fills or holds the card"),
        ("CUDA-capable device(s) is/are busy or unavailable", "busy or unavailable. Another"),
    ],
    ids=["an old card", "a full one", "one that is held"],
)
def test_a_card_that_does_not_work_gives_way_with_one_warning(table, break_card, message, cause):
    break_card(message)
    assert_goes_on(table, cause)
    assert "Device: cpu. The GPU cannot be used" in doctor() and cause in doctor()
    with pytest.raises(torchml.InputError, match=f"'cuda' cannot be used.*{cause}"):
        torchml.Ridge(device="cuda").fit(*table)


def test_a_kernel_that_brings_the_card_down_gives_way(table, machine, monkeypatch):
    def launch(*_, **__):
        machine.failure = "CUDA error: an illegal memory access was encountered"

    monkeypatch.setattr(self_check, "_faults", {})
    monkeypatch.setattr(driver.Launcher, "launch", launch)
    assert_goes_on(table, "illegal memory access")


def test_a_search_goes_on_when_the_card_breaks_down(table, machine, monkeypatch, self_checked):
    def launch(*_, **__):
        machine.failure = "CUDA error: unspecified launch failure"

    def scores(device):
        model = torchml.RandomForestRegressor(2, random_state=0, device=device)
        search = torchml.GridSearchCV(model, {"max_depth": [1, 2]}, cv=2).fit(*table)
        return search.cv_results_["mean_test_score"]

    monkeypatch.setattr(driver.Launcher, "launch", launch)
    with pytest.warns(torchml.DeviceWarning, match="unspecified launch failure"):
        assert_allclose(scores("auto"), scores("cpu"))


def test_a_sound_file_opens_whatever_the_card_does(table, tmp_path, machine):
    model = torchml.RandomForestRegressor(2, device="cpu").fit(*table)
    torchml.save(model, tmp_path / "model")
    machine.capacity = machine.used[0]
    for device in ("auto", "cuda"):
        try:
            torchml.load(tmp_path / "model", device)
        except (torchml.InputError, torch.OutOfMemoryError) as error:
            assert device == "cuda" and "damaged" not in str(error)


@pytest.mark.slow
def test_models_pickled_after_a_gpu_fit_open_without_one(houses, gpu, tmp_path):
    X, y = houses
    numbers = X.select_dtypes("number").fillna(0).to_numpy(float)
    on_gpu = torch.tensor(numbers).to(gpu), y.to_numpy()
    cases = [
        (torchml.GradientBoostingRegressor(n_estimators=2).fit(X, y), X),
        (torchml.RandomForestRegressor(2).fit(*on_gpu), numbers),
        (torchml.LassoCV(cv=2).fit(*on_gpu), numbers),
        (torchml.KNeighborsRegressor().fit(*on_gpu), numbers),
        (torchml.TabularNetRegressor(4, max_iter=1).fit(X, y), X),
        (torchml.AutoModel(models=["ridge", "tree"], folds=2).fit(X, y), X),
    ]
    pickled = pickle.dumps([(model, rows, model.predict(rows)) for model, rows in cases])
    assert simulation.__name__.encode() not in pickled
    script = (
        "import pickle, sys, numpy\n"
        "for model, rows, wanted in pickle.load(sys.stdin.buffer):\n"
        "    numpy.testing.assert_allclose(model.predict(rows), wanted, rtol=1e-4)"
    )
    subprocess.run([sys.executable, "-c", script], input=pickled, check=True)

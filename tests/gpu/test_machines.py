"""Small memory, TF32, slow or absent float64, and more than one GPU."""

import re
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import torchml
from tests.gpu.simulation import NAME, counting
from torchml.base.engine import batching
from torchml.core import devices
from torchml.core.errors import InputError

pytestmark = pytest.mark.simulated

SEARCHES = {
    "ridge": (torchml.Ridge, {"alpha": [0.1, 10]}, "r2"),
    "lasso": (torchml.Lasso, {"alpha": np.geomspace(1e-3, 1, 30)}, "neg_mean_absolute_error"),
    "logistic": (torchml.LogisticRegression, {"C": [0.1, 9], "l1_ratio": [0, 1]}, "neg_log_loss"),
    "forest": (torchml.RandomForestRegressor, {"n_estimators": [3], "max_depth": [1, 2]}, "r2"),
    "boosting": (
        torchml.GradientBoostingClassifier,
        {"n_estimators": [2], "max_depth": [1, 2]},
        "neg_log_loss",
    ),
}


@pytest.fixture
def table(random):
    X = random.normal(size=(1500, 1)) + 0.3 * random.normal(size=(1500, 12))
    return X, X[:, 0] - 2 * X[:, 1] + random.normal(size=1500)


def scores(name, table, device):
    (kind, grid, scoring), (X, y) = SEARCHES[name], table
    search = torchml.GridSearchCV(kind(device=device), grid, scoring=scoring, cv=4)
    results = search.fit(X, y if scoring == "r2" else np.digitize(y, [-1, 1])).cv_results_
    return np.array([results[f"split{fold}_test_score"] for fold in range(4)])


@pytest.fixture
def leave_room(machine, self_checked):
    """Leaves so many bytes, on a GPU that claims to have plenty."""

    def leave(room):
        machine.capacity, machine.free_claimed = machine.used[0] + room, 2**32

    return leave


@pytest.mark.parametrize("name", ["lasso", "logistic", "forest", "boosting"])
def test_a_search_that_runs_out_of_memory_goes_on_in_smaller_batches(
    name, table, machine, leave_room
):
    machine.peak = before = machine.used[0]
    expected = scores(name, table, "cuda")
    leave_room((table[0].nbytes + 3 * (machine.peak - before)) // 4)
    machine.refusals = 0
    assert_allclose(scores(name, table, "cuda"), expected, atol=1e-5)
    assert machine.refusals


@pytest.mark.parametrize("is_search", [False, True])
@pytest.mark.parametrize("room", [50_000, 170_000])
def test_a_fit_that_cannot_fit_says_what_it_needs(table, leave_room, room, is_search):
    leave_room(room)
    model = torchml.GradientBoostingRegressor(n_estimators=1)
    with pytest.raises(InputError, match="or more on cuda:0.*Use the device 'cpu'") as caught:
        (torchml.GridSearchCV(model, {}) if is_search else model).fit(*table)
    assert 1000 * float(re.search(r"needs ([\d.]+) kB", str(caught.value))[1]) > room
    assert not hasattr(model, "n_features_in_")


STREAMED = ["LinearRegression", "Lasso", "RidgeCV", "BayesianRidge", "LogisticRegression", "search"]


@pytest.mark.parametrize("name", STREAMED)
def test_a_table_larger_than_the_gpu_streams_through_it(name, random, machine, gpu):
    X = random.normal(size=(6000, 12))
    y, predictions = np.digitize(X[:, 0] + random.normal(size=6000), [-1, 1]), []
    machine.capacity = machine.used[0] + X.nbytes * 9 // 10
    machine.refusals = 0
    for device in ("cuda", "cpu"):
        model = getattr(torchml, name, torchml.Ridge)(device=device)
        model = torchml.GridSearchCV(model, {"alpha": [1, 9]}, cv=2) if name == "search" else model
        with counting() as cost:
            model.fit(X, y > 0 if name == "LogisticRegression" else y)
        assert bool(cost.multiplications) == (device == "cuda")
        predictions.append(getattr(model, "predict_proba", model.predict)(X[:99]))
    assert_allclose(*predictions, atol=1e-9)
    assert not machine.refusals


def test_a_long_table_is_predicted_in_parts_that_fit(table, leave_room):
    model, X = torchml.Ridge().fit(*table), np.tile(table[0], (20, 1))
    expected = model.predict(X)
    leave_room(X.nbytes // 3)
    assert_allclose(model.predict(X), expected, 1e-12)


@pytest.mark.parametrize("name", SEARCHES)
def test_tf32_changes_no_result(name, table, machine):
    machine.tf32 = True
    assert_allclose(scores(name, table, "cuda"), scores(name, table, "cpu"), atol=2e-5)


def test_the_simulated_device_divides_by_a_number_as_cuda_does(gpu):
    assert float(torch.full((), 49.0, dtype=torch.float64, device=gpu) / 49) == 49 * (1 / 49) < 1


def test_the_simulated_tf32_is_coarse(machine, gpu):
    machine.tf32, values = True, torch.full((1, 1), 1.0001, device=gpu)
    assert float(values @ values) == 1


@pytest.mark.parametrize(("capability", "is_slow"), [((7, 5), True), ((9, 0), False)])
def test_most_products_are_float32_where_float64_is_slow(table, machine, capability, is_slow):
    machine.capability = capability
    with counting() as cost:
        scores("logistic", table, "cuda")
    singles, doubles = (cost.multiplications[dtype] for dtype in (torch.float32, torch.float64))
    assert singles > 5 * doubles if is_slow else singles == 0


@pytest.mark.parametrize("name", SEARCHES)
def test_mps_is_never_given_float64(name, table, machine, monkeypatch):
    monkeypatch.setattr(devices, "APPLE", NAME)
    monkeypatch.setattr(devices, "GPU", "cuda")
    machine.has_float64 = False
    with counting() as cost:
        assert_allclose(scores(name, table, "mps"), scores(name, table, "cpu"), atol=2e-5)
    assert bool(cost.multiplications) == (name == "logistic")


def test_tensors_on_mps_come_back_there(table, machine, monkeypatch, gpu):
    monkeypatch.setattr(devices, "APPLE", NAME)
    monkeypatch.setattr(devices, "GPU", "cuda")
    machine.has_float64 = False
    X, y = (torch.tensor(values).float().to(gpu) for values in table)
    model = make_pipeline(torchml.StandardScaler(device="mps"), torchml.Ridge(device="mps"))
    prediction = model.fit(X, y).predict(X)
    score = torchml.metrics.r2_score(y, prediction)
    assert prediction.device == score.device == model[-1].coef_.device == gpu
    assert float(score) == pytest.approx(model.fit(*table).score(*table), abs=1e-5)


@pytest.mark.parametrize("name", SEARCHES)
def test_the_second_gpu_works_alone(name, table):
    with counting() as cost:
        assert_allclose(scores(name, table, "cuda:1"), scores(name, table, "cpu"), atol=2e-5)
    assert cost.devices - {devices.CPU} == {torch.device(NAME, 1)}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_spreads_over_two_gpus(name, table, monkeypatch):
    expected, start, fitted = scores(name, table, "cuda"), batching.start_batch, []

    def recording(batch):
        fitted.append((batch.folds[0].source.device.index, len(batch.folds), threading.get_ident()))
        return start(batch)

    monkeypatch.setattr(batching, "start_batch", recording)
    assert_allclose(scores(name, table, "cuda:0,cuda:1"), expected, atol=2e-5)
    assert sorted(call[:2] for call in fitted) == [(0, 1), (0, 2), (1, 2)]  # the first is the refit
    assert len({call[2] for call in fitted}) == 3


def test_the_workflow_spreads_over_two_gpus(houses):
    one, two = (
        torchml.AutoModel(models=["ridge"], folds=3, device=device).fit(*houses)
        for device in ("cuda", "cuda:1,cuda:0")
    )
    assert two.summary_["device"] == "cuda:1,cuda:0"
    assert_allclose(two.leaderboard_["cv_score"], one.leaderboard_["cv_score"], atol=1e-9)
    assert_array_equal(two.predict(houses[0]), one.predict(houses[0]))


def test_a_mistake_on_one_gpu_ends_the_search(table):
    model, y = torchml.LogisticRegression(device="cuda:0,cuda:1"), np.arange(1500) >= 750
    with pytest.raises(InputError, match="Fold [12]"):
        torchml.cross_validate(model, table[0], y, cv=torchml.KFold(2))


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:2", "the last GPU here is 'cuda:1'"), ("cpu,cuda", "Only CUDA")]
)
def test_a_wrong_device_is_named(table, device, message):
    with pytest.raises(InputError, match=message):
        torchml.Ridge(device=device).fit(*table)

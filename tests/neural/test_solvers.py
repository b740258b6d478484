"""The perceptron's solvers and warm starts, and networks of several targets."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.datasets import make_friedman1
from torch.testing import assert_close

import torchml
from torchml.neural.adam import Momentum, Update

X, y = make_friedman1(240, 5, noise=0.5, random_state=0)
TARGETS = pd.DataFrame({"large": 1e6 * y + 1e9, "small": X[:, 3] / 1000})


@pytest.mark.parametrize("is_nesterov", [False, True])
def test_momentum_follows_its_recurrence(is_nesterov):
    point = torch.tensor([[1.0, -2.0]]).double()
    descent, velocity = Momentum([point], [Update(0.1)], 0.9, is_nesterov), 0
    for _ in range(4):
        descent.step([descent.parts[0].clone()], 1)
        velocity = 0.9 * velocity - 0.1 * point
        point = point + (0.9 * velocity - 0.1 * point if is_nesterov else velocity)
    assert_close(descent.parts[0], point)


def test_lbfgs_without_hidden_layers_is_penalised_linear_regression():
    Z, options = (X - X.mean(0)) / X.std(0), {"solver": "lbfgs", "alpha": 30, "tol": 1e-9}
    network = torchml.MLPRegressor((), **options).fit(Z, y)
    assert_allclose(network.coefs_[0][:, 0], linear_model.Ridge(30).fit(Z, y).coef_, rtol=1e-3)
    network = torchml.MLPClassifier((), **options).fit(Z, y > 14)
    oracle = linear_model.LogisticRegression(C=1 / 30, tol=1e-9).fit(Z, y > 14)
    assert_allclose(network.predict_proba(Z), oracle.predict_proba(Z), atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "lbfgs"},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.1},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 1},
        {"shuffle": False, "beta_1": 0.5},
    ],
    ids=str,
)
def test_each_solver_learns_the_same_in_a_batch_as_alone(options):
    model = torchml.MLPRegressor(8, "tanh", max_iter=12, **options)
    batched = torchml.cross_validate(model, X[:-1], y[:-1], cv=2)["test_score"]
    assert_allclose(batched, model_selection.cross_val_score(model, X[:-1], y[:-1], cv=2))
    assert batched.min() > 0.4


def test_an_adaptive_rate_goes_on_where_a_constant_one_stops():
    model = torchml.MLPRegressor(4, solver="sgd", tol=10, n_iter_no_change=1, early_stopping=False)
    assert model.fit(X, y).n_iter_ == 3
    # 0.01 is divided by 5 six times before it is under 1e-6, and each rate gets two passes.
    assert model.set_params(learning_rate="adaptive").fit(X, y).n_iter_ == 3 + 6 * 2


def test_a_warm_start_goes_on_from_the_last_weights_even_on_other_rows():
    model = torchml.MLPRegressor(8, max_iter=5, warm_start=True).fit(X, y)
    before = model.predict(X)
    model.set_params(learning_rate_init=1e-12, max_iter=1).fit(X[:50] * [0, 1, 2, 3, 4], y[:50] * 9)
    assert_allclose(model.predict(X), before, rtol=1e-6)
    assert len(model.loss_curve_) == 6
    with pytest.raises(torchml.InputError, match="warm start"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize(
    "model",
    [
        torchml.MLPRegressor(16, max_iter=15, early_stopping=True),
        torchml.TabularNetRegressor(16, n_members=2, max_iter=15),
        torchml.KNeighborsRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_targets_of_any_scale_are_learned_together_in_a_batch(model, tmp_path):
    found = torchml.cross_val_predict(model, X, TARGETS, cv=2)
    looped = model_selection.cross_val_predict(model, X, TARGETS, cv=2)
    assert_allclose((found - looped) / TARGETS.std().to_numpy(), 0, atol=0.02)
    assert (np.mean((found - TARGETS) ** 2, axis=0) < 0.5 * TARGETS.var()).all()
    torchml.save(model.fit(X, TARGETS), tmp_path / "model")
    loaded = torchml.load(tmp_path / "model")
    assert loaded.state_.target_names == ("large", "small")
    assert_allclose(loaded.predict(X), model.predict(X))

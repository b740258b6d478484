"""The fitted state of the linear models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torchml


@pytest.fixture
def table(random):
    X = random.normal(size=(60, 3))
    return X, X @ [1, 2, 3] + random.normal(size=60)


@pytest.mark.parametrize("name", ["LinearRegression", "Lasso", "RidgeCV", "BayesianRidge"])
def test_assigned_coefficients_change_the_predictions(name, table):
    model = getattr(torchml, name)().fit(*table)
    model.coef_, model.intercept_ = np.array([1.0, 0, 0]), 5
    assert_allclose(model.predict(table[0]), table[0][:, 0] + 5)


def test_a_new_fit_forgets_what_another_solver_learned(table):
    model = torchml.LinearRegression(solver="gd").fit(*table)
    assert model.loss_curve_
    assert not hasattr(model.set_params(solver="auto").fit(*table), "loss_curve_")


def test_a_saved_model_goes_on_learning_as_it_would_have(table, tmp_path):
    X, y = table
    model = torchml.Ridge(solver="sgd", random_state=0).partial_fit(X[:30], y[:30])
    torchml.save(model, tmp_path / "model.safetensors")
    loaded = torchml.load(tmp_path / "model.safetensors")
    assert_array_equal(*(own.partial_fit(X[30:], y[30:]).coef_ for own in (loaded, model)))

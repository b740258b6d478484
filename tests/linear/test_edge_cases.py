"""Columns and targets on far scales, and other input at the edges."""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import torchml
from torchml import LinearRegression, PoissonRegressor
from torchml.core.errors import InputError
from torchml.linear.datafits import sparse

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def table(random):
    X = random.normal(size=(90, 30)) + random.normal(size=(90, 1))
    return X, X @ random.uniform(1, 2, 30) + random.normal(size=90)


@pytest.fixture
def stays_sparse(monkeypatch):
    monkeypatch.setattr(sparse, "_MAX_DENSE_COLUMNS", 0)


def ridge_by_rescaling(X, y, alpha):
    """Its predictions, from a least-squares problem whose columns all have one length."""
    centred = X - X.mean(0)
    tall = np.vstack([centred, alpha**0.5 * np.eye(X.shape[1])])
    lengths = np.linalg.norm(tall, axis=0)
    coef = np.linalg.lstsq(tall / lengths, np.r_[y - y.mean(), 0 * lengths])[0] / lengths
    return lambda rows: (rows - X.mean(0)) @ coef + y.mean()


@pytest.mark.parametrize("rows", [90, 20])
def test_ridge_from_one_decomposition_takes_columns_of_any_scale(table, rows):
    X, y = (part[:rows] for part in table)
    X[:, [3, 17, 25]] *= [1e-9, 1e17, 1e9]
    model = torchml.RidgeCV([2.0]).fit(X, y)
    assert_allclose(model.predict(X), ridge_by_rescaling(X, y, 2)(X), atol=1e-7)
    left_out = [
        ridge_by_rescaling(np.delete(X, row, 0), np.delete(y, row), 2)(X[row])
        for row in range(rows)
    ]
    assert -model.best_score_ == pytest.approx(np.mean((y - left_out) ** 2), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (LinearRegression(positive=True), np.array),
        (LinearRegression(), csr_array),
        (torchml.BayesianRidge(), np.array),
    ],
    ids=["positive", "sparse", "bayesian"],
)
def test_a_huge_target_only_scales_the_coefficients(table, model, form, stays_sparse):
    X, y = table[0][:, :8], table[1]
    usual, huge = (clone(model).fit(form(X), y * unit).coef_ / unit for unit in (1, 1e12))
    assert_allclose(huge, usual, atol=1e-4)


@pytest.mark.parametrize(
    "model", [torchml.Lasso(0.01, max_iter=200), torchml.Ridge(max_iter=200)], ids=str
)
def test_full_columns_of_a_sparse_table_may_lie_far_from_zero(table, model, stays_sparse):
    X, y = table
    X[:, 5:] *= X[:, 5:] > 0
    wanted = clone(model).fit(X, y).coef_
    X[:, :5] += 1e9
    assert_allclose(clone(model).fit(csr_array(X), y).coef_, wanted, atol=1e-3)


def test_mini_batches_that_end_where_they_started_have_not_diverged(table):
    assert not torchml.Lasso(1e3, solver="sgd", random_state=0).fit(*table).coef_.any()


def test_mini_batches_take_sparse_columns_of_any_scale(table, stays_sparse):
    X, y = table[0][:, :3] * [1e-4, 1, 1e4], table[0][:, :3] @ [3, -2, 1]
    assert LinearRegression(solver="sgd", random_state=0).fit(csr_array(X), y).score(X, y) > 0.99


def test_partial_fit_learns_the_scales_from_one_row_at_a_time(table):
    X, y = table[0][:, :3] * [1e-4, 1, 1e4], table[0][:, :3] @ [3, -2, 1]
    model = LinearRegression(solver="sgd", random_state=0)
    for row in range(90):
        model.partial_fit(X[row, None], y[row, None])
    assert model.score(X, y) > 0.99


def test_partial_fit_does_not_throw_away_an_exact_fit(table):
    with pytest.raises(InputError, match="another solver"):
        LinearRegression().fit(*table).set_params(solver="sgd").partial_fit(*table)


def test_mini_batches_refuse_values_that_overflow():
    with pytest.raises(InputError, match="too large to square"):
        LinearRegression(solver="sgd").fit([[1e200], [2e200]], [1, 2])


def test_poisson_takes_no_exposure_and_constant_counts():
    X = [[0], [1], [2]]
    model = PoissonRegressor().fit(X, [3, 3, 3])
    assert model.predict([[1]], exposure=[0]).tolist() == [0]
    assert model.predict([[1]], exposure=torch.tensor(2.0)).tolist() == pytest.approx([6])
    assert [model.score(X, [count] * 3) for count in (0, 3, 7)] == [0, 1, 0]


@pytest.mark.parametrize("model", [torchml.LassoCV, torchml.RidgeCV])
def test_cv_must_describe_folds(table, model):
    with pytest.raises(ValueError, match="n_splits=2 or more"):
        model(cv=False).fit(*table)


def test_a_released_model_goes_on_learning(random):
    saved = Path(__file__).parents[1] / "base/released/format-1/Ridge-sgd.safetensors"
    model = torchml.load(saved)[-1]
    X = random.normal(size=(400, model.n_features_in_))
    y = model.predict(X) + 1e5 * X[:, 0]
    before = np.abs(model.predict(X) - y).mean()
    assert np.abs(model.partial_fit(X, y).predict(X) - y).mean() < before / 2


@pytest.mark.parametrize(
    ("model", "name"), [(torchml.LassoCV(), "coef_path_"), (torchml.BayesianRidge(), "sigma_")]
)
def test_a_derived_attribute_asks_for_a_fit(model, name):
    with pytest.raises(NotFittedError):
        getattr(model, name)

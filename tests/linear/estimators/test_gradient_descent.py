import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import torchml
from torchml import LinearRegression, LogisticRegression
from torchml.core.errors import InputError

MODELS = {
    "least squares": (LinearRegression(), 0),
    "no intercept": (torchml.Ridge(40, fit_intercept=False), 0),
    "positive": (torchml.ElasticNet(0.2, positive=True), 0),
    "two classes": (LogisticRegression(C=0.05, l1_ratio=0.5), 2),
    "three classes": (LogisticRegression(C=0.1, class_weight="balanced"), 3),
}


@pytest.fixture
def table(random):
    X = random.normal(0.5, 1, (200, 3))
    return X, X @ [2, -1, 0.3] + 1 + random.normal(size=200)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("classify", [False, True])
def test_steps_are_those_of_the_textbook(table, classify):
    X, y = table[0], table[1] > 1 if classify else table[1]
    design, weights, curve = np.c_[np.ones(200), X], np.zeros(4), []
    link = (lambda raw: 1 / (1 + np.exp(-raw))) if classify else (lambda raw: raw)
    for _ in range(7):
        weights -= 0.1 * design.T @ (link(design @ weights) - y) / 200
        raw = design @ weights
        curve.append(np.mean(np.logaddexp(0, raw) - y * raw if classify else (raw - y) ** 2 / 2))
    model = LogisticRegression(C=np.inf) if classify else LinearRegression()
    for options in ({"solver": "gd"}, {"solver": "sgd", "batch_size": 200}):
        with pytest.warns(ConvergenceWarning, match="did not converge"):
            model.set_params(learning_rate=0.1, max_iter=7, **options).fit(X, y)
        assert_allclose(np.append(model.intercept_, model.coef_), weights)
        assert_allclose(model.loss_curve_, curve)


@pytest.mark.parametrize("rate", [None, pytest.param(0.3, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("solver", "tolerance"), [("gd", 5e-3), ("sgd", 0.1)])
@pytest.mark.parametrize("name", MODELS)
def test_descent_ends_near_the_exact_answer(table, name, solver, tolerance, rate, random):
    (exact, classes), (X, y) = MODELS[name], table
    X = X if rate else X * [1e3, 1, 0.5] + [5e3 * exact.fit_intercept, 0, 0]
    y, weights = (
        np.digitize(y, [1, 3][: classes - 1]) if classes else y,
        random.uniform(0.5, 2, 200),
    )
    model = clone(exact).set_params(solver=solver, learning_rate=rate, random_state=0, tol=1e-6)
    found, wanted = (outputs(own.fit(X, y, weights), X) for own in (model, exact))
    assert np.abs(found - wanted).mean() < tolerance * wanted.std()
    assert solver == "sgd" or (np.diff(model.loss_curve_) <= 1e-15).all()


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_sparse_rows_take_the_steps_of_dense_ones(solver, random):
    X = random.normal(size=(60, 260)) * (random.random((60, 260)) < 0.1)
    model = torchml.Ridge(30, solver=solver, learning_rate=0.1, random_state=0, tol=1e-3)
    assert_allclose(*(model.fit(own, X.sum(1)).coef_ for own in (csr_array(X), X)), atol=1e-12)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("rate", [5, 1e200])
def test_divergence_is_said(table, solver, rate):
    with pytest.warns(ConvergenceWarning, match="diverged.*Lower learning_rate"):
        model = LinearRegression(solver=solver, learning_rate=rate).fit(*table)
    assert np.isfinite(model.coef_).all() and len(model.loss_curve_) < 20


@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.slow), 250])
def test_partial_fit_learns_from_chunks(size, random):
    X = random.normal(size=(max(150, 20 * size), 3)) * ([1, 1, 1] if size == 1 else [1e3, 1, 1e-3])
    y = X / X.std(0) @ [2, -1, 0.3] + 9 + 0.2 * random.normal(size=len(X))
    model = LinearRegression(solver="sgd", random_state=0)
    for first in range(0, len(X), size):
        model.partial_fit(X[first : first + size], y[first : first + size])
    assert model.score(X, y) > 0.98 and len(model.loss_curve_) == len(X) // size


def test_partial_fit_takes_chunks_that_lack_a_class(table):
    X, y = table[0], np.where(table[1] > 1.5, "high", "low")
    model = LogisticRegression(solver="sgd", learning_rate=0.3, random_state=0)
    with pytest.raises(InputError, match="needs all the classes"):
        model.partial_fit(X, y)
    model.partial_fit(X[y == "low"][:3], ["low"] * 3, classes=["low", "high"]).partial_fit(X, y)
    assert list(model.classes_) == ["high", "low"] and model.score(X, y) > 0.8
    with pytest.raises(InputError, match="'new' is not among"):
        model.partial_fit(X[:1], ["new"])
    assert not hasattr(LogisticRegression(), "partial_fit")


@pytest.mark.parametrize("rate", [None, 0.01])
def test_stochastic_descent_does_not_stop_in_its_own_noise(rate, random):
    X = random.gamma(5, 0.7, (1067, 1))
    y = 125 + 39 * X[:, 0] + 30 * random.normal(size=1067)
    model = LinearRegression(solver="sgd", learning_rate=rate, random_state=0).fit(X, y)
    assert model.coef_ == pytest.approx(LinearRegression().fit(X, y).coef_, abs=0.02)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_coefficients_by_step_are_the_textbook_s(random):
    X, y = random.normal(size=(30, 2)), random.normal(size=30)
    model = torchml.LinearRegression(solver="gd", learning_rate=0.1, max_iter=4).fit(X, y)
    terms, weights = np.c_[np.ones(30), X], np.zeros(3)
    for intercept, coef in zip(model.intercept_curve_, model.coef_curve_, strict=True):
        weights = weights - 0.1 * terms.T @ (terms @ weights - y) / 30
        assert_allclose([intercept, *coef], weights)
    assert len(model.coef_curve_) == 4
    assert_allclose(model.plot_descent().lines[0].get_ydata()[-1], max(weights, key=abs))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("solver", "learning_rate"), [("gd", None), ("gd", 0.05), ("sgd", 0.05), ("sgd", None)]
)
@pytest.mark.parametrize("kind", [torchml.Ridge, torchml.LogisticRegression])
def test_warm_starts_of_one_step_make_up_one_descent(kind, solver, learning_rate, random):
    X = random.normal(size=(40, 1)) + 0.1 * random.normal(size=(40, 4)) + 1
    y, options = np.digitize(X[:, 0], [0.5, 1.5]), {"learning_rate": learning_rate}
    options |= {"solver": solver, "random_state": 0}
    whole = kind(max_iter=4, **options).fit(X, y)
    stepped = kind(max_iter=1, warm_start=True, **options)
    for _ in range(4):
        stepped.fit(X, y)
    for name in ("loss_curve_", "coef_curve_", "intercept_curve_", "coef_"):
        assert_allclose(getattr(stepped, name), getattr(whole, name), atol=1e-10, err_msg=name)
    assert_allclose(whole.coef_curve_[-1], whole.coef_)

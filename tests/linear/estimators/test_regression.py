import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from torchml import ElasticNet, Lasso, LinearRegression, Ridge
from torchml.linear.solvers import dispatch

# The quick kinds have the difficulties of the slow ones, two at a time.
KINDS = ["correlated scaled", "dependent scaled"]
KINDS += [
    pytest.param(k, marks=pytest.mark.slow) for k in ("plain", "correlated", "dependent", "scaled")
]


def make(kind, rows, width, random):
    X = random.normal(size=(rows, width))
    if "correlated" in kind:
        X = 0.1 * X + random.normal(size=(rows, 1))
    if "dependent" in kind:
        X[:, 1], X[:, 2], X[:, 5] = X[:, 0], X[:, 3] + X[:, 4], 7
    y = X @ (random.normal(size=width) * (random.random(width) < 0.5)) + random.normal(size=rows)
    if "scaled" in kind:
        X = X * 10 ** random.uniform(-4, 4, width) + 10 ** random.uniform(-2, 3, width)
    return X, y


def objective(model, X, y, alpha, ratio, weights=None):
    coef = model.coef_
    loss = np.average((y - X @ coef - model.intercept_) ** 2, weights=weights) / 2
    return loss + alpha * (ratio * np.abs(coef).sum() + (1 - ratio) / 2 * coef @ coef)


@pytest.mark.filterwarnings("ignore:Objective did not converge")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(200, 16), (20, 50)])
@pytest.mark.parametrize(
    ("alpha", "ratio"),
    [(1e-4, 1), pytest.param(0.1, 1, marks=pytest.mark.slow), (0.01, 0.5), (1e-4, 0)],
)
def test_objective_matches_a_tightly_converged_reference(
    kind, shape, alpha, ratio, random, monkeypatch
):
    X, y = make(kind, *shape, random)
    reference = linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-13, max_iter=100_000)
    if ratio == 0:
        reference = linear_model.Ridge(alpha * len(y), solver="svd")
    least = objective(reference.fit(X, y), X, y, alpha, ratio)
    for kernels in ("auto", "torch"):
        monkeypatch.setenv("TORCHML_KERNELS", kernels)
        model = ElasticNet(alpha, l1_ratio=ratio).fit(X, y)
        assert objective(model, X, y, alpha, ratio) <= least * (1 + 1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 6), (12, 40)])
@pytest.mark.parametrize("kind", [LinearRegression, Ridge, Lasso, ElasticNet])
def test_weighted_coefficients_match_scikit_learn(kind, shape, fit_intercept, random):
    X, y = make("plain", *shape, random)
    weights = random.uniform(0.1, 3, len(y))
    options = {"fit_intercept": fit_intercept} | (
        {} if kind is LinearRegression else {"alpha": 0.2}
    )
    tight = {"tol": 1e-13, "max_iter": 100_000} if kind in (Lasso, ElasticNet) else {}
    ours = kind(**options).fit(X + 1, y, weights)
    theirs = getattr(linear_model, kind.__name__)(**options, **tight).fit(X + 1, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4 if tight else 1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3 if tight else 1e-9)


def test_lasso_ignores_a_column_of_zeros():
    model = Lasso(0.25).fit([[1, 0], [2, 0], [3, 0], [4, 0]], [4, 7, 10, 13])
    assert_allclose([*model.coef_, model.intercept_], [2.8, 0, 1.5], rtol=1e-8)


def test_integer_weights_act_like_repeated_rows():
    model = Lasso(0.5).fit([[0], [1], [2], [3]], [0, 1, 1, 5], [3, 1, 2, 1])
    assert_allclose([*model.coef_, model.intercept_], [0.830645, 0.193548], atol=1e-6)


def test_least_squares_survives_a_large_float32_offset():
    X = (1_000_000 + np.arange(8, dtype=np.float32))[:, None]
    assert_allclose(LinearRegression().fit(X, np.arange(1, 16, 2)).coef_, [2], rtol=1e-12)


def test_least_squares_on_a_full_one_hot_has_least_norm():
    model = LinearRegression().fit(np.eye(3).repeat(2, 0), [1, 3, 4, 6, 10, 12])
    assert_allclose([*model.coef_, model.intercept_], [-4, -1, 5, 6], atol=1e-12)


def test_least_norm_is_in_the_units_of_the_input(random):
    x, other = random.normal(size=(2, 50))
    model = LinearRegression().fit(np.c_[x, 3 * x, 1e-9 * other], 10 * x + other)
    assert_allclose(model.coef_, [1, 3, 1e9], rtol=1e-9)


def test_proximal_steps_alone_converge_past_the_size_limit(random, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_GRAM_SIZE", 10)
    monkeypatch.setenv("TORCHML_KERNELS", "torch")
    X, y = make("plain", 40, 200, random)
    theirs = linear_model.Lasso(0.3, tol=1e-13, max_iter=100_000).fit(X, y)
    assert_allclose(Lasso(0.3).fit(X, y).coef_, theirs.coef_, atol=1e-6)


def test_a_fit_that_runs_out_of_steps_warns(random):
    with pytest.warns(ConvergenceWarning, match="Lasso did not converge after 3 steps"):
        model = Lasso(1e-3, max_iter=3).fit(*make("correlated", 100, 10, random))
    assert model.n_iter_ == 3


def test_tensors_in_give_tensors_out(random):
    X, y = (torch.tensor(part, dtype=torch.float32) for part in make("plain", 30, 3, random))
    model = Ridge().fit(X.requires_grad_(), y)
    assert isinstance(model.coef_, torch.Tensor)
    assert model.predict(X).dtype == torch.float32
    assert_allclose(model.predict(X.detach().numpy()), model.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        pytest.param(
            kind, form, marks=[pytest.mark.slow] * (form == "sparse" and kind is not Lasso)
        )
        for kind in (LinearRegression, Ridge, Lasso, ElasticNet)
        for form in ("tall", "wide", "sparse")
    ],
)
def test_several_targets_are_each_fitted_as_if_alone(kind, form, random):
    X = random.normal(size=(60, 5) if form == "tall" else (30, 270))
    Y, weights = X[:, :3] * [1, 50, 3] + random.normal(size=(len(X), 3)), random.random(len(X))
    X = csr_array(X * (X > 0)) if form == "sparse" else X
    model = kind().fit(X, Y, weights)
    alone = [kind().fit(X, y, weights) for y in Y.T]
    assert_allclose(model.coef_, [own.coef_ for own in alone], atol=1e-4)
    assert_allclose(model.predict(X).T, [own.predict(X) for own in alone], atol=1e-4)


@pytest.mark.parametrize("kernels", ["auto", "torch"])
@pytest.mark.parametrize("shape", [(80, 12), (20, 50), (400, 260)])
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_positive_coefficients_match_scikit_learn(shape, ratio, kernels, random, monkeypatch):
    monkeypatch.setenv("TORCHML_KERNELS", kernels)
    X, y = make("plain", *shape, random)
    X = csr_array(X * (X > 0.5)) if shape[1] > 256 else X
    options = {"l1_ratio": ratio, "positive": True}
    ours = ElasticNet(0.05, **options).fit(X, y)
    theirs = linear_model.ElasticNet(0.05, **options, tol=1e-12, max_iter=100_000).fit(X, y)
    assert ours.coef_.min() == 0
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize("kind", ["correlated scaled"])
@pytest.mark.parametrize("alpha", [0, 3])
def test_positive_least_squares_and_ridge_match_scipy(kind, alpha, random):
    X, y = make(kind, 80, 12, random)
    model = (Ridge(alpha, positive=True) if alpha else LinearRegression(positive=True)).fit(X, y)
    padded = np.vstack([X - X.mean(0), alpha**0.5 * np.eye(12)])
    wanted = nnls(padded, np.pad(y - y.mean(), (0, 12)))[0]
    assert model.coef_.min() == 0
    assert_allclose(model.coef_ * X.std(0), wanted * X.std(0), atol=1e-4)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning

from tests.oracles import needs_scikit_learn
from torchml import LogisticRegression


def make(classes, random, rows=200):
    X = random.normal(size=(rows, 6)) + random.normal(size=(rows, 1))
    score = X[:, 0] - X[:, 1] + random.logistic(size=rows)
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def objective(model, X, y, weights=1):
    raw = X @ model.coef_.T + model.intercept_
    raw = np.c_[0 * raw, raw] if raw.shape[1] == 1 else raw
    loss = np.sum(weights * (logsumexp(raw, 1) - raw[np.arange(len(y)), y]))
    l1, l2 = np.abs(model.coef_).sum(), np.square(model.coef_).sum() / 2
    return loss + (model.l1_ratio * l1 + (1 - model.l1_ratio) * l2) / model.C


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("C", "ratio"), [(np.inf, 0), (0.1, 0), (0.3, 1), (1, 0.5)])
def test_weighted_fit_matches_scikit_learn(classes, fit_intercept, C, ratio, random):
    if ratio:
        needs_scikit_learn("1.8")  # l1_ratio without a penalty argument
    X, y = make(classes, random)
    weights = random.uniform(0.5, 2, len(y))
    options = {"C": C, "l1_ratio": ratio, "fit_intercept": fit_intercept}
    ours = LogisticRegression(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegression(
        **options, solver="saga" if ratio else "lbfgs", tol=1e-10, max_iter=20_000, random_state=0
    ).fit(X, y, weights)
    assert objective(ours, X, y, weights) <= objective(theirs, X, y, weights) * (1 + 1e-8)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    "load", [load_breast_cancer, load_wine, pytest.param(load_digits, marks=pytest.mark.slow)]
)
def test_unscaled_real_tables_reach_the_newton_solution(load):
    X, y = load(return_X_y=True)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    theirs.l1_ratio = 0  # which older versions leave as None
    assert objective(LogisticRegression().fit(X, y), X, y) <= objective(theirs, X, y) * (1 + 1e-7)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))]
)
@pytest.mark.parametrize("classes", [2, 4])
def test_l1_optimality_holds_on_badly_scaled_collinear_columns(classes, seed):
    random = np.random.default_rng(seed)
    X, y = make(classes, random)
    X[:, 2] = X[:, 0] + 1e-5 * random.normal(size=len(y))
    X *= 10 ** random.uniform(-5, 5, X.shape[1])
    model = LogisticRegression(C=1e4, l1_ratio=1).fit(X, y)
    residuals = (model.predict_proba(X) - np.eye(classes)[y])[:, -len(model.coef_) :]
    gradient = residuals.T @ X
    off = np.where(
        model.coef_ == 0, np.abs(gradient) - 1e-4, np.abs(gradient + 1e-4 * np.sign(model.coef_))
    )
    assert (off / X.std(0) / len(y)).max() < 1e-7


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_converge_without_a_penalty(classes):
    X, y = np.arange(30.0)[:, None], np.arange(30) * classes // 30
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.predict_proba(X)[np.arange(30), y].min() > 1 - 1e-6


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.2}])
def test_class_weights_match_scikit_learn(class_weight, random):
    if class_weight == "balanced":
        needs_scikit_learn("1.7")  # a balance that counts sample weights
    X = random.normal(size=(200, 4))
    y, weights = np.digitize(X[:, 0] + random.normal(size=200), [-1, 0]), random.uniform(1, 3, 200)
    ours = LogisticRegression(class_weight=class_weight).fit(X, y, weights)
    theirs = linear_model.LogisticRegression(class_weight=class_weight, tol=1e-10)
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-4)


@pytest.mark.parametrize("classes", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_a_large_sparse_model_is_finished_on_its_working_set(classes, random, monkeypatch):
    X = random.normal(size=(100, 600 // classes)) + 3 * random.normal(size=(100, 1))
    y = (X[:, :classes] + random.gumbel(size=(100, classes))).argmax(1)
    model = LogisticRegression(C=0.5, l1_ratio=1)
    wanted = model.fit(X, y).predict_proba(X)
    for module in ("dispatch", "newton", "working_set"):
        monkeypatch.setattr(f"torchml.linear.solvers.{module}.MAX_GRAM_SIZE", 300)
    assert_allclose(model.fit(X, y).predict_proba(X), wanted, atol=1e-4)
    steps = model.n_iter_
    monkeypatch.setattr("torchml.linear.solvers.dispatch.working_set_newton", lambda *_: iter(()))
    with pytest.warns(ConvergenceWarning):  # proximal steps alone need more than twice as many
        model.set_params(max_iter=2 * int(steps[0])).fit(X, y)

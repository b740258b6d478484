import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold

import torchml
from tests.oracles import needs_scikit_learn
from torchml.core import devices
from torchml.core.errors import InputError
from torchml.linear.estimators import ridge_cv
from torchml.linear.solvers import dispatch

SHAPES = {"tall": (90, 12), "wide": (30, 80), "sparse": (120, 270)}


@pytest.fixture(params=SHAPES)
def table(request, random):
    rows, width = SHAPES[request.param]
    X = random.normal(size=(rows, width)) + random.normal(1, 1, (rows, 1))
    X = X * (random.random(X.shape) < 0.15) if request.param == "sparse" else X
    y = X[:, :4] @ [2, -1, 1, 0.5] + random.normal(size=rows)
    return csr_array(X) if request.param == "sparse" else X, y, random.uniform(0.3, 2, rows)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"positive": True, "fit_intercept": False, "alphas": [0.03, 1, 0.2]}),
        ("ElasticNetCV", {"l1_ratio": [0.3, 0.9]}),
    ],
    ids=["lasso", "positive", "elastic-net"],
)
def test_paths_equal_scikit_learn(table, name, options, monkeypatch):
    if "alphas" not in options:
        needs_scikit_learn("1.7")  # alphas as a count
    monkeypatch.setattr(dispatch, "_solve_batched", None)  # the kernel alone closes the gaps
    options = {"alphas": 6, "eps": 0.01, "cv": 3, "tol": 1e-10, "max_iter": 100_000} | options
    ours, theirs = (getattr(home, name)(**options).fit(*table) for home in (torchml, linear_model))
    for attribute in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-4, 1e-4)
    alphas = ours.alphas_.reshape(-1, ours.coef_path_.shape[1])
    assert_allclose(
        ours.coef_path_[:, np.nonzero(alphas == ours.alpha_)[1][0]], ours.coef_, atol=1e-4
    )


@pytest.mark.parametrize(
    "table",
    ["tall", *(pytest.param(s, marks=pytest.mark.slow) for s in ("wide", "sparse"))],
    indirect=True,
)
def test_the_plain_solver_and_small_chunks_give_the_same_path(table, monkeypatch):
    model = torchml.LassoCV(alphas=4, eps=0.05, cv=2, tol=1e-10)
    wanted = model.fit(*table).mse_path_, model.coef_path_
    monkeypatch.setenv("TORCHML_KERNELS", "torch")
    monkeypatch.setattr(devices, "_CPU_BATCH_BYTES", 1)
    assert_allclose(model.fit(*table).mse_path_, wanted[0], rtol=1e-3)
    assert_allclose(model.coef_path_, wanted[1], atol=1e-3)


@pytest.mark.parametrize(
    ("cv", "fit_intercept"),
    [(None, True), (None, False), (3, True), pytest.param(3, False, marks=pytest.mark.slow)],
)
def test_ridge_equals_scikit_learn(table, cv, fit_intercept):
    X, y, _ = table
    options = {"alphas": np.geomspace(1e-3, 1e3, 4), "cv": cv, "fit_intercept": fit_intercept}
    for target in (y, np.c_[y, y**2]):
        ours = torchml.RidgeCV(**options).fit(X, target)
        theirs = linear_model.RidgeCV(**options).fit(csr_array(X).toarray(), target)
        for attribute in ("alpha_", "best_score_", "coef_", "intercept_"):
            assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-7, 1e-9)


def test_leaving_weighted_rows_out_equals_refitting(table):
    X, y, weights = csr_array(table[0]).toarray()[:25], table[1][:25], table[2][:25]
    errors = [
        linear_model.Ridge(0.01).fit(X[rest], y[rest], weights[rest]).predict(X[~rest])[0]
        - y[~rest][0]
        for rest in ~np.eye(25, dtype=bool)
    ]
    model = torchml.RidgeCV([0.01], scoring="neg_mean_absolute_error").fit(X, y, weights)
    assert -model.best_score_ == pytest.approx(np.average(np.abs(errors), weights=weights))


def test_a_large_sparse_table_gets_five_folds_of_ridge(random, monkeypatch):
    X = csr_array(random.normal(size=(100, 260)) * (random.random((100, 260)) < 0.2))
    y, options = X.sum(1), {"alphas": [30, 300], "scoring": "neg_mean_squared_error"}
    wanted = torchml.RidgeCV(cv=5, **options).fit(X, y)
    monkeypatch.setattr(ridge_cv, "_MAX_DENSE_CELLS", 0)
    found = torchml.RidgeCV(**options).fit(X, y)
    assert found.best_score_ == pytest.approx(wanted.best_score_, rel=1e-4)
    assert_allclose(found.coef_path_, wanted.coef_path_, atol=1e-4)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_logistic_equals_a_search_over_scikit_learn(cuts, random):
    X, groups = random.normal(size=(150, 5)), np.arange(150) // 10
    y = np.array(list("abc"))[np.digitize(X[:, 0] + random.normal(size=150), cuts)]
    shared, Cs = {"class_weight": {"a": 3}}, [0.01, 0.3, 100]
    search = {"cv": GroupKFold(3), "scoring": "neg_log_loss"}
    theirs = GridSearchCV(linear_model.LogisticRegression(tol=1e-10, **shared), {"C": Cs}, **search)
    theirs.fit(X, y, groups=groups)
    ours = torchml.LogisticRegressionCV(Cs=Cs, tol=1e-10, **shared, **search).fit(
        X, y, groups=groups
    )
    assert_allclose(ours.scores_.mean(0)[0], theirs.cv_results_["mean_test_score"], atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert_allclose(ours.coef_path_[..., Cs.index(ours.C_)], ours.coef_, atol=1e-4)


def test_a_class_that_one_fold_lacks_keeps_its_column(random):
    X, y = random.normal(size=(40, 2)), np.r_[1, np.arange(39) % 2 * 2]
    model = torchml.LogisticRegressionCV(Cs=2, cv=torchml.KFold(2), scoring="neg_log_loss").fit(
        X, y
    )
    assert np.isfinite(model.scores_).all() and model.coef_path_.shape == (3, 2, 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (torchml.LassoCV(alphas=[]), "alphas is empty"),
        (torchml.LassoCV(alphas=0.1), "alphas, if not a list, must be a whole number"),
        (torchml.ElasticNetCV(l1_ratio=[0, 1]), "list the alphas"),
        (torchml.RidgeCV([0, 1]), "Each of alphas"),
        (torchml.RidgeCV(scoring="accuracy"), "does not suit regression"),
    ],
    ids=range(5),
)
def test_a_wrong_option_is_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.eye(10), np.arange(10))


def test_plots_show_the_path_and_the_scores_with_names_as_text(random):
    X = pd.DataFrame(random.normal(size=(50, 3)), columns=["_a", r"$\nonsense$", "c"])
    model, figure = torchml.LassoCV(alphas=9).fit(X, X @ [3, 2, 1]), Figure()
    path, scores = figure.subplots(2)
    assert_allclose(model.plot_path(path).lines[1].get_ydata(), model.coef_path_[1, ::-1])
    assert_allclose(model.plot_scores(scores).lines[0].get_ydata(), model.mse_path_.mean(1)[::-1])
    assert [text.get_text().strip() for text in path.get_legend().get_texts()] == list(X)
    figure.draw_without_rendering()


def test_ridge_leaves_out_groups_where_it_is_given_them(random):
    X, y, groups = random.normal(size=(20, 2)), random.normal(size=20), np.arange(20) // 5
    folds = torchml.RidgeCV(cv=GroupKFold(4), scoring="neg_mean_squared_error")
    scores = [model.fit(X, y, groups=groups).best_score_ for model in (torchml.RidgeCV(), folds)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("model", [torchml.LassoCV(alphas=4), torchml.RidgeCV(cv=3)], ids=str)
def test_rows_of_weight_zero_are_in_no_fold_and_not_in_the_refit(model, random):
    X, y, weights = random.normal(size=(40, 3)), random.normal(size=40), np.arange(40) < 30
    folds = list(torchml.KFold(3).split(X[:30]))
    padded = [(np.r_[train, 30:35], np.r_[test, 35:40]) for train, test in folds]
    wanted = clone(model).set_params(cv=folds).fit(X[:30], y[:30])
    found = clone(model).set_params(cv=padded).fit(X, y, weights)
    for name in ("alpha_", "coef_", "coef_path_"):
        assert_allclose(getattr(found, name), getattr(wanted, name), atol=1e-12)


def test_ridge_decomposes_each_fold_once_for_all_alphas_and_targets(random, monkeypatch):
    calls, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda gram: calls.append(gram) or eigh(gram))
    torchml.RidgeCV(cv=4).fit(random.normal(size=(40, 3)), random.normal(size=(40, 2)))
    assert len(calls) == 4 + 1


def test_a_missing_value_is_named_with_the_model_that_was_called():
    X = pd.DataFrame({"age": [1, 2, np.nan, 4, 5, 6]})
    with pytest.raises(InputError, match=r"'age' holds a missing value.*LassoCV cannot"):
        torchml.LassoCV().fit(X, range(6))


def test_values_that_overflow_are_named_before_the_alphas_they_spoil():
    with pytest.raises(InputError, match="too large to square"):
        torchml.LassoCV(cv=2).fit(1e200 * np.arange(6.0)[:, None], 1e140 * np.arange(6.0))

"""scikit-learn's arguments give scikit-learn's models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix
from sklearn import linear_model, metrics

import torchml
from tests.oracles import needs_scikit_learn

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*penalty:UserWarning")


@pytest.fixture
def table(random):
    X = random.normal(size=(80, 4))
    return X, X @ [1, -2, 0, 0.3] + 2 + random.normal(size=80)


@pytest.mark.parametrize(
    "name",
    [
        *("LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV", "ElasticNetCV"),
        *("LogisticRegression", "LogisticRegressionCV", "BayesianRidge", "TweedieRegressor"),
    ],
)
def test_scikit_learn_s_own_defaults_are_taken(name, table):
    needs_scikit_learn("1.9")
    X, y = table[0], table[1] > 2 if "Logistic" in name else table[1]
    theirs = getattr(linear_model, name)().fit(X, y)
    ours = getattr(torchml, name)(**theirs.get_params()).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": None, "C": 0.01},
        {"penalty": "l1", "solver": "saga", "C": 0.1},
        {"penalty": "elasticnet", "l1_ratio": 0.4, "solver": "saga"},
        {"penalty": "l1", "solver": "liblinear", "C": 0.3},
        {"solver": "liblinear", "intercept_scaling": 3, "class_weight": "balanced", "C": 0.05},
    ],
)
def test_the_penalty_and_the_solver_mean_what_they_do_there(options, table):
    X, y = table[0], table[1] > 1
    theirs = linear_model.LogisticRegression(tol=1e-10, max_iter=9999, **options).fit(X, y)
    for rows in X, csr_matrix(X):
        ours = torchml.LogisticRegression(**options).fit(rows, y)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", "roc_auc", "matthews_corrcoef", metrics.get_scorer("f1_macro")]
)
def test_the_score_of_a_cross_validated_classifier_follows_its_scoring(scoring, table):
    X, y = table[0], np.where(table[1] > 2, "yes", "no")
    model = torchml.LogisticRegressionCV(Cs=2, cv=2, scoring=scoring).fit(X, y)
    assert model.score(X, y) == pytest.approx(metrics.get_scorer(scoring)(model, X, y))


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_a_column_of_targets_gives_the_same_shapes(name, table):
    needs_scikit_learn("1.7")
    X, y = table[0], table[1][:, None]
    ours, theirs = (getattr(home, name)().fit(X, y) for home in (torchml, linear_model))
    shapes = [(m.coef_.shape, m.intercept_.shape, m.predict(X).shape) for m in (ours, theirs)]
    assert shapes[0] == shapes[1] and len(ours.summary()) == 5


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_ridge_keeps_its_left_out_rows_and_an_alpha_for_each_target(scoring, table, random):
    needs_scikit_learn("1.6")
    X, y = table[0], np.c_[table[1], random.normal(size=80)]
    options = {"store_cv_results": True, "alpha_per_target": True, "scoring": scoring}
    ours, theirs = (h.RidgeCV([1, 1e3], **options).fit(X, y) for h in (torchml, linear_model))
    for name in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, err_msg=name)
    with pytest.raises(torchml.InputError, match="left out in turn"):
        ours.set_params(cv=3).fit(X, y)


def test_bayesian_ridge_starts_where_it_is_told_and_keeps_the_evidence(table):
    options = {
        "alpha_init": 9,
        "lambda_init": 1e-3,
        "compute_score": True,
        "max_iter": 3,
        "tol": 1e-14,
    }
    ours, theirs = (home.BayesianRidge(**options).fit(*table) for home in (torchml, linear_model))
    assert_allclose(ours.scores_[:3], theirs.scores_[:3])
    assert len(ours.scores_) == len(theirs.scores_)


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
def test_ridge_takes_an_alpha_for_each_target(table, container, tmp_path):
    (X, y), alphas = table, np.array([0, 5, 300])
    Y = np.c_[y, y + X[:, 2], -y]
    ours = torchml.Ridge(alphas).fit(container(X), Y)
    theirs = linear_model.Ridge(alphas).fit(X, Y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    torchml.save(ours, tmp_path / "ridge")
    assert_allclose(torchml.load(tmp_path / "ridge").predict(X), theirs.predict(X), atol=1e-4)
    grid = {"alpha": [alphas, 7, [40, 0, 1]]}
    ours, theirs = (
        torchml.GridSearchCV(kind(), grid).fit(X, Y).cv_results_["mean_test_score"]
        for kind in (torchml.Ridge, linear_model.Ridge)
    )
    assert_allclose(ours, theirs, atol=1e-6)


def test_ridge_counts_its_alphas(table):
    assert_allclose(torchml.Ridge([9]).fit(*table).coef_, linear_model.Ridge(9).fit(*table).coef_)
    for alpha, message in [([1, 2], "has 2 values"), ([-1], "not -1"), ([], r"not \[\]")]:
        with pytest.raises(torchml.InputError, match=message):
            torchml.Ridge(alpha).fit(*table)

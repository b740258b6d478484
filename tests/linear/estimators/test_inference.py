"""The models that statisticians know, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline
from statsmodels.miscmodels.ordinal_model import OrderedModel

import torchml
from tests.oracles import needs_scikit_learn
from torchml import BayesianRidge, LinearRegression, OrdinalRegression, PoissonRegressor
from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning

UNITS = np.array([1, 30, 0.01, 1])
GRADES = ["poor", "fair", "good", "best"]


@pytest.fixture
def table(random):
    X = random.normal(size=(300, 4)) + random.normal(size=(300, 1))
    return (X + 3) * UNITS, X @ [0.5, -0.3, 0.2, 0]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_the_summary_equals_statsmodels(table, fit_intercept, is_weighted, random):
    X, y = table[0], table[1] + random.normal(size=300)
    weights = random.uniform(0.2, 9, 300) if is_weighted else np.ones(300)
    theirs = sm.WLS(y, sm.add_constant(X) if fit_intercept else X, weights).fit()
    wanted = np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)]
    model = LinearRegression(fit_intercept=fit_intercept)
    assert_allclose(model.fit(X, y, weights).summary(0.9), wanted, rtol=1e-8)
    assert_allclose(model.fit(X, np.c_[-y, y], weights).summary(0.9).loc[1], wanted, rtol=1e-8)


def test_terms_that_stand_in_for_each_other_get_no_error_bars(table, random):
    X, y = table[0], table[1] + random.normal(size=300)
    found = LinearRegression().fit(np.c_[X, X[:, 3]], y).summary()["std_err"]
    assert_allclose(found, [*sm.OLS(y, sm.add_constant(X)).fit().bse[:4], np.nan, np.nan])


def test_a_summary_that_would_mislead_is_refused(table):
    model = LinearRegression().fit(*table)
    with pytest.raises(InputError, match="without positive"):
        model.set_params(positive=True).fit(*table).summary()
    with pytest.raises(InputError, match="more rows"):
        LinearRegression().fit(table[0][:5], table[1][:5]).summary()


@pytest.mark.parametrize("size", [1e-2, 1, 1e6])
def test_poisson_with_exposure_equals_statsmodels(table, size, random):
    X, exposure = table[0], random.uniform(0.5, 40, 300)
    y = random.poisson(size * exposure * np.exp(table[1]))
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit(tol=1e-7)
    ours = PoissonRegressor(alpha=0).fit(X, y, exposure=exposure)
    assert_allclose([ours.intercept_, *ours.coef_], theirs.params, rtol=1e-6, atol=1e-9)
    assert_allclose(ours.predict(X, exposure), theirs.fittedvalues, rtol=1e-6)
    explained = 1 - theirs.deviance / theirs.null_deviance
    assert ours.score(X, y, exposure=exposure) == pytest.approx(explained)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_penalised_poisson_equals_scikit_learn(table, is_sparse, random):
    X, y, weights = table[0], random.poisson(np.exp(table[1])), random.random(300)
    X = csr_array(np.c_[X, random.random((300, 260)) < 0.05]) if is_sparse else X
    theirs = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12)
    ours = PoissonRegressor(alpha=0.1).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=2e-5)


@pytest.mark.parametrize(
    ("y", "exposure", "message"),
    [
        ([1, -2, 0], None, "row 1, -2, is negative"),
        ([0, 1, 2], [0, 1, 0], "row 2, 2, has no exposure"),
        ([0, 1, 2], [1, -1, 1], "exposure holds '-1' in row 1"),
        ([0, 0, 0], None, "at least one target above zero"),
    ],
)
def test_impossible_counts_are_named(y, exposure, message):
    with pytest.raises(InputError, match=message):
        PoissonRegressor().fit([[0], [1], [2]], y, exposure=exposure)


@pytest.fixture
def graded(table, random):
    codes = np.digitize(2 * table[1] + random.logistic(size=300), [-1, 0.2, 2.5])
    return table[0], pd.Series(pd.Categorical.from_codes(codes, GRADES, ordered=True))


def test_ordinal_equals_statsmodels(graded):
    X, y = graded
    model = OrderedModel(y, X / UNITS, distr="logit")
    theirs, ours = model.fit(method="newton", disp=False), OrdinalRegression().fit(X, y)
    assert_allclose(ours.coef_ * UNITS, theirs.params[:4], atol=1e-6)
    assert_allclose(
        ours.thresholds_, model.transform_threshold_params(theirs.params)[1:-1], atol=1e-5
    )
    found = pd.DataFrame(ours.predict_proba(X), columns=ours.classes_)[ours.order_]
    assert list(ours.order_) == GRADES
    assert_allclose(found, theirs.predict(X / UNITS), atol=1e-6)


def test_the_order_may_be_given_or_be_that_of_numbers(graded):
    X, y = graded
    wanted = OrdinalRegression().fit(X, y).coef_
    assert_allclose(OrdinalRegression(["none", *GRADES]).fit(X, list(y)).coef_, wanted)
    assert_allclose(OrdinalRegression().fit(X, y.cat.codes * 10).coef_, wanted)
    with pytest.warns(DataWarning, match="taken to rise as 'best', 'fair'"):
        OrdinalRegression().fit(X, list(y))
    with pytest.raises(InputError, match="does not for 'best'"):
        OrdinalRegression(GRADES[:3]).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_a_search_keeps_the_order_of_a_categorical(graded):
    X, y = graded
    found, wanted = (
        torchml.cross_validate(
            OrdinalRegression(), X, own, cv=torchml.KFold(3), scoring="neg_log_loss"
        )
        for own in (y, y.cat.codes)
    )
    assert_allclose(found["test_score"], wanted["test_score"])


def test_two_ordered_classes_are_logistic_regression(graded):
    X, y = graded[0], graded[1] > "fair"
    wanted = torchml.LogisticRegression(C=1 / 30).fit(X, y).predict_proba(X)
    assert_allclose(OrdinalRegression(alpha=0.1).fit(X, y).predict_proba(X), wanted, atol=1e-5)


def test_classes_that_a_line_separates_are_predicted():
    X, y = np.arange(12.0)[:, None], np.arange(12) // 4
    assert_array_equal(OrdinalRegression().fit(X, y).predict(X), y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 6), (20, 50)])
def test_bayesian_ridge_equals_scikit_learn(shape, fit_intercept, random):
    needs_scikit_learn("1.7")  # sample weights that count as repeated rows
    X = random.normal(2, 1, shape) * random.uniform(0.1, 9, shape[1])
    X[:, 1] = X[:, 0]
    y, weights = X[:, 2] + 2 * random.normal(size=len(X)), random.uniform(1, 1.5, len(X))
    options = {"fit_intercept": fit_intercept, "tol": 1e-13, "max_iter": 3000}
    ours, theirs = (
        kind(**options).fit(X, y, weights) for kind in (BayesianRidge, linear_model.BayesianRidge)
    )
    for name in ("alpha_", "lambda_", "coef_", "intercept_", "sigma_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-5, 1e-10, err_msg=name)
    centred = 2 * X - theirs.X_offset_
    deviation = np.sqrt((centred @ theirs.sigma_ * centred).sum(1) + 1 / theirs.alpha_)
    assert_allclose(ours.predict(2 * X, return_std=True), [theirs.predict(2 * X), deviation], 1e-5)


def test_a_search_scores_poisson_as_scikit_learn_does(table, random):
    X, y = table[0], random.poisson(np.exp(table[1]))
    wanted = cross_val_score(
        linear_model.PoissonRegressor(solver="newton-cholesky", tol=1e-9), X, y
    )
    assert_allclose(
        torchml.cross_validate(PoissonRegressor(), X, y)["test_score"], wanted, atol=1e-5
    )


def test_a_model_that_a_search_fits_behind_an_encoder_knows_the_names(random, tmp_path):
    X = pd.DataFrame({"area": random.normal(size=60), "roof": ["reed", "tile", "tin"] * 20})
    y = 3 * X["area"] + random.normal(size=60)
    steps = Pipeline([("encode", torchml.TableEncoder()), ("model", torchml.LinearRegression())])
    found = torchml.GridSearchCV(steps, {"model__fit_intercept": [True]}, cv=2).fit(X, y)
    torchml.save(found, tmp_path / "model")
    best = torchml.load(tmp_path / "model").best_estimator_
    assert list(best[-1].summary().index) == ["intercept", "area", "roof=tile", "roof=tin"]
    assert best.score(X, y) > 0.8

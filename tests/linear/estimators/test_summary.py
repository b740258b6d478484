"""The tables of coefficients, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline
from statsmodels.miscmodels.ordinal_model import OrderedModel

import torchml
from torchml import LogisticRegression, PoissonRegressor
from torchml.linear.datafits import sparse

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS, LOG = 400, sm.families.links.Log()


@pytest.fixture
def policies(random):
    """A frame, its columns without the first level of each category, and a mean for each row."""
    frame = pd.DataFrame(
        {
            "age": random.uniform(20, 80, ROWS),
            "area": random.choice(["city", "farm", "town"], ROWS),
            "car": random.choice(["big", "small"], ROWS),
        }
    )
    contrasts = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))
    return frame, contrasts, np.exp(contrasts @ [0.5, -0.01, 0.4, -0.3, 0.2]).to_numpy()


def table_of(result):
    return np.c_[result.params, result.bse, result.tvalues, result.pvalues, result.conf_int()]


def model_and_target(name, mean, random):
    amounts = random.gamma(2 * random.poisson(mean))
    return {
        "poisson": (PoissonRegressor(alpha=0), sm.families.Poisson(), random.poisson(mean)),
        "gamma": (torchml.GammaRegressor(alpha=0), sm.families.Gamma(LOG), amounts + mean),
        "tweedie": (
            torchml.TweedieRegressor(power=1.4, alpha=0),
            sm.families.Tweedie(LOG, 1.4),
            amounts,
        ),
        "logistic": (LogisticRegression(C=np.inf), sm.families.Binomial(), 1.0 * (amounts > 1)),
    }[name]


@pytest.mark.parametrize("form", ["dummies", "contrasts", "sparse"])
@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie", "logistic"])
def test_a_generalised_linear_model_equals_statsmodels(name, form, policies, random, monkeypatch):
    (frame, contrasts, mean), weights = policies, random.uniform(0.5, 3, ROWS)
    model, family, y = model_and_target(name, mean, random)
    theirs = sm.GLM(y, contrasts, family, var_weights=weights).fit(tol=1e-13)
    X = pd.get_dummies(frame)
    if form == "contrasts":
        X = contrasts
        model.set_params(fit_intercept=False)
    elif form == "sparse":
        monkeypatch.setattr(sparse, "_MAX_DENSE_COLUMNS", 0)
        X = csr_array(X.astype(float))
    found = model.fit(X, y, weights).summary()
    assert_allclose(found, table_of(theirs), rtol=1e-3 if form == "sparse" else 1e-6, atol=1e-7)
    if form == "dummies":
        assert list(found.index[1:]) == list(contrasts.columns[1:])
        assert "Reference levels, held at zero: area_city, car_big." in repr(found.round(2))


@pytest.mark.parametrize("encoder", [torchml.OneHotEncoder, torchml.TableEncoder])
def test_counts_with_exposure_behind_an_encoder(encoder, policies, random, tmp_path):
    (frame, contrasts, mean), exposure = policies, random.uniform(0.5, 9, ROWS)
    y, contrasts = random.poisson(mean * exposure), contrasts.drop(columns="age")
    theirs = sm.GLM(y, contrasts, sm.families.Poisson(), exposure=exposure).fit(tol=1e-13)
    steps = make_pipeline(encoder(), PoissonRegressor(alpha=0))
    steps.fit(frame[["area", "car"]], y, poissonregressor__exposure=exposure)
    torchml.save(steps, tmp_path / "model")
    found = torchml.load(tmp_path / "model")[-1].summary()
    assert_allclose(found, table_of(theirs), rtol=1e-6)
    assert [name[-4:] for name in found.index] == ["cept", "farm", "town", "mall"]


def test_a_level_without_events_is_shown_as_unknown_and_is_no_reference(policies, random):
    frame, _, mean = policies
    y = random.poisson(mean) * (frame["area"] != "town")
    found = PoissonRegressor(alpha=0).fit(pd.get_dummies(frame), y).summary()
    assert found.loc["area_town", "std_err"] > 100 > 1 > found.loc["area_farm", "std_err"]


def test_many_classes_are_measured_from_the_first(policies, random):
    frame, contrasts, mean = policies
    y = np.array(["a", "b", "c"])[np.digitize(mean + random.normal(size=ROWS), [0.8, 1.6])]
    theirs = sm.MNLogit(y, contrasts).fit(disp=False)
    found = LogisticRegression(C=np.inf).fit(pd.get_dummies(frame), y).summary()
    assert_allclose(found["coef"], theirs.params.T.stack(), rtol=1e-5)
    assert_allclose(found["std_err"], theirs.bse.T.stack(), rtol=1e-5)
    assert found.index[-1] == ("c", "car_small")


def test_ordered_classes_equal_statsmodels(policies, random):
    frame, contrasts, mean = policies
    y = np.digitize(mean + random.normal(size=ROWS), [0.8, 1.6])
    theirs = OrderedModel(y, contrasts.iloc[:, 1:], distr="logit").fit(method="newton", disp=False)
    found = torchml.OrdinalRegression().fit(pd.get_dummies(frame), y).summary()
    assert_allclose(found.iloc[[2, 3, 4, 5, 0], :2], table_of(theirs)[:5, :2], rtol=1e-3)
    assert list(found.index[:2]) == ["0 | 1", "1 | 2"]


def test_a_polynomial_of_levels_equals_the_formula(policies, random):
    frame, _, mean = policies
    frame = frame.assign(y=mean + random.normal(size=ROWS))
    theirs = sm.OLS.from_formula("y ~ age * area + I(age**2)", frame).fit()
    X = pd.get_dummies(frame[["age", "area"]])
    found = torchml.PolynomialRegression(2).fit(X, frame["y"]).summary()
    order = ["intercept", "area_farm", "area_town", "age", "age * area_farm", "age * area_town"]
    assert_allclose(found.loc[[*order, "age^2"]], table_of(theirs), rtol=1e-7)
    assert len(found) == 7


def test_a_ridge_has_the_errors_of_its_posterior(random):
    X = random.normal(size=(50, 3)) * [1, 10, 0.1] + 5
    y = pd.DataFrame(X[:, :2] + random.normal(size=(50, 2)), columns=["u", "v"])
    terms, model = sm.add_constant(X), torchml.Ridge(alpha=3).fit(X, y)
    variances = np.linalg.inv(terms.T @ terms + np.diag([0, 3, 3, 3])).diagonal()
    noise = np.square(y["v"] - model.predict(X)[:, 1]).sum() / 46
    for own in model, torchml.RidgeCV([3]).fit(X, y), torchml.RidgeCV([3], cv=2).fit(X, y):
        assert_allclose(own.summary().loc["v", "std_err"], np.sqrt(noise * variances))
    assert "rough guide" in model.summary()._repr_html_()


@pytest.mark.parametrize("scaler", [torchml.StandardScaler, preprocessing.StandardScaler])
@pytest.mark.parametrize(
    "model", [torchml.LassoCV(cv=2), torchml.LogisticRegressionCV(Cs=2, cv=2), torchml.Ridge()]
)
def test_names_and_references_survive_a_scaler(scaler, model, policies, random):
    frame, contrasts, mean = policies
    steps = make_pipeline(scaler(), make_pipeline(model))
    steps.fit(pd.get_dummies(frame, dtype=float), random.poisson(mean) > 1)
    found = model.summary()
    assert list(found.index[1:]) == list(contrasts.columns[1:]) and found.notna().all(axis=None)

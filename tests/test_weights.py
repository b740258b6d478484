"""For every estimator that takes them, whole weights act as repeated rows do."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

import torchml
from tests.tiny_bert import tiny_bert

ROWS, HEAVY = 400, 6
# The greatest distance from the fit on repeated rows, as a share of the unweighted fit's.
EXACT, SAMPLED = 1e-4, 0.5
BOOSTING = {"n_estimators": 15, "max_depth": 2, "min_samples_leaf": 1}
NETWORK = {"hidden_layer_sizes": 4, "max_iter": 40, "early_stopping": False}
RIDGE, LOGISTIC = torchml.Ridge(), torchml.LogisticRegression()

MODELS = [
    (torchml.LinearRegression(), EXACT),
    (torchml.LinearRegression(solver="sgd", random_state=0), 0.05),
    (torchml.Ridge(300), EXACT),
    (torchml.Lasso(0.05), EXACT),
    (torchml.ElasticNet(0.05), EXACT),
    (torchml.LogisticRegression(C=0.01), EXACT),
    (torchml.RidgeCV(), SAMPLED),
    (torchml.LassoCV(alphas=5), SAMPLED),
    (torchml.ElasticNetCV(alphas=5), SAMPLED),
    (torchml.LogisticRegressionCV(Cs=[0.1, 1], cv=2), SAMPLED),
    (torchml.BayesianRidge(), EXACT),
    (torchml.PoissonRegressor(), EXACT),
    (torchml.GammaRegressor(), EXACT),
    (torchml.TweedieRegressor(power=1.5), EXACT),
    (torchml.OrdinalRegression(alpha=0.01), EXACT),
    (torchml.PolynomialRegression(), EXACT),
    (torchml.StepwiseRegression(), SAMPLED),
    (torchml.DecisionTreeRegressor(max_depth=3), EXACT),
    (torchml.DecisionTreeClassifier(max_depth=3), EXACT),
    (torchml.RandomForestRegressor(max_depth=2), SAMPLED),
    (torchml.RandomForestClassifier(max_depth=2), SAMPLED),
    (torchml.QuantileForestRegressor(max_depth=2), SAMPLED),
    (torchml.GradientBoostingRegressor(**BOOSTING), EXACT),
    (torchml.GradientBoostingClassifier(**BOOSTING), EXACT),
    (torchml.KNeighborsRegressor(60), SAMPLED),
    (torchml.KNeighborsClassifier(60), SAMPLED),
    (torchml.MLPRegressor(**NETWORK), SAMPLED),
    (torchml.MLPClassifier(**NETWORK), SAMPLED),
    (torchml.TabularNetRegressor(8, n_members=2, max_iter=8), SAMPLED),
    (torchml.TabularNetClassifier(8, n_members=2, max_iter=8), SAMPLED),
    (torchml.GridSearchCV(RIDGE, {"alpha": [0.1, 1]}, cv=2), SAMPLED),
    (torchml.RandomizedSearchCV(RIDGE, {"alpha": [0.1, 1]}, n_iter=1, cv=2), SAMPLED),
    (torchml.BaggingRegressor(RIDGE, n_estimators=10), SAMPLED),
    (torchml.BaggingClassifier(LOGISTIC, n_estimators=10), SAMPLED),
    (torchml.StackingRegressor([("ridge", RIDGE)], cv=2), SAMPLED),
    (torchml.StackingClassifier([("logistic", LOGISTIC)], cv=2), SAMPLED),
    (torchml.ConformalRegressor(RIDGE, cv=2), SAMPLED),
    (torchml.AutoModel("regression", models=["ridge"], folds=2), SAMPLED),
]
NUMBERS, LEVELS, WORDS = ["size"], ["kind", "colour"], ["words"]
TRANSFORMERS = [
    (torchml.StandardScaler(), NUMBERS, EXACT),
    (torchml.KMeans(2, n_init=5), NUMBERS, 0.05),
    (torchml.OrdinalEncoder(unknown_value=9), LEVELS, EXACT),
    (torchml.OneHotEncoder(max_categories=3), LEVELS, EXACT),
    (torchml.MultiHotEncoder(separator=" ", max_categories=3), WORDS, EXACT),
    (torchml.TargetEncoder(), LEVELS, SAMPLED),
    (torchml.SVDEmbedder(2), LEVELS, SAMPLED),
    (torchml.NeuralEmbedder(2, output="prediction"), LEVELS, SAMPLED),
    (torchml.BagOfWords(), WORDS, EXACT),
    (torchml.WordEmbedder(2), WORDS, SAMPLED),
    (torchml.TableEncoder(), NUMBERS + LEVELS, EXACT),
]
QUICK = (torchml.Ridge, torchml.RandomForestRegressor, torchml.StandardScaler)


def cases(table):
    return [
        pytest.param(
            *case,
            id=type(case[0]).__name__,
            marks=() if type(case[0]) in QUICK else pytest.mark.slow,
        )
        for case in table
    ]


def distance_ratio(estimator, X, y, weights, output):
    """How far the weighted fit is from that on repeated rows, beside the unweighted one."""
    rows = np.random.default_rng(0).permutation(np.arange(len(y)).repeat(weights))
    repeated, weighted, plain = (
        np.asarray(output(fitted), float)
        for fitted in (
            clone(estimator).fit(X.iloc[rows], y[rows]),
            clone(estimator).fit(X, y, sample_weight=weights),
            clone(estimator).fit(X, y),
        )
    )
    assert np.abs(plain - repeated).mean() > 0.01, "these weights would show nothing"
    return np.abs(weighted - repeated).mean() / np.abs(plain - repeated).mean()


@pytest.mark.parametrize(("model", "most"), cases(MODELS))
def test_weights_move_predictions_as_repeated_rows_do(model, most):
    random = np.random.default_rng(0)
    X, new = (pd.DataFrame(random.normal(size=(ROWS, 2)), columns=["a", "b"]) for _ in range(2))
    is_heavy = random.random(ROWS) < 0.4
    y = np.exp(0.2 * X["a"].to_numpy()) + 2 * is_heavy + random.random(ROWS)
    y = y > 2.5 if is_classifier(model) else y
    method = "predict_proba" if is_classifier(model) else "predict"
    weights = np.where(is_heavy, HEAVY, 1)
    assert distance_ratio(model, X, y, weights, lambda own: getattr(own, method)(new)) < most


@pytest.fixture
def table():
    """Heavy rows, light ones and weightless ones, which each favour other values."""
    random = np.random.default_rng(0)
    part = random.choice(3, ROWS, p=[0.1, 0.65, 0.25])
    names = np.array(["aa", "bb", "cc", "dd", "ee", "ff"])

    def levels():
        return names[np.where(part == 0, 0, part + random.choice(4, ROWS, p=[0.4, 0.3, 0.2, 0.1]))]

    words = [" ".join(own) for own in zip(levels(), levels(), levels(), strict=True)]
    size = 5 * part + random.normal(size=ROWS)
    X = pd.DataFrame({"size": size, "kind": levels(), "colour": levels(), "words": words})
    return X, size + random.normal(size=ROWS), np.array([0, 1, HEAVY])[part]


def distances(fitted, X):
    """Those between the first rows' outputs, which no choice of axes changes."""
    return pdist(csr_array(fitted.transform(X[:60])).toarray())


@pytest.mark.parametrize(("transformer", "columns", "most"), cases(TRANSFORMERS))
def test_weights_move_encodings_as_repeated_rows_do(transformer, columns, most, table):
    X, y, weights = table[0][columns], *table[1:]
    assert distance_ratio(transformer, X, y, weights, lambda own: distances(own, X)) < most


@pytest.mark.slow
def test_a_pretrained_embedder_learns_nothing_from_weights(table):
    X, y, weights = table[0][WORDS], *table[1:]
    model = torchml.TextEmbedder(tiny_bert())
    weighted, plain = (distances(model.fit(X, y, own), X) for own in (weights, None))
    np.testing.assert_allclose(weighted, plain)


def test_every_estimator_that_takes_weights_is_checked():
    public = [getattr(torchml, name) for name in torchml.__all__]
    estimators = [k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)]
    weighted = {kind for kind in estimators if has_fit_parameter(kind, "sample_weight")}
    assert weighted - {torchml.TextEmbedder} == {type(case[0]) for case in [*MODELS, *TRANSFORMERS]}

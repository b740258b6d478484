"""scikit-learn's own checks. The exceptions are listed here with their reasons."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_estimator

import torchml
from tests.tiny_bert import tiny_bert

EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
BOOTSTRAP = dict.fromkeys(
    [EQUIVALENCE, EQUIVALENCE.replace("dense", "sparse")],
    "a bootstrap draws rows, so a weight is not the same as repeated rows",
)
LEAF_SIZE = dict.fromkeys(BOOTSTRAP, "min_samples_leaf counts rows, not weights")
LEAF_WEIGHT = {
    "check_class_weight_classifiers": "it sets min_weight_fraction_leaf, which boosting refuses "
    "beside weights, since it sums curvatures and not weights"
}
NEIGHBOURS = dict.fromkeys(BOOTSTRAP, "n_neighbors counts rows, not weights")
STARTS = dict.fromkeys(BOOTSTRAP, "the starts depend on the rows' order, which the check shuffles")
NETWORK = {"hidden_layer_sizes": 16, "batch_size": 100, "learning_rate_init": 0.1, "max_iter": 6}
TABULAR = {"hidden_layer_sizes": 16, "n_members": 2, "max_iter": 6, "batch_size": 50}
BATCHES = dict.fromkeys(BOOTSTRAP, "batches, dropout and validation draw rows, not weights")
PARTS = {EQUIVALENCE: "the check gives cv as a list of splits, and these take a number"}
QUICK = {"models": ["ridge"], "folds": 2}

CASES = [
    (torchml.LinearRegression(), {}),
    (torchml.Ridge(), {}),
    (torchml.Lasso(), {}),
    (torchml.ElasticNet(), {}),
    (torchml.LogisticRegression(), {}),
    (torchml.RidgeCV(), {}),
    (torchml.LassoCV(alphas=5), {}),
    (torchml.ElasticNetCV(alphas=5), {}),
    (torchml.LogisticRegressionCV(Cs=[0.1, 1], cv=2), {}),
    (torchml.BayesianRidge(), {}),
    (torchml.PoissonRegressor(), {}),
    (torchml.GammaRegressor(), {}),
    (torchml.TweedieRegressor(power=1.5), {}),
    (torchml.OrdinalRegression(alpha=0.01), {}),
    (torchml.PolynomialRegression(), {}),
    (torchml.StepwiseRegression(), PARTS),
    (torchml.DecisionTreeRegressor(), {}),
    (torchml.DecisionTreeClassifier(), {}),
    (torchml.RandomForestRegressor(10), BOOTSTRAP),
    (torchml.RandomForestClassifier(10), BOOTSTRAP),
    (torchml.QuantileForestRegressor(10), BOOTSTRAP),
    (torchml.GradientBoostingRegressor(n_estimators=30, min_samples_leaf=1), {}),
    (torchml.GradientBoostingClassifier(max_iter=30, min_samples_leaf=1), LEAF_WEIGHT),
    (torchml.KNeighborsRegressor(), NEIGHBOURS),
    (torchml.KNeighborsClassifier(), NEIGHBOURS),
    (torchml.MLPRegressor(**NETWORK), {}),
    (torchml.MLPClassifier(**NETWORK), {}),
    (torchml.TabularNetRegressor(**TABULAR), BATCHES),
    (torchml.TabularNetClassifier(**TABULAR), BATCHES),
    (torchml.KMeans(2), STARTS),
    (torchml.OrdinalEncoder(), {}),
    (torchml.OneHotEncoder(), {}),
    (torchml.MultiHotEncoder(), {}),
    (torchml.TargetEncoder(), PARTS),
    (torchml.SVDEmbedder(2), {}),
    (torchml.NeuralEmbedder(epochs=1), PARTS),
    (torchml.BagOfWords(), {}),
    (torchml.WordEmbedder(4, epochs=1), {}),
    (torchml.TextEmbedder(tiny_bert()), {}),
    (torchml.StandardScaler(), {}),
    (torchml.TableCleaner(), {}),
    (torchml.FeatureBuilder(), {}),
    (torchml.TableEncoder(), {}),
    (torchml.TableEncoder("ordinal"), {}),
    (torchml.GridSearchCV(torchml.Ridge(), {"alpha": [0.1, 1]}, cv=2), {}),
    (torchml.GridSearchCV(torchml.LogisticRegression(), {"C": [0.1, 1]}, cv=2), {}),
    (torchml.RandomizedSearchCV(torchml.Ridge(), {"alpha": [0.1, 1]}, n_iter=1, cv=2), {}),
    (torchml.BaggingRegressor(n_estimators=3), BOOTSTRAP),
    (torchml.BaggingClassifier(n_estimators=3), BOOTSTRAP),
    (torchml.StackingRegressor([("ridge", torchml.Ridge())], cv=2), {}),
    (torchml.StackingClassifier([("tree", torchml.DecisionTreeClassifier())], cv=2), {}),
    (torchml.ConformalRegressor(torchml.Ridge(), cv=2), {}),
    (torchml.AutoModel("regression", **QUICK), {}),
    # Repeated rows fall into other folds than weighted ones, and so may choose another penalty.
    (torchml.AutoModel("classification", **QUICK | {"models": {"ridge": {"C": 0.05}}}), {}),
]
BY_DEFAULT = [
    (torchml.GradientBoostingRegressor(), LEAF_SIZE),
    (torchml.GradientBoostingClassifier(), LEAF_SIZE | LEAF_WEIGHT),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("estimator", "exceptions"),
    [*CASES, *BY_DEFAULT],
    ids=lambda value: "" if isinstance(value, dict) else type(value).__name__,
)
@pytest.mark.slow
def test_estimator_passes_all_checks_but_the_listed_ones(estimator, exceptions, monkeypatch):
    # By default, boosting would run to a thousand rounds on each of the checks' easy tables.
    monkeypatch.setattr("torchml.trees.boosting.options._MOST_ROUNDS", 60)
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed.keys() == exceptions.keys(), failed


def test_every_public_estimator_is_checked():
    public = [getattr(torchml, name) for name in torchml.__all__]
    estimators = {k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)}
    assert estimators == {type(estimator) for estimator, _ in CASES}

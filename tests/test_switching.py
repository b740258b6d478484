"""Programs in the manner of scikit-learn's examples run with only the import changed.

Each takes ``lib``, from which it gets the names that both libraries have, and returns scores for
which greater is better. It is run with each library, and ours must reach scikit-learn's.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform
from sklearn import datasets
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline

from tests.test_drop_in import OURS, THEIRS
from torchml.table.examples import generate_houses


def regularisation_paths(lib):
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = lib.train_test_split(X, y, random_state=0)
    models = [
        lib.LinearRegression(n_jobs=-1, copy_X=True),
        lib.LinearRegression(positive=True),
        lib.RidgeCV(alphas=np.logspace(-3, 3, 13)),
        lib.LassoCV(cv=5, n_jobs=-1, selection="random", random_state=0),
        lib.ElasticNet(alpha=0.001, l1_ratio=0.7, precompute=True, warm_start=True),
        lib.BayesianRidge(compute_score=True, alpha_init=1e-3),
    ]
    fitted = [model.fit(X_train, y_train) for model in models]
    assert pd.DataFrame([model.coef_ for model in fitted], columns=X.columns).shape == (6, 10)
    return [lib.r2_score(y_test, model.predict(X_test)) for model in fitted]


def tuning_a_pipeline(lib):
    X, y = datasets.load_digits(n_class=4, return_X_y=True)
    steps = [("scale", lib.StandardScaler()), ("pca", PCA(random_state=0))]
    pipe = Pipeline([*steps, ("logistic", lib.LogisticRegression(max_iter=1000, solver="lbfgs"))])
    grid = {"pca__n_components": [3, 12], "logistic__C": np.logspace(-2, 1, 3)}
    folds = lib.StratifiedKFold(3, shuffle=True, random_state=0)
    search = lib.GridSearchCV(pipe, grid, cv=folds, n_jobs=-1, verbose=1).fit(X, y)
    results = pd.DataFrame(search.cv_results_)
    assert search.best_estimator_.named_steps["pca"].n_components_ == 12
    return results.groupby("param_pca__n_components")["mean_test_score"].max().tolist()


def columns_of_mixed_types(lib):
    X = generate_houses(500).dropna(subset="price")
    price = X.pop("price")
    numbers = make_pipeline(SimpleImputer(strategy="median"), lib.StandardScaler(copy=True))
    levels = lib.OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float64)
    columns = [("num", numbers, ["area", "bedrooms"]), ("cat", levels, ["roof", "garage"])]
    model = make_pipeline(ColumnTransformer(columns), lib.LogisticRegression(C=0.5))
    folds = lib.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    found = lib.cross_validate(
        model, X, price > price.median(), cv=folds, scoring=["roc_auc", "f1"], n_jobs=1,
        return_estimator=True, return_indices=True,
    )  # fmt: skip
    assert found["estimator"][0][:-1].get_feature_names_out()[0] == "num__area"
    assert len(found["indices"]["test"]) == 6
    return [found["test_roc_auc"].mean(), found["test_f1"].mean()]


def forest_importances(lib):
    X, y = datasets.make_classification(600, 8, n_informative=3, shuffle=False, random_state=0)
    X_train, X_test, y_train, y_test = lib.train_test_split(X, y, stratify=y, random_state=42)
    forest = lib.RandomForestClassifier(
        n_estimators=60, criterion="entropy", min_samples_split=4, oob_score=True, n_jobs=-1,
        random_state=0,
    ).fit(X_train, y_train)  # fmt: skip
    spread = np.std([tree.feature_importances_ for tree in forest.estimators_], axis=0)
    found = lib.permutation_importance(forest, X_test, y_test, random_state=0, n_jobs=1)
    assert spread.shape == (8,) and found.importances_mean.argmax() < 5
    return [forest.oob_score_, forest.score(X_test, y_test), forest.feature_importances_[:5].sum()]


def boosted_intervals(lib):
    X, y = datasets.make_friedman1(1200, noise=1, random_state=0)
    X_train, X_test, y_train, y_test = lib.train_test_split(X, y, test_size=0.4, random_state=13)
    options = {"n_estimators": 120, "max_depth": 3, "min_samples_split": 5, "learning_rate": 0.1}
    mean = lib.GradientBoostingRegressor(loss="squared_error", verbose=0, **options)
    stages = mean.fit(X_train, y_train).staged_predict(X_test)
    curve = [lib.mean_squared_error(y_test, stage) for stage in stages]
    assert len(curve) == 120 and mean.train_score_[-1] < mean.train_score_[0]
    upper = lib.GradientBoostingRegressor(loss="quantile", alpha=0.9, **options)
    ceiling = upper.fit(X_train, y_train).predict(X_test)
    return [1 - curve[-1] / y.var(), -lib.mean_pinball_loss(y_test, ceiling, alpha=0.9) / y.std()]


def pruning_a_tree(lib):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    tree = lib.DecisionTreeClassifier(criterion="gini", random_state=0)
    path = tree.cost_complexity_pruning_path(X, y)
    space = {"ccp_alpha": loguniform(1e-3, path.ccp_alphas[-2]), "min_samples_leaf": [1, 5]}
    search = lib.RandomizedSearchCV(tree, space, n_iter=6, random_state=0, n_jobs=-1).fit(X, y)
    assert search.best_estimator_.get_n_leaves() < tree.fit(X, y).get_n_leaves()
    return [search.best_score_]


def comparing_networks(lib):
    X, y = datasets.make_moons(400, noise=0.25, random_state=0)
    X_train, X_test, y_train, y_test = lib.train_test_split(X, y, test_size=0.5, random_state=0)
    settings = [
        {"solver": "lbfgs", "alpha": 0.3},
        {"solver": "sgd", "momentum": 0.9, "nesterovs_momentum": True, "learning_rate_init": 0.2},
        {"solver": "adam", "learning_rate_init": 0.03, "beta_1": 0.8},
    ]
    scores = []
    for options in settings:
        network = lib.MLPClassifier((16, 8), max_iter=60, random_state=1, **options)
        model = make_pipeline(lib.StandardScaler(), network).fit(X_train, y_train)
        assert [layer.shape for layer in network.coefs_] == [(2, 16), (16, 8), (8, 1)]
        scores.append(lib.roc_auc_score(y_test, model.predict_log_proba(X_test)[:, 1].clip(-99)))
    return scores


def choosing_the_clusters(lib):
    X, truth = datasets.make_blobs(400, centers=4, cluster_std=1.2, random_state=1)
    scores = []
    for count in (2, 4):
        model = lib.KMeans(n_clusters=count, n_init=4, algorithm="elkan", verbose=0, random_state=0)
        labels = model.fit_predict(X)
        assert model.cluster_centers_.shape == (count, 2)
        scores += [lib.silhouette_score(X, labels), lib.adjusted_rand_score(truth, labels)]
    return scores


def stacking_and_learning_curves(lib):
    X, y = datasets.load_wine(return_X_y=True)
    near = lib.KNeighborsClassifier(7, weights="distance", algorithm="ball_tree", leaf_size=20)
    near = make_pipeline(lib.StandardScaler(), near)
    bag = lib.BaggingClassifier(lib.DecisionTreeClassifier(), 15, n_jobs=1, random_state=0)
    stack = lib.StackingClassifier([("near", near), ("bag", bag)], cv=3, n_jobs=1)
    folds = lib.ShuffleSplit(n_splits=3, test_size=0.3, random_state=0)
    sizes, _, test = lib.learning_curve(near, X, y, cv=folds, train_sizes=[0.3, 1.0], n_jobs=-1)
    assert sizes.tolist() == [37, 124]
    return [lib.cross_val_score(stack, X, y, cv=folds, n_jobs=-1).mean(), *test.mean(1)]


def claims_over_time(lib):
    random = np.random.default_rng(0)
    X, exposure = random.normal(size=(900, 3)), random.uniform(0.2, 1, 900)
    counts = random.poisson(exposure * np.exp(0.7 * X[:, 0]))
    amounts = random.gamma(counts, np.exp(0.4 * X[:, 1]))
    scores = []
    for model, y in [
        (lib.PoissonRegressor(alpha=1e-4, solver="newton-cholesky"), counts / exposure),
        (lib.TweedieRegressor(power=1.5, alpha=0.01, solver="newton-cholesky"), amounts / exposure),
    ]:
        for train, test in lib.TimeSeriesSplit(2, gap=10).split(X):
            model.fit(X[train], y[train], sample_weight=exposure[train])
            scores.append(model.score(X[test], y[test], sample_weight=exposure[test]))
    return scores


# How far below scikit-learn's a score may be: little for one model by two solvers, and more where
# the random draws or the bins differ.
SAME, SAMPLED = 0.005, 0.02
PROGRAMS = {
    regularisation_paths: SAME,
    tuning_a_pipeline: SAME,
    columns_of_mixed_types: SAME,
    forest_importances: SAMPLED,
    boosted_intervals: SAMPLED,
    pruning_a_tree: SAMPLED,
    comparing_networks: SAMPLED,
    choosing_the_clusters: SAME,
    stacking_and_learning_curves: SAMPLED,
    claims_over_time: SAME,
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning:sklearn")
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_program_reaches_scikit_learn_s_scores(program):
    theirs = program(SimpleNamespace(**{name: found[0] for name, found in THEIRS.items()}))
    ours = program(SimpleNamespace(**{name: OURS[name] for name in THEIRS}))
    assert (np.array(ours) >= np.array(theirs) - PROGRAMS[program]).all(), (ours, theirs)

"""Everything public gives on a GPU what it gives on the CPU, and leaves tensors there.

The lists come from the package's exports, so an addition is tested, or fails for want of a case.
"""

import inspect
import json
import tempfile
from collections.abc import Iterator

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from typer.testing import CliRunner

import torchml
from tests.export.serving import run
from tests.tiny_bert import tiny_bert
from torchml.auto.search import families
from torchml.cli.commands import app
from torchml.core.tensors import to_numpy

pytestmark = pytest.mark.cuda

PUBLIC = {name: getattr(torchml, name) for name in torchml.__all__}
ESTIMATORS = [n for n, k in PUBLIC.items() if isinstance(k, type) and issubclass(k, BaseEstimator)]
EXCEPTIONS = [n for n, k in PUBLIC.items() if isinstance(k, type) and issubclass(k, Exception)]
SPLITTERS = [n for n, k in PUBLIC.items() if k.__module__.startswith("sklearn.")]
ON_THE_HOST = ["FeatureBuilder", "TableCleaner"]
ESTIMATORS = [name for name in ESTIMATORS if name not in ON_THE_HOST]
QUICK = {"n_estimators": 2, "max_depth": 3, "models": ["lasso"], "folds": 2, "min_samples_leaf": 3}
QUICK |= {"epochs": 1, "model": tiny_bert(), "n_components": 2, "hidden_layer_sizes": [4]}
QUICK |= {"alphas": [0.01, 0.1], "Cs": [0.1, 1]}
NEED_MORE_THAN_A_TABLE = ("choose", "choose_threshold", "diagnose", "nearest", "vectors")
ARGUMENTS = {"column": 0, "points": 3}


def make(name, device, **options):
    if name == "GridSearchCV":
        return torchml.GridSearchCV(make("Lasso", device), {"alpha": [0.01, 0.1]}, cv=2)
    if name == "RandomizedSearchCV":
        return PUBLIC[name](make("Lasso", device), {"alpha": [0.01, 0.1]}, n_iter=2, cv=2)
    if name == "ConformalRegressor":
        return PUBLIC[name](make("Lasso", device), cv=2)
    if name.startswith("Stacking"):
        member = make(name.replace("Stacking", "DecisionTree"), "auto")
        return PUBLIC[name]([("tree", member)], cv=2, device=device)
    known = inspect.signature(PUBLIC[name]).parameters
    options = ({"tol": 1e-9} if "eps" in known else {}) | options  # paths are loose by default
    options = {"max_iter": 2} | options if name.startswith(("MLP", "TabularNet")) else options
    return PUBLIC[name](device=device, **{k: v for k, v in QUICK.items() if k in known} | options)


def results(model, X, y):
    """Every fitted attribute, and what every public method returns."""
    found, given = {}, ARGUMENTS | {"X": X, "y": y}
    for name in dir(model):
        if name.startswith(
            ("_", "set_", "get_", "fit", "plot", "report", "to_module")
        ) or not hasattr(model, name):
            continue
        if isinstance(model, torchml.AutoModel) and name in NEED_MORE_THAN_A_TABLE:
            continue
        if name in ("embedding", "nearest"):
            if isinstance(model, torchml.WordEmbedder):
                found[name] = model.embedding()
            elif not hasattr(model, "components_"):
                found[name] = model.embedding(model.state_.embedded[0])
            continue
        if name == "inverse_transform":
            value = model.inverse_transform(model.transform(X))
        elif inspect.ismethod(value := getattr(model, name)):
            value = value(
                **{k: given[k] for k in inspect.signature(value).parameters if k in given}
            )
        elif not name.endswith("_") or name in ("n_iter_", "refit_time_", "summary_", "state_"):
            continue
        found[name] = list(value) if isinstance(value, Iterator) else value
    return found


def assert_alike(found, wanted, gpu, name=""):
    if isinstance(wanted, dict | pd.DataFrame):
        assert list(found) == list(wanted)
        for key in (k for k in wanted if not str(k).endswith(("time", "seconds"))):
            assert_alike(found[key], wanted[key], gpu, f"{name} {key}")
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair, gpu, name)
    elif scipy.sparse.issparse(wanted):
        assert_alike(found.toarray(), wanted.toarray(), gpu, name)
    elif not isinstance(wanted, BaseEstimator):
        assert isinstance(found, torch.Tensor) == isinstance(wanted, torch.Tensor), name
        if isinstance(wanted, torch.Tensor):
            assert (found.device, found.dtype) == (gpu, wanted.dtype), name
        if to_numpy(wanted).dtype.kind == "O":
            assert_array_equal(to_numpy(found).astype(str), to_numpy(wanted).astype(str), name)
        elif to_numpy(wanted).dtype.kind == "f":
            assert_allclose(to_numpy(found), to_numpy(wanted), 2e-4, 2e-4, err_msg=name)
        else:
            assert_array_equal(to_numpy(found), to_numpy(wanted), err_msg=name)


@pytest.fixture
def table(random):
    X = torch.tensor(random.normal(size=(90, 4)), dtype=torch.float32)
    return X, (X[:, 0] - X[:, 1] + torch.tensor(random.normal(size=90))).exp().clamp(max=9)


def target_for(model, y):
    return y.clamp(max=2).long() if hasattr(model, "predict_proba") and is_classifier(model) else y


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_on_tensors(gpu, table, name, tmp_path):
    X, y, weights = table[0], target_for(make(name, "cpu"), table[1]), torch.arange(90) % 4
    # The simulated device holds no sparse tensors. The next test has SciPy's as output.
    dense = {"sparse_output": False} if hasattr(make(name, "cpu"), "sparse_output") else {}
    wanted = results(make(name, "cpu", **dense).fit(X, y, weights), X, y)
    X, y, weights = (values.to(gpu) for values in (X, y, weights))
    model = make(name, "auto", **dense).fit(X, y, weights)
    assert_alike(results(model, X, y), wanted, gpu)

    torchml.save(model, tmp_path / "model")
    use = "predict" if hasattr(model, "predict") else "transform"
    for device in ("cuda", "cpu"):
        loaded = torchml.load(tmp_path / "model", device)
        assert_alike(getattr(loaded, use)(X), wanted[use], gpu)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_on_a_raw_table(gpu, houses, name):
    X, y = (
        houses[0],
        target_for(make(name, "cpu"), torch.tensor(houses[1].to_numpy()) / 2e5).numpy(),
    )
    if name != "AutoModel" and not getattr(PUBLIC[name], "_takes_text", False):
        X = pd.DataFrame(torchml.TableEncoder(device="cpu").fit_transform(X)[:, :9])
    found, wanted = (results(make(name, d).fit(X, y), X[:9], y[:9]) for d in ("cuda", "cpu"))
    assert_alike(found, wanted, gpu)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("GradientBoostingRegressor", {"loss": loss}) for loss in ("huber", "gamma")),
        ("GradientBoostingRegressor", {"loss": "quantile", "quantile": 0.7}),
        ("GradientBoostingRegressor", {"loss": lambda raw, y: (raw - y).abs()}),
        ("GradientBoostingRegressor", {"monotonic_cst": [1, -1, 0, 0], "max_leaf_nodes": 4}),
        ("GradientBoostingClassifier", {"early_stopping": True, "class_weight": "balanced"}),
        ("GradientBoostingRegressor", {"warm_start": True, "subsample": 0.5}),
        ("RandomForestRegressor", {"oob_score": True, "n_estimators": 25, "max_depth": 1}),
        ("RandomForestClassifier", {"warm_start": True, "max_depth": None}),
        ("LogisticRegression", {"l1_ratio": 0.5, "fit_intercept": False}),
        ("LogisticRegression", {"solver": "gd", "tol": 0.1, "class_weight": "balanced"}),
        ("ElasticNet", {"solver": "sgd", "tol": 0.5, "batch_size": 45, "random_state": 0}),
        ("Lasso", {"positive": True, "alpha": 0.01}),
        ("MLPClassifier", {"early_stopping": True, "activation": "tanh"}),
        ("MLPClassifier", {"solver": "lbfgs"}),
        ("MLPRegressor", {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "max_iter": 14}),
        ("KMeans", {"init": "random", "n_init": 3}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_options_that_take_another_path(gpu, table, name, options, is_sparse):
    X, y = table[0].clamp(min=0).numpy(), target_for(make(name, "cpu"), table[1]).numpy()
    outputs = []
    for device in ("cuda", "cpu"):
        model = make(name, device, **options)
        X = scipy.sparse.csr_array(X) if is_sparse and get_tags(model).input_tags.sparse else X
        if "warm_start" in options:
            model.fit(X, y).set_params(n_estimators=3)
        outputs.append(getattr(model.fit(X, y), "predict_proba", model.predict)(X))
    assert_alike(*outputs, gpu)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("StepwiseRegression", {"criterion": "cv", "cv": 2}, (90, 4)),
        ("BayesianRidge", {"max_iter": 5}, (6, 20)),
        ("RidgeCV", {"cv": 2}, (6, 20)),
        ("LassoCV", {"cv": 2, "tol": 1e-9}, (8, 20)),
    ],
    ids=["stepwise", "bayesian", "ridge", "lasso"],
)
def test_inner_folds_and_wide_tables(gpu, random, name, options, shape):
    X = random.normal(size=shape)
    y = X[:, 0] + X[:, 1] ** 2
    assert_alike(*(make(name, d, **options).fit(X, y).predict(X) for d in ("cuda", "cpu")), gpu)


def test_a_nan_with_its_sign_bit_set_is_missing_too(gpu, table):
    X, y = table[0].abs().where(table[0] > -0.5, -np.nan), table[1]
    assert X.signbit().any()
    found, wanted = (make("DecisionTreeRegressor", d).fit(X, y).predict(X) for d in ("cuda", "cpu"))
    assert_array_equal(found, wanted)


@pytest.mark.parametrize("penalty", [0, 0.5])
def test_a_search_on_wide_sparse_rows(gpu, random, penalty):
    X = scipy.sparse.random_array((90, 300), density=0.03, format="csr", random_state=random)
    y, grid = X.sum(1) > 4.5, {"C": [1, 3]}
    searches = (
        torchml.GridSearchCV(make("LogisticRegression", d, l1_ratio=penalty), grid, cv=2)
        for d in ("cuda", "cpu")
    )
    assert_alike(*(search.fit(X, y).predict_proba(X) for search in searches), gpu)


@pytest.mark.parametrize(
    "encoder", [pytest.param("ids", marks=pytest.mark.slow), "text", "tags", "words"]
)
def test_table_encoders_within_a_search(gpu, houses, encoder):
    scores = []
    for device in ("cuda", "cpu"):
        steps = make("TableEncoder", device, encoders={"roof": encoder}), make("Ridge", device)
        scores.append(torchml.cross_validate(make_pipeline(*steps), *houses, cv=2)["test_score"])
    assert_allclose(*scores, atol=0.01)


def validated(X, y):
    model = make_pipeline(torchml.StandardScaler(device=X.device), make("Ridge", X.device))
    return torchml.cross_validate(model, X, y, cv=torchml.KFold(3), return_train_score=True)


def compared(X, y):
    ids = torch.cat([X[:, :2].mul(3).round(), X[:, 2:]], dim=1)
    options = {"categorical": [0, 1], "models": ["linear", "knn"], "folds": 3, "device": X.device}
    return torchml.compare_encodings(ids, y, encodings=["target"], **options).results["score"]


def exported(X, y):
    with tempfile.TemporaryDirectory() as folder:
        torchml.export_onnx(make("Ridge", X.device).fit(X, y), path := f"{folder}/model.onnx")
        return run(onnx.load(path), pd.DataFrame(X.cpu().numpy()).add_prefix("x"))[0]


CALLS = {
    "export_onnx": exported,
    "TableCleaner": lambda X, y: torchml.TableCleaner().fit_transform(X, y),
    "FeatureBuilder": lambda X, y: torchml.FeatureBuilder(cycles={"x0": 3}).fit_transform(X, y),
    "explore": lambda X, y: len(torchml.explore(X).findings),
    "compare_encodings": compared,
    "find_unusual_cells": lambda X, y: len(
        torchml.find_unusual_cells(make("Ridge", X.device).fit(X, y), X)
    ),
    "KFold": lambda X, y: list(torchml.KFold(3).split(X)),
    "cross_validate": validated,
    "cross_val_score": lambda X, y: torchml.cross_val_score(
        make("Ridge", X.device), X, y, groups=y.long(), cv=torchml.GroupKFold(3)
    ),
    "cross_val_predict": lambda X, y: torchml.cross_val_predict(make("Ridge", X.device), X, y),
    "learning_curve": lambda X, y: torchml.learning_curve(make("Ridge", X.device), X, y, cv=2),
    "permutation_importance": lambda X, y: torchml.permutation_importance(
        make("Ridge", X.device).fit(X, y), X, y, random_state=0
    ),
    "train_test_split": lambda X, y: torchml.train_test_split(X, y, stratify=y > 1, random_state=0),
}


@pytest.mark.parametrize(
    "name",
    sorted(PUBLIC.keys() - {*ESTIMATORS, *EXCEPTIONS, *SPLITTERS, "save", "load", "read_table"}),
)
def test_functions(gpu, table, name):
    assert_alike(CALLS[name](*(values.to(gpu) for values in table)), CALLS[name](*table), gpu)


@pytest.mark.parametrize("target", ["price", "expensive"])
def test_the_whole_workflow(gpu, houses, target, tmp_path, monkeypatch):
    monkeypatch.setattr(families.FAMILIES["forest"], "trees", 2)
    monkeypatch.setattr(families.FAMILIES["forest"], "first_trees", 1)
    monkeypatch.setattr("torchml.auto.search.families.boosters._MOST_ROUNDS", 4)
    # Each device has its own solver, and they meet only at the optimum.
    monkeypatch.setattr("torchml.auto.search.families.linear._LOGISTIC_TOL", 1e-9)
    monkeypatch.chdir(tmp_path)
    X, y = houses
    if target == "expensive":  # classes that overlap, or an unpenalised model would have no minimum
        X, y = X[["area", "roof"]], y > y.median()
    X.assign(**{target: y}).to_csv("a.csv", index=False)

    def run(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    boards, predictions = {}, {}
    for device in ("cuda:0", "cpu"):
        fit = ("fit", "a.csv", "--target", target, "--folds", "2", "--json", "--device", device)
        summary = json.loads(run(*fit))
        assert summary["device"] == device
        boards[device] = {e["model"]: e["cv_score"] for e in summary["leaderboard"]}
        run("predict", "torchml-output", "a.csv", "--out", "p.csv", "--device", device)
        predictions[device] = pd.read_csv("p.csv").iloc[:, -1]
    assert boards["cuda:0"] == pytest.approx(boards["cpu"], abs=2e-3)
    assert boards["cpu"].keys() == {
        "linear",
        "lasso",
        "ridge",
        "elastic-net",
        "forest",
        "boosting",
        "baseline",
        "ensemble",
    }
    assert np.allclose(*predictions.values(), 2e-3, 2e-3)

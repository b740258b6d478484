import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline

import torchml
from tests.tiny_bert import tiny_bert
from torchml import TableEncoder, load, save
from torchml.base.serialization import model_file
from torchml.core.errors import InputError

RELEASED = Path(__file__).parents[1] / "released"
LINEAR = ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "LogisticRegression"]
LINEAR += ["RidgeCV", "BayesianRidge", "PoissonRegressor", "StepwiseRegression"]
LINEAR += ["GammaRegressor", "TweedieRegressor"]
SMALL_LINEAR = [
    torchml.LassoCV(alphas=3),
    torchml.ElasticNetCV(alphas=3, l1_ratio=[0.9, 1]),
    torchml.LogisticRegressionCV(Cs=2, cv=2),
    torchml.OrdinalRegression(["dear", "cheap"], alpha=0.1),
    torchml.PolynomialRegression(alpha=1),
]
TREES = [name for name, home in torchml._HOMES.items() if ".trees." in home]
SMALL = {"hidden_layer_sizes": [3], "epochs": 1}
ENCODERS = {
    "OneHotEncoder": torchml.OneHotEncoder(min_frequency=9, sparse_output=True),
    "OrdinalEncoder": torchml.OrdinalEncoder(),
    "MultiHotEncoder": torchml.MultiHotEncoder(min_frequency=9),
    "TargetEncoder": torchml.TargetEncoder(),
    "SVDEmbedder": torchml.SVDEmbedder(2),
    "NeuralEmbedder": torchml.NeuralEmbedder(2, **SMALL),
    "NeuralEmbedder-prediction": torchml.NeuralEmbedder(2, output="prediction", **SMALL),
    "BagOfWords": torchml.BagOfWords(max_features=5),
    "WordEmbedder": torchml.WordEmbedder(2, max_words=9, epochs=1),
    "TextEmbedder": torchml.TextEmbedder(tiny_bert()),
    "TableEncoder": TableEncoder(encoders={"garage": "text", "roof": "tags", "postcode": "svd"}),
}
MODELS = {
    **{
        name: make_pipeline(encoder, torchml.DecisionTreeRegressor(max_depth=3))
        for name, encoder in ENCODERS.items()
    },
    **{
        name: make_pipeline(
            TableEncoder(max_categories=3, sparse_output="Class" in name), getattr(torchml, name)()
        )
        for name in ("KNeighborsRegressor", "KNeighborsClassifier")
    },
    **{
        n: make_pipeline(TableEncoder(), torchml.StandardScaler(), getattr(torchml, n)())
        for n in LINEAR
    },
    **{
        type(model).__name__: make_pipeline(TableEncoder(max_categories=3), model)
        for model in SMALL_LINEAR
    },
    "Ridge-sgd": make_pipeline(
        TableEncoder(), torchml.Ridge(solver="sgd", random_state=0, tol=0.1)
    ),
    **{
        name: getattr(torchml, name)(
            max_depth=2, **({} if "Decision" in name else {"n_estimators": 4})
        )
        for name in TREES
    },
    **{
        name: make_pipeline(TableEncoder(), getattr(torchml, name)(3, max_iter=5))
        for name in ("MLPRegressor", "MLPClassifier")
    },
    **{
        name: getattr(torchml, name)(3, n_members=2, max_iter=2)
        for name in ("TabularNetRegressor", "TabularNetClassifier")
    },
    "KMeans": make_pipeline(TableEncoder(), torchml.KMeans(3), torchml.Ridge()),
    "GridSearchCV": torchml.GridSearchCV(
        torchml.DecisionTreeRegressor(),
        [{"max_depth": np.array([1, 2])}, {"max_features": ("sqrt", None), "max_depth": [3]}],
        cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    ),
    "RandomizedSearchCV": torchml.RandomizedSearchCV(
        torchml.DecisionTreeRegressor(), {"max_depth": [1, 2, 3]}, n_iter=2, cv=2
    ),
    "BaggingRegressor": torchml.BaggingRegressor(
        make_pipeline(TableEncoder(max_categories=3), torchml.Ridge()), 2
    ),
    "BaggingClassifier": torchml.BaggingClassifier(
        torchml.DecisionTreeClassifier(max_depth=2), 2, max_features=0.7
    ),
    "StackingRegressor": torchml.StackingRegressor(
        [("tree", torchml.DecisionTreeRegressor(max_depth=2)), ("none", "drop")], cv=2
    ),
    "StackingClassifier": torchml.StackingClassifier(
        [("tree", torchml.DecisionTreeClassifier(max_depth=2))], cv=2
    ),
    "ConformalRegressor": torchml.ConformalRegressor(torchml.DecisionTreeRegressor(max_depth=2)),
    "AutoModel": torchml.AutoModel(models=["lasso"], folds=3, log_target=True),
    "TableCleaner": make_pipeline(
        torchml.TableCleaner(
            merge={"roof": {"thatch": "tile"}},
            missing={"bedrooms": 7},
            orders={"garage": ["None", "detached", "attached"]},
        ),
        TableEncoder(max_categories=3),
        torchml.Ridge(),
    ),
    "AutoModel-features": torchml.AutoModel(
        models=["ridge"],
        folds=3,
        features=torchml.FeatureBuilder(
            dates={"sold": "quarter"},
            cycles={"sold": "year"},
            lags={"price": 2},
            rolling={"area": 3},
            time="sold",
            formulas={"share": "area / plot"},
            indicators={"plain": "roof in ['tile'] or built is missing and not bedrooms > 2"},
            pool={"postcode": 30, "garage": {"some": ["attached", "detached"]}},
            drop=["built"],
        ),
    ),
    "AutoModel-ensemble": torchml.AutoModel(models=["knn", "tree"], folds=3),
}


def fitted(name, houses):
    X, y = houses
    classify = any(word in name for word in ("Classifier", "Logistic", "OrdinalRegression"))
    return clone(MODELS[name]).fit(X, np.where(y > y.median(), "dear", "cheap") if classify else y)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def parts_of(model):
    return [step for _, step in model.steps] if hasattr(model, "steps") else [model]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, houses, path):
    model = fitted(name, houses)
    save(model, path)
    loaded = load(path)
    assert_array_equal(outputs(loaded, houses[0]), outputs(model, houses[0]))
    assert_array_equal(loaded.predict(houses[0]), model.predict(houses[0]), strict=True)
    for own in parts_of(model) + parts_of(loaded):  # so that nothing else can have been lost
        assert vars(own).keys() - own.get_params(deep=False).keys() == {"state_"}
    assert repr(loaded) == repr(model)
    if name == "AutoModel":
        pd.testing.assert_frame_equal(loaded.leaderboard_, model.leaderboard_)
    if name == "GridSearchCV":
        np.testing.assert_equal(loaded.cv_results_, model.cv_results_)


@pytest.mark.parametrize(
    "columns", [{"rooms"}, pd.Index(["rooms"]), pd.Series({"area": False, "rooms": True})]
)
def test_columns_given_as_a_set_or_by_pandas_come_back(columns, path):
    X, y = pd.DataFrame({"area": 1.0, "rooms": [1, 2, 3]}), [5, 1, 5]
    save(torchml.DecisionTreeRegressor(max_depth=1, categorical_features=columns), path)
    loaded = load(path)
    assert repr(loaded.categorical_features) == repr(columns)
    assert loaded.fit(X, y).predict(X).tolist() == y


def test_a_bfloat16_parameter_comes_back(path):
    save(torchml.KMeans(2, init=torch.tensor([[0.5], [3]], dtype=torch.bfloat16)), path)
    assert load(path).init.tolist() == [[0.5], [3]]


@pytest.mark.parametrize(
    "file",
    sorted(RELEASED.glob("format-?/*.safetensors")),
    ids=lambda file: f"{file.parent.name}-{file.stem}",
)
def test_files_of_every_format_version_still_predict_the_same(file):
    rows = torchml.read_table(RELEASED / "rows.csv")
    expected = json.loads((file.parent / "expected.json").read_text())[file.stem]
    assert_allclose(outputs(load(file), rows), expected, rtol=1e-9)


def test_the_current_format_has_a_released_file_of_every_model():
    folder = RELEASED / f"format-{model_file.FORMAT_VERSION}"
    assert {file.stem for file in folder.glob("*.safetensors")} == set(MODELS)


def test_a_model_saved_from_a_gpu_loads_without_one(houses, path):
    model = fitted("RandomForestRegressor", houses)
    expected = model.predict(houses[0])
    save(model.set_params(device=torch.device("cuda:3")), path)
    assert_array_equal(load(path, device="cpu").predict(houses[0]), expected)


def test_another_library_s_estimator_is_refused_and_nothing_is_written(path):
    with pytest.raises(InputError, match="cannot hold sklearn.linear_model._ridge.Ridge"):
        save(make_pipeline(TableEncoder(), linear_model.Ridge()), path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: good[:-9], "truncated"),
        (lambda good: good[:40], "truncated"),
        (lambda good: b"", "not a torchml model file"),
        (lambda good: pickle.dumps([1, 2, 3]), "not a torchml model file"),
        (lambda good: safetensors.torch.save({"w": torch.ones(1)}), "not a torchml model"),
        (lambda good: good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (lambda good: good.replace(b'format":"2"', b'format":"9"'), "newer torchml"),
    ],
)
def test_a_spoilt_file_gets_a_clear_error(spoil, message, houses, path):
    path.write_bytes(spoil(model_file.to_bytes(fitted("Ridge", houses))))
    with pytest.raises(InputError, match=message):
        load(path)


@pytest.mark.parametrize("name", ["read_table", "pathlib.Path", "sklearn.Ridge"])
def test_only_listed_classes_are_built(name, path, monkeypatch):
    node = {"is": "estimator", "class": name, "params": {}, "state": {}}
    monkeypatch.setattr(model_file, "encode", lambda model: (node, {}))
    save(torchml.Ridge(), path)
    with pytest.raises(InputError, match="which torchml does not have"):
        load(path)


@pytest.mark.parametrize(("part", "value"), [("left", 0), ("left", 99), ("feature", 99)])
def test_a_tree_that_points_outside_itself_is_refused(part, value, houses, path):
    model = fitted("DecisionTreeRegressor", houses)
    getattr(model.state_.forest, part)[0] = value
    save(model, path)
    with pytest.raises(InputError, match="do not fit together"):
        load(path)


def test_a_state_of_another_estimator_is_refused(houses, path):
    model = fitted("DecisionTreeRegressor", houses)
    model.state_ = fitted("Ridge", houses)[-1].state_
    save(model, path)
    with pytest.raises(InputError, match="do not fit together"):
        load(path)


def test_the_folder_of_a_fit_is_opened(tmp_path):
    save(torchml.Ridge(3), tmp_path / "model.safetensors")
    assert load(tmp_path).alpha == 3


def test_the_form_of_a_transformer_s_output_is_kept(path):
    X = pd.DataFrame({"area": [1.0, 3.0]})
    save(torchml.StandardScaler().set_output(transform="pandas").fit(X), path)
    assert load(path).transform(X).to_dict("list") == {"area": [-1, 1]}


@pytest.mark.parametrize(
    "items",
    [
        [f"{number} \u00e9\U0001f600\ud800\0" for number in range(40)] + ["", ""],
        [""] * 40,
        [2**62 + number for number in range(40)],
        [2**64 + number for number in range(40)],
        [0.1, np.inf, -0.0] * 20,
        [1, 1.0, True, None, "1"] * 9,
    ],
)
def test_long_lists_come_back_with_their_types(items, path):
    grid = {"list": items, "tuple": tuple(items), "dict": dict(enumerate(items))}
    save(torchml.GridSearchCV(torchml.Ridge(), grid | {"array": np.array(items, object)}), path)
    loaded = load(path).param_grid
    assert repr(loaded.pop("array").tolist()) == repr(items)
    assert repr(loaded) == repr(grid)


def test_levels_are_stored_once_and_outside_the_manifest(path, random):
    ids = pd.DataFrame({"id": [f"id{number:060}" for number in range(5000)]})
    members = [
        (kind, make_pipeline(TableEncoder(encoders={"id": kind}), torchml.Ridge()))
        for kind in ("target", "ordinal")
    ]
    save(torchml.StackingRegressor(members, cv=2).fit(ids, random.normal(size=5000)), path)
    content = path.read_bytes()
    assert content.count(ids["id"][4321].encode()) == 1
    assert int.from_bytes(content[:8], "little") < 30_000

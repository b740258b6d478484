"""What holds for every way of encoding a column."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import torchml
from tests.tiny_bert import tiny_bert
from torchml.core.errors import InputError
from torchml.preprocess.compose import recipes

QUICK = {"NeuralEmbedder": {"epochs": 2}, "WordEmbedder": {"epochs": 1}}
OTHERS = {"FeatureBuilder", "StandardScaler", "TableCleaner", "TableEncoder", "find_unusual_cells"}
PUBLIC = [
    name for name, home in torchml._HOMES.items() if ".preprocess." in home and name not in OTHERS
]


@pytest.fixture(params=[*PUBLIC, *recipes.RECIPES])
def encoder(request, monkeypatch):
    name, local = request.param, {"model": tiny_bert()}
    if name in PUBLIC:
        return getattr(torchml, name)(**(local if name == "TextEmbedder" else QUICK.get(name, {})))
    monkeypatch.setitem(recipes.RECIPES, "sentences", [(torchml.TextEmbedder, local)])
    return torchml.TableEncoder(encoders={"shop": name})


def dense(rows):
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


def test_rows_are_encoded_by_value_alone_and_alike_after_saving(encoder, random, tmp_path):
    shops = random.choice(["old mill|inn", "red inn", "new mill", "the docks|inn", None], 120)
    X = pd.DataFrame({"shop": shops, "day": random.choice(["Mon am", "Tue pm", "Sun noon"], 120)})
    before, y = X.copy(), pd.factorize(shops)[0] + random.normal(size=120)
    rows = dense(encoder.fit(X, y).transform(X))
    assert rows.shape == (120, len(set(encoder.get_feature_names_out())))
    assert len(np.unique(np.nan_to_num(rows, nan=-1).round(6), axis=0)) >= 10
    pd.testing.assert_frame_equal(X, before)

    turned = X[["day", "shop"]][::-1].astype("category")
    assert_allclose(dense(encoder.transform(turned)), rows[::-1], atol=1e-5)
    assert_allclose(dense(encoder.transform(X[5:6])), rows[5:6], atol=1e-5)

    odd = pd.DataFrame({"shop": ["§", "¶", None, np.nan, pd.NA], "day": "Mon"})
    found = dense(encoder.transform(odd))
    assert_allclose(found, found[[0, 0, 2, 2, 2]], atol=1e-6)
    assert np.isfinite(found).all() or isinstance(encoder, torchml.OrdinalEncoder)

    torchml.save(encoder, tmp_path / "encoder")
    assert_array_equal(dense(torchml.load(tmp_path / "encoder").transform(X)), rows)


def coin_flips(random, per_level):
    X = pd.DataFrame({"id": random.integers(0, 4000 // per_level, 4000).astype(str)})
    return X.assign(kind=random.choice(list("abc"), 4000)), random.integers(0, 2, 4000)


@pytest.mark.parametrize(
    "per_level", [4, *(pytest.param(rows, marks=pytest.mark.slow) for rows in (1, 30))]
)
@pytest.mark.parametrize(
    "supervised",
    [
        torchml.TargetEncoder(smooth=1),
        torchml.NeuralEmbedder(),
        torchml.TableEncoder(encoders={"id": "ids"}),
        torchml.TableEncoder(encoders={"id": "text"}),
    ],
    ids=["target", "neural", "ids", "text"],
)
def test_the_next_model_cannot_read_coin_flips_off_the_encoding(random, supervised, per_level):
    X, y = coin_flips(random, per_level)
    rows = supervised.fit_transform(X, y)
    model = torchml.LogisticRegression(C=1e4, tol=1e-5).fit(rows, y)
    assert roc_auc_score(y, model.decision_function(rows)) < 0.6


def test_that_check_does_fail_without_cross_fitting(random):
    X, y = coin_flips(random, 4)
    rows = torchml.TargetEncoder(smooth=1).fit(X, y).transform(X)
    assert roc_auc_score(y, rows[:, 0]) > 0.7


@pytest.mark.parametrize("name", ["tags", "text"])
def test_a_summary_of_few_terms_fits_coin_flips_no_better_than_its_components(random, name):
    terms = [f"t{number}" for number in range(15)]
    X = pd.DataFrame({"cell": ["|".join(random.choice(terms, 4)) for _ in range(1000)]})
    y = random.integers(0, 2, 1000)
    both = torchml.TableEncoder(encoders={"cell": name}).fit_transform(X, y)
    scores = [torchml.LinearRegression().fit(Z, y).score(Z, y) for Z in (both, both[:, :-1])]
    assert scores[0] == pytest.approx(scores[1], abs=2e-3)


def test_a_column_named_as_categorical_is_not_taken_for_lists():
    X = pd.DataFrame({"name": [f"{a}, {b}" for a in "ABCDE" for b in "vwxyz"] * 4})
    assert torchml.TableEncoder().fit(X).encoders_ == {"name": "multi-hot"}
    assert torchml.TableEncoder(categorical="name").fit(X).encoders_ == {"name": "native"}


@pytest.mark.parametrize("count", [3000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "encoder_of_ids", [torchml.TableEncoder(encoders="target"), torchml.TargetEncoder()], ids=repr
)
def test_many_ids_are_saved_once_and_outside_the_header(encoder_of_ids, count, random, tmp_path):
    X = pd.DataFrame({"id": [f"user-{number:07}" for number in range(count)]})
    fitted = clone(encoder_of_ids).fit(X, random.normal(size=count))
    torchml.save(fitted, tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert int.from_bytes(content[:8], "little") < 8000  # the length of the JSON header
    assert content.count(b"user-0002999") == 1
    assert_array_equal(torchml.load(tmp_path / "model").transform(X[-9:]), fitted.transform(X[-9:]))


@pytest.mark.parametrize(
    ("encoder", "mark"),
    [
        (torchml.OneHotEncoder(), "_"),
        (torchml.MultiHotEncoder(), "_"),
        (torchml.TableEncoder(), "="),
    ],
    ids=repr,
)
def test_outputs_whose_names_would_be_equal_get_distinct_ones(encoder, mark):
    X = pd.DataFrame({"unit": [f"price{mark}band"], f"unit{mark}price": ["band"]})
    name = f"unit{mark}price{mark}band"
    assert list(encoder.fit(X).get_feature_names_out()) == [name, f"{name} (2)"]


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (torchml.TargetEncoder(target_type="binary"), "y has 3 classes"),
        (torchml.TableEncoder(target_type="binary"), "y has 3 classes"),
        (torchml.WordEmbedder(8, vectors="glove.txt"), "leave out 'n_components'"),
    ],
)
def test_an_argument_that_cannot_apply_is_refused(encoder, message):
    with pytest.raises(InputError, match=message):
        encoder.fit(pd.DataFrame({"shop": list("abc")}), [0, 1, 2])


def test_a_frame_step_passes_on_the_names_that_it_is_given():
    builder = torchml.FeatureBuilder(formulas={"sum": "x0 + x1"}, drop=["x0"]).fit(np.eye(2))
    assert list(builder.get_feature_names_out(["a", "b"])) == ["b", "sum"]

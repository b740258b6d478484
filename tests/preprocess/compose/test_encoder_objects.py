"""A column's encoder may be a name with a size, or an object."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import torchml
from tests.export.serving import assert_served_alike, with_surprises
from torchml import InputError, OrdinalEncoder, SVDEmbedder, TableEncoder, TargetEncoder

SIZES = ["S", "M", "L"]


@pytest.fixture
def sales(random):
    shop, item = random.integers(12, size=(2, 400))
    X = pd.DataFrame({"shop": shop, "item": item}).map("level {}".format)
    X = X.assign(size=random.choice(SIZES, 400), box=random.choice(SIZES, 400))
    return X, shop + 3 * (X["size"] == "L") + random.normal(size=400)


def test_each_column_gets_its_own_size(sales):
    encoder = TableEncoder("ordinal", encoders={"shop": "svd:3", "item": SVDEmbedder(2)})
    names = ["shop_0", "shop_1", "shop_2", "item_0", "item_1", "size", "box"]
    assert list(encoder.fit(*sales).get_feature_names_out()) == names
    assert (encoder.encoders_["shop"], encoder.encoders_["item"]) == ("svd:3", repr(SVDEmbedder(2)))
    assert TableEncoder(encoders=SVDEmbedder(1)).fit_transform(sales[0]).shape == (400, 4)


def test_an_object_encodes_as_it_would_alone_and_stays_unfitted(sales):
    (X, y), given, ordered = sales, TargetEncoder(smooth=30, cv=3), OrdinalEncoder([SIZES])
    encoder = TableEncoder("ordinal", encoders={"shop": given, "size": ordered, "box": ordered})
    found = encoder.fit_transform(X, y)
    assert_allclose(found[:, :1], clone(given).fit_transform(X[["shop"]], y))
    assert_array_equal(found[:, 1:3], X[["size", "box"]].map(SIZES.index))
    assert not hasattr(given, "encodings_")


def test_a_search_tells_objects_apart(sales):
    grid = {"tableencoder__encoders": [{"shop": TargetEncoder(smooth=s)} for s in (1e9, 1)]}
    model = make_pipeline(TableEncoder("ordinal"), torchml.Ridge())
    blind, seeing = (
        torchml.GridSearchCV(model, grid, cv=2).fit(*sales).cv_results_["mean_test_score"]
    )
    assert blind < 0.3 and seeing > 0.7


def test_the_workflow_takes_them_and_its_model_saves_and_exports(sales, random, tmp_path):
    encoders = {"shop": TargetEncoder(smooth=2), "item": "svd:2", "size": OrdinalEncoder([SIZES])}
    model = torchml.AutoModel(models=["ridge"], folds=2, encoders=encoders).fit(*sales)
    torchml.save(model, tmp_path / "model")
    loaded, new = torchml.load(tmp_path / "model"), sales[0][:50]
    assert loaded.encoders["shop"].smooth == 2 and loaded.score(*sales) > 0.85
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert_served_alike(loaded, new)


def test_another_library_s_encoder_works_but_neither_saves_nor_exports(sales, random, tmp_path):
    (X, y), theirs = sales, preprocessing.TargetEncoder()
    model = make_pipeline(TableEncoder("ordinal", encoders=theirs), torchml.Ridge()).fit(X, y)
    new = with_surprises(X, random)
    assert_allclose(model[0].transform(new), clone(theirs).fit(X, y).transform(new))
    with pytest.raises(InputError, match="cannot hold sklearn"):
        torchml.save(model, tmp_path / "model")
    with pytest.raises(InputError, match="another library's"):
        assert_served_alike(model, X)


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"shop": 8}, "one with a size such as 'svd:32'"),
        ({"shop": "svd:0"}, "at least 1"),
        ({"shop": "ordinal:3"}, "takes no size"),
        ({"shop": SVDEmbedder(0)}, "n_components"),
        ({"shop": TargetEncoder()}, "needs y"),
        ({"shop": preprocessing.FunctionTransformer()}, "must give a row of numbers"),
        (torchml.BagOfWords(), "name the columns"),
    ],
    ids=str,
)
def test_mistakes_are_named(sales, encoders, message):
    with pytest.raises(InputError, match=message):
        TableEncoder(encoders=encoders).fit(sales[0])

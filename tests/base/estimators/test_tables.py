"""Awkward tables and targets, through every kind of model."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import torchml
from torchml import TableEncoder
from torchml.core import devices
from torchml.core.errors import InputError

CLASSIFIERS = [
    torchml.LogisticRegression(),
    torchml.DecisionTreeClassifier(),
    torchml.RandomForestClassifier(20),
    torchml.GradientBoostingClassifier(n_estimators=20, min_samples_leaf=2),
    torchml.AutoModel(models=["ridge"], folds=3),
]


@pytest.fixture(
    params=[
        make_pipeline(TableEncoder(), torchml.Ridge()),
        make_pipeline(TableEncoder("ordinal"), torchml.DecisionTreeRegressor()),
        torchml.RandomForestRegressor(5),
        torchml.GradientBoostingRegressor(n_estimators=30, min_samples_leaf=3),
    ],
    ids=["one-hot", "ordinal", "forest", "boosting"],
)
def model(request, houses):
    return clone(request.param).fit(*houses)


def test_categories_go_by_value_and_columns_by_name(model, houses):
    X, _ = houses
    recoded = X.assign(garage=pd.Categorical(X["garage"], ["detached", "new", "None", "attached"]))
    recoded = recoded.assign(extra=1, postcode=X["postcode"].astype(int)).iloc[:, ::-1]
    assert_array_equal(model.predict(recoded), model.predict(X))


def test_a_missing_column_is_named(model, houses):
    with pytest.raises(InputError, match="no column 'area'. Did you mean 'areas'"):
        model.predict(houses[0].rename(columns={"area": "areas"}))


def test_an_unseen_category_does_not_depend_on_its_spelling(model, houses):
    first, last = (model.predict(houses[0].assign(postcode=text)) for text in ("!", "zzz"))
    assert np.isfinite(first).all()
    assert_array_equal(first, last)


def test_one_row_gets_the_prediction_it_gets_among_many(model, houses):
    X = houses[0].iloc[:30]
    alone = [model.predict(pd.DataFrame([row]))[0] for row in X.to_dict("records")]
    assert_allclose(alone, model.predict(X), rtol=1e-12)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_and_arrow_dtypes_give_the_same_model(model, houses, backend):
    X, y = (part.convert_dtypes(dtype_backend=backend) for part in houses)
    assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(houses[0]))


def test_rows_go_by_position_and_inputs_stay_unchanged(model, houses, random):
    X, y = (part.set_axis(random.integers(0, 9, len(part))) for part in houses)
    before = X.copy(deep=True), y.copy(deep=True)
    assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(houses[0]))
    assert X.equals(before[0])
    assert y.equals(before[1])


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, torchml.Lasso(), torchml.LinearRegression()])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("width", [1, 3])
def test_arrays_stay_unchanged(estimator, order, width, random):
    arrays = (
        np.array(random.normal(size=(60, width)), order=order),
        np.arange(60.0) % 2,
        np.full(60, 0.3),
    )
    before = [array.copy() for array in arrays]
    clone(estimator).fit(*arrays).predict(arrays[0])
    assert all(map(np.array_equal, arrays, before))


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("labels", [[2, 7, 40], ["b", "a", "c"], [False, True]])
def test_labels_come_back_as_the_same_values_and_type(classifier, labels):
    y = np.repeat(labels, 20)
    X = np.repeat(np.eye(len(labels)), 20, axis=0)
    assert_array_equal(clone(classifier).fit(X, y).predict(X), y, strict=True)
    if y.dtype.kind != "U":
        X, y = torch.tensor(X), torch.tensor(y)
        assert torch.equal(clone(classifier).fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.inf, "Column 'b' holds infinity in row 1"),
        (np.nan, r"Column 'b' holds a missing value \(NaN\) in row 1.*TableEncoder"),
        ("two", "Column 'b' holds text.*TableEncoder"),
    ],
)
def test_a_linear_model_names_the_column_it_cannot_take(value, message):
    model = torchml.Ridge().fit([[0], [1]], [0, 1])
    with pytest.raises(InputError, match=message):
        model.fit(pd.DataFrame({"a": [1, 2, 3], "b": [1, value, 3]}), [1, 2, 3])
    assert model.predict([[0.5]]) == pytest.approx(0.5)


@pytest.mark.parametrize("encoding", ["one-hot", "ordinal", None])
@pytest.mark.slow
def test_an_id_column_predicts_nothing_of_coin_flips(encoding, random):
    X = pd.DataFrame({"id": random.integers(0, 1500, 3000).astype(str)})
    model = torchml.RandomForestClassifier(10)
    model = make_pipeline(TableEncoder(encoding, min_frequency=1), model) if encoding else model
    scores = torchml.cross_validate(model, X, random.random(3000) < 0.5, scoring="roc_auc")
    assert scores["test_score"].mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.skipif(devices.gpus().is_available(), reason="needs a machine with no GPU")
def test_a_device_that_is_not_there_is_a_clear_error():
    with pytest.raises(InputError, match="Device 'cuda' is not available"):
        torchml.Ridge(device="cuda").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (np.arange(8) < 5, "a mask of 8 rows, but X has 10"),
        (np.arange(12) < 5, "a mask of 12 rows, but X has 10"),
        (np.arange(5) / 2, "not whole"),
    ],
)
def test_a_split_of_other_rows_is_refused(train, message, random):
    X = random.normal(size=(10, 2))
    with pytest.raises(InputError, match=message):
        torchml.cross_validate(torchml.Ridge(), X, X[:, 0], cv=[(train, np.arange(5, 10))])


@pytest.mark.parametrize("columns", [0, slice(3)])
def test_scoring_needs_as_many_targets_as_were_fitted(columns, random):
    X = random.normal(size=(10, 3))
    with pytest.raises(InputError, match="predicts 2 targets"):
        torchml.Ridge().fit(X, X[:, :2]).score(X, X[:, columns])

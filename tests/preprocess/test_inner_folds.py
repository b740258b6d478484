"""Encoders follow groups, time, copies and weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import torchml
from torchml import TableEncoder, TargetEncoder
from torchml.base.data.groups import Groups


@pytest.mark.parametrize("name", ["target", "svd", "neural", "ids", "native"])
def test_a_column_nested_in_the_groups_costs_ridge_little(random, name):
    group = np.repeat(np.arange(60), 20)
    X = pd.DataFrame({"size": random.normal(size=60)[group]})
    X["room"] = [f"{own}-{random.integers(2)}" for own in group]
    y = X["size"] + 0.6 * random.normal(size=60)[group] + 0.3 * random.normal(size=1200)
    model = make_pipeline(TableEncoder(encoders=name), torchml.Ridge())
    both, alone = (
        torchml.cross_validate(model, table, y, groups=group, cv=3)["test_score"].mean()
        for table in (X, X[["size"]])
    )
    assert both > alone - 0.1 > 0.3


@pytest.mark.parametrize("is_time", [False, True])
def test_a_row_is_encoded_without_its_group(random, is_time):
    codes, y = np.repeat(np.arange(10), 20), random.normal(size=200)
    X, groups = pd.DataFrame({"shop": codes}), Groups(codes, is_time)
    assert_allclose(TargetEncoder().fit_transform(X, y, groups=groups), y.mean())


@pytest.mark.parametrize("encoder", [TargetEncoder(), TableEncoder(encoders="target")], ids=repr)
def test_a_row_is_encoded_without_its_copies(random, encoder):
    X = pd.DataFrame({"id": np.arange(300).astype(str), "x": random.normal(size=300)})
    X, y = pd.concat([X] * 3), np.tile(random.normal(size=300), 3)
    assert np.ptp(encoder.fit_transform(X, y)[:, -1]) < 1e-9


def test_rows_that_are_equal_by_chance_inform_each_other(random):
    X = pd.DataFrame({"shop": random.choice(list("abc"), 300)})
    y = X["shop"] == "a"
    assert_allclose(TargetEncoder().fit_transform(X, y)[:, 0], y, atol=0.01)


@pytest.mark.parametrize(
    "encoder",
    [
        torchml.OneHotEncoder(min_frequency=12, max_categories=8, sparse_output=False),
        torchml.MultiHotEncoder(min_frequency=12, max_categories=5),
        torchml.BagOfWords(min_df=12, max_df=0.06, sparse_output=False),
        torchml.SVDEmbedder(2),
        TargetEncoder(),
        TableEncoder(min_frequency=12, encoders="native"),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_weights_act_as_repeated_rows(random, encoder):
    X = pd.DataFrame({"shop": [f"s{n}" for n in random.integers(20, size=80)]})
    X[["u", "v"]], weights = random.normal(size=(80, 2)), random.integers(0, 6, 80)
    y, rows = X["shop"].str.len() + random.normal(size=80), np.repeat(np.arange(80), weights)
    weighted = clone(encoder).fit(X, y, sample_weight=weights)
    repeated = clone(encoder).fit(X.iloc[rows], y.iloc[rows])
    assert_array_equal(weighted.get_feature_names_out(), repeated.get_feature_names_out())
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-4)

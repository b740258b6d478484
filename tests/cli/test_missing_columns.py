"""A column that the model relies on, and that the rows to predict have lost."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import torchml
from tests.cli.test_commands import run
from torchml.core.warnings import collecting
from torchml.table.reading import read_chunks


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(120, 2)).round(3), columns=["size", "minor"])
    X["kind"] = random.choice(["flat", "house"], len(X))
    return X, X["size"] + 2 * (X["kind"] == "house") + random.normal(size=len(X)) / 2


@pytest.fixture(scope="module")
def model(rows):
    with collecting():
        return torchml.AutoModel(models=["ridge"], folds=3).fit(*rows)


def warnings_of(model, X):
    with collecting() as found:
        model.predict(X)
    assert all(isinstance(own, torchml.DataWarning) for own in found)
    return " ".join(map(str, found))


@pytest.mark.parametrize(
    ("name", "cell"), [("size", np.nan), ("size", "#REF!"), ("size", ""), ("kind", None)]
)
@pytest.mark.parametrize("count", [1, 120])
def test_an_important_column_is_missed_in_any_number_of_rows(name, cell, count, model, rows):
    assert f"{name!r} is missing" in warnings_of(model, rows[0][:count].assign(**{name: cell}))


def test_an_important_column_is_missed_in_most_rows_but_not_in_a_few(model, rows):
    X = rows[0]
    assert ": 100, the first" in warnings_of(model, X.assign(size=X["size"][:20]))
    assert not warnings_of(model, X.assign(size=X["size"][:100]))


def test_a_minor_column_is_missed_only_in_many_rows(model, rows):
    X = rows[0].assign(minor=np.nan)
    assert "'minor' is missing" in warnings_of(model, X) and not warnings_of(model, X[:3])


def test_an_array_is_checked_too(rows):
    X = rows[0][["size", "minor"]].to_numpy()
    with collecting():
        model = torchml.AutoModel(models=["ridge"], folds=3).fit(X, rows[1])
    assert "is missing" in warnings_of(model, X * [np.nan, 1]) and not warnings_of(model, X)


@pytest.mark.parametrize(("kept", "count"), [(0, 1), (90, 0)])
def test_a_file_in_chunks_is_judged_whole(kept, count, model, rows, tmp_path, monkeypatch):
    monkeypatch.setattr("torchml.cli.predicting.read_chunks", partial(read_chunks, block_size=400))
    torchml.save(model, tmp_path / "model")
    sizes = rows[0]["size"].astype(object).mask(rows[0].index >= kept, "#REF!")
    rows[0].assign(size=sizes).to_csv(tmp_path / "new.csv", index=False)
    said = run("predict", tmp_path / "model", tmp_path / "new.csv").stderr
    assert said.count("Warning") == said.count("relies on it: 120, the first in line 2.") == count

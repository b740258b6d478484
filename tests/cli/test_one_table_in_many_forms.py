"""One generated table gives the same predictions in every form that it can take."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import torchml
from tests.cli.test_commands import run
from torchml.core.warnings import collecting

ROWS, FOLDS = 90, 2
WRITERS = {
    "csv": pd.DataFrame.to_csv,
    "xlsx": pd.DataFrame.to_excel,
    "parquet": pd.DataFrame.to_parquet,
}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}
FILES = [f"{name}.{suffix}" for suffix in WRITERS for name in ("whole", "part-*")]


def generate(random):
    """Each column moves the target. In the first rows, one is empty and no code starts with 0."""
    X = pd.DataFrame(
        {
            "size": (random.normal(size=ROWS) * 10.0 ** random.integers(0, 5)).round(3),
            "rooms": pd.array(random.integers(1, 30, ROWS), "Int64"),
            "roof": random.choice(["tile", "slate", "None", "straw, dry", "étain"], ROWS),
            "sold": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(0, 900, ROWS), "D"),
            "seen": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 9**7, ROWS), "s"),
            "garden": pd.array(random.random(ROWS) < 0.5, "boolean"),
            "lift": random.random(ROWS) < 0.5,
            "postcode": random.choice(["01234", "02110", "90210"], ROWS),
        }
    )
    ranks = X.rank(pct=True)
    y = (ranks @ random.uniform(1, 2, X.shape[1]) + random.normal(size=ROWS) / 5).round(4)
    X.loc[:9, "postcode"] = "90210"
    gaps = pd.DataFrame(random.random(X.shape) < 0.1, columns=X.columns).assign(lift=False)
    gaps.loc[:9, random.choice(["size", "rooms", "roof", "sold", "garden"])] = True
    return X.mask(gaps).assign(price=y)


def write(table, random):
    ends = [0, 10, random.integers(11, ROWS - 1), ROWS - 1, ROWS]
    for suffix, writer in WRITERS.items():
        writer(table, f"whole.{suffix}", index=False)
        for index in range(len(ends) - 1):
            writer(table[ends[index] : ends[index + 1]], f"part-{index}.{suffix}", index=False)


def fitted(form, table, family):
    """The model of the table in one form, before and after it is saved into the folder ``out``."""
    if form in FILES:
        run("fit", form, "--target", "price", "--models", family, "--folds", FOLDS, "--out", "out")
        return [torchml.load("out/model.safetensors")]
    X = FRAMES[form](table.drop(columns="price"))
    model = torchml.AutoModel(models=[family], folds=FOLDS).fit(X, table["price"])
    Path("out").mkdir(exist_ok=True)
    torchml.save(model, "out/model.safetensors")
    return [model, torchml.load("out/model.safetensors")]


def predicted(model, form, table):
    if form in FRAMES:
        return [model.predict(FRAMES[form](table))]
    printed = pd.read_csv(io.StringIO(run("predict", "out", form).stdout))["prediction"]
    return [printed, model.predict(torchml.read_table(form, like=model))]


@pytest.mark.parametrize(
    ("seed", "family", "is_every_pair"),
    [
        (0, "ridge", False),
        pytest.param(1, "ridge", True, marks=pytest.mark.slow),
        pytest.param(2, "tree", True, marks=pytest.mark.slow),
        pytest.param(3, "boosting", False, marks=pytest.mark.slow),
    ],
)
def test_every_form_gives_the_same_predictions(seed, family, is_every_pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, forms = np.random.default_rng(seed), [*FRAMES, *FILES]
    write(table := generate(random), random)
    with collecting():
        expected = fitted("pandas", table, family)[0].predict(table)
        assert np.ptp(expected) > 1
        for at_fit, partner in zip(forms, random.permutation(forms), strict=True):
            for model in fitted(at_fit, table, family):
                for form in forms if is_every_pair else [str(partner)]:
                    for found in predicted(model, form, table):
                        assert_allclose(found, expected, 1e-9, err_msg=f"{at_fit}, then {form}")

import decimal
import json

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from torchml import InputError, explore
from torchml.eda.analysis import analyze_table
from torchml.eda.exploration import Exploration


@pytest.fixture
def table(houses):
    X, y = houses
    return X.assign(price=y)


def distribution_of(values):
    return analyze_table(pd.DataFrame({"x": values}), None, None).profiles[0].distribution


def test_the_summary_agrees_with_pandas_and_the_table_is_unchanged(table):
    before = table.copy()
    columns = pd.DataFrame(explore(table, "price").summary["columns"]).set_index("name")
    assert_array_equal(columns["missing"], table.isna().sum())
    assert_array_equal(columns["distinct"], table.nunique())
    assert list(columns["kind"][["sold", "postcode", "area"]]) == ["date", "category", "number"]
    pd.testing.assert_frame_equal(table, before)


def test_the_target_goes_by_name_by_position_or_as_values(table, houses):
    named = explore(table, "price").summary
    assert explore(table, -1).summary == explore(*houses).summary == named
    assert "price" not in houses[0]


def test_arrays_and_tensors_are_read_like_frames(random):
    values = random.normal(size=(50, 3)) * [1, 0, 1]
    frame = pd.DataFrame(values).add_prefix("x")
    for given in (values, torch.tensor(values)):
        assert explore(given, "x2").summary == explore(frame, "x2").summary


def test_a_polars_frame_keeps_its_names_and_kinds():
    polars = pytest.importorskip("polars")
    cells = {"a": ["x", None, "y"], "b": [1, 2, 3]}
    own, expected = (explore(kind.DataFrame(cells), "b").summary for kind in (polars, pd))
    assert own == expected


@pytest.mark.parametrize("draw", ["normal", "exponential", "poisson", "rounded"])
def test_histograms_match_numpy(draw, random):
    values = {
        "normal": random.normal(size=3000),
        "exponential": random.exponential(size=3000),
        "poisson": random.poisson(300, 3000),
        "rounded": random.normal(size=3000).round(1),
    }[draw]
    distribution = distribution_of(values)
    assert_array_equal(distribution.counts, np.histogram(values, distribution.edges)[0])
    assert (distribution.counts.sum() == 3000) == (not distribution.omitted)


def test_a_histogram_is_flat_for_even_whole_numbers_and_says_what_it_leaves_out():
    distribution = distribution_of([*list(range(1, 91)) * 10, *[0] * 2000, 5000, 7000, *[-999] * 5])
    assert len(set(distribution.counts[:-1])) == 1
    assert distribution.omitted == "Not drawn: 5 rows of -999; 2,000 rows of 0; 2 rows up to 7000."


def test_bars_mark_sparse_levels_and_keep_the_rarest():
    distribution = distribution_of(np.repeat(list("abcdefghijklmno"), [*[200] * 11, 50, 49, 2, 1]))
    assert distribution.labels[-3:] == ["m", "n", "o"]
    assert distribution.is_sparse == [False] * 9 + [True] * 3
    assert distribution.omitted == "Not drawn: 3 levels of middle size, 0 rare."


def test_boxes_correlations_and_the_trend_match_pandas(table):
    table = table.dropna()
    found = analyze_table(table, "price", None)
    (boxes,) = (
        pair for pair in found.group_summaries if (pair.name, pair.by) == ("price", "garage")
    )
    quantiles = table.groupby("garage")["price"].quantile([0.05, 0.25, 0.5, 0.75, 0.95])
    assert_allclose(boxes.values, quantiles.unstack().loc[boxes.labels])
    assert_allclose(found.correlations, table[list(found.correlations)].corr("spearman"))
    assert found.order[:2] == ["price", "area"]
    years = table[table["sold"] < "2023"]
    trend = analyze_table(years, "price", None).trend
    assert trend.period == "month"
    assert_allclose(
        trend.means[:, 0], years.groupby(years["sold"].dt.to_period("M"))["price"].mean()
    )


def test_classes_are_drawn_as_shares(table):
    table = table.assign(price=np.where(table["price"] > 400_000, "expensive", "cheap"))
    found, is_expensive = analyze_table(table, "price", "bedrooms"), table["price"] == "expensive"
    (shares,) = (
        pair for pair in found.group_summaries if (pair.name, pair.by) == ("price", "garage")
    )
    assert shares.levels == found.trend.levels == ["expensive"]
    assert_allclose(
        shares.values[:, 0], is_expensive.groupby(table["garage"]).mean()[shares.labels]
    )
    assert_allclose(found.trend.means[:, 0], is_expensive.groupby(table["bedrooms"]).mean())


def test_findings_come_from_every_row_when_plots_come_from_a_sample(random):
    table = pd.DataFrame({"age": [*random.integers(20, 70, 4999), -5], "y": random.random(5000)})
    result = Exploration(analyze_table(table, "y", None, max_sample=50))
    assert "-5 in row 4999" in result.findings[0].message
    assert "From 50 rows picked at random" in result._repr_html_()


def awkward_table(random, rows=60):
    return pd.DataFrame(
        {
            "empty": [None] * rows,
            "infinite": [np.inf, -np.inf, *random.normal(size=rows - 2)],
            "huge": random.normal(size=rows) * 1e307,
            "close": 1e15 + random.integers(0, 5, rows),
            "long": 2**62 + random.integers(0, 9, rows),
            "lists": [["a", "b"][: row % 3] for row in range(rows)],
            "prose": [f"some words in row {row}" for row in range(rows)],
            "waits": pd.to_timedelta(random.integers(0, 999, rows), "s"),
            "zoned": pd.date_range("2020", periods=rows, freq="h", tz="UTC"),
            "far": np.array(["0001-01-01", "9999-12-31"] * (rows // 2), "M8[s]"),
            "decimals": [decimal.Decimal(row) / 7 for row in range(rows)],
            "truths": pd.array([None, *(random.random(rows - 1) < 0.5)], "boolean"),
            "mixed": [1, "a", 2.5, None] * (rows // 4),
            "": [np.nan] * (rows - 2) + [1, 2.5],
        }
    )


@pytest.mark.filterwarnings("error")
def test_any_column_can_be_the_target_of_any_number_of_rows(random):
    table = awkward_table(random)
    kinds = {column["name"]: column["kind"] for column in explore(table).summary["columns"]}
    assert [kinds[name] for name in ("prose", "lists", "far")] == ["text", "category", "date"]
    for rows, target in zip([60, 1, 2] * 5, table, strict=False):
        summary = explore(table[:rows], target).summary
        assert json.loads(json.dumps(summary, allow_nan=False))["rows"] == rows


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rows", "target"), [(60, "infinite"), (1, "truths"), (3, "mixed")])
def test_awkward_tables_are_drawn(rows, target, random):
    assert "missing values" in explore(awkward_table(random)[:rows], target).figures


@pytest.mark.parametrize(
    ("given", "options", "said"),
    [
        ("houses.csv", {}, "read_table"),
        (pd.DataFrame({"a": []}), {}, "rows and columns"),
        (sparse.eye(3).tocsr(), {}, "dense"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "More than one column is named 'a'"),
        (pd.DataFrame({"a": [{}, {}]}), {}, "Column 'a'"),
        (pd.DataFrame({"price": [1]}), {"target": "prize"}, "Did you mean 'price'"),
        (pd.DataFrame({"a": [1]}), {"target": "a", "time": "a"}, "cannot be the time"),
        (pd.DataFrame({"a": ["x"]}), {"time": "a"}, "dates or numbers"),
        (pd.DataFrame({"a": [1, 2]}), {"target": [1, 2, 3]}, "target"),
    ],
)
def test_mistakes_are_refused_in_words(given, options, said):
    with pytest.raises(InputError, match=said):
        explore(given, **options)


def test_unnamed_values_do_not_replace_a_column_called_target(random):
    table = pd.DataFrame({"target": random.choice(["near", "far"], 50), "x": np.arange(50) / 3})
    summary = explore(table, random.normal(size=50)).summary
    kinds = {column["name"]: column["kind"] for column in summary["columns"]}
    assert kinds == {"target": "category", "x": "number", "target_": "number"}
    assert summary["target"] == "target_"
    assert explore(table, table["target"].to_numpy()).summary == explore(table, "target").summary

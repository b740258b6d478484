import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from torchml import FeatureBuilder, StandardScaler, TableCleaner, TableEncoder
from torchml.core.errors import InputError


def encoded(frame, new=None, **options):
    encoder = TableEncoder(**options).set_output(transform="pandas").fit(frame)
    return encoder.transform(frame if new is None else new).to_dict("list")


@pytest.mark.parametrize("kind", [StandardScaler, TableEncoder])
def test_constant_and_tiny_columns_are_standardised_exactly(kind):
    result = kind().fit_transform([[0.7, 1e-12], [0.7, 2e-12], [0.7, 3e-12]])
    assert_array_equal(result[:, 0], 0)
    assert_allclose(result[:, 1], [-1.224745, 0, 1.224745], atol=1e-6)


def test_every_spelling_of_a_missing_value_is_one_level():
    frame = pd.DataFrame({"c": pd.Series(["a", None, np.nan, pd.NA], dtype=object)})
    assert encoded(frame) == {"c=a": [1, 0, 0, 0], "c=Missing": [0, 1, 1, 1]}


def test_rare_and_unseen_levels_are_pooled():
    frame, new = pd.DataFrame({"c": list("aaabbcd")}), pd.DataFrame({"c": ["b", "c", "z", None]})
    expected = {"c=a": [0, 0, 0, 0], "c=b": [1, 0, 0, 0], "c=Other": [0, 1, 1, 0]}
    assert encoded(frame, new, min_frequency=2) == expected
    assert_array_equal(
        encoded(frame, new, min_frequency=2, encoding="ordinal")["c"], [1, 2, 2, np.nan]
    )


def test_a_level_called_other_keeps_its_own_column():
    frame = pd.DataFrame({"c": ["Other", "Other", "rare"]})
    assert encoded(frame, min_frequency=2) == {"c=Other": [1, 1, 0], "c=(Other)": [0, 0, 1]}


def test_an_ordered_categorical_keeps_its_order():
    sizes = pd.Categorical(["large", "small", "medium"], ["small", "medium", "large"], ordered=True)
    assert encoded(pd.DataFrame({"c": sizes}), encoding="ordinal") == {"c": [2, 0, 1]}


def test_the_width_of_a_column_of_5000_levels_is_bounded():
    frame = pd.DataFrame({"c": [None, *map(str, range(5000))] + ["7"] * 9})
    result = encoded(frame, min_frequency=1, max_categories=4)
    assert {name: sum(v) for name, v in result.items()} == {
        "c=0": 1, "c=7": 10, "c=Other": 4998, "c=Missing": 1
    }  # fmt: skip


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_become_their_parts(as_text, random):
    times = pd.Series(pd.to_datetime(random.integers(-(10**9), 2 * 10**9, 50), unit="s"))
    times[3] = pd.NaT
    result = encoded(
        pd.DataFrame({"t": times.astype(str) if as_text else times}), encoding="ordinal"
    )
    for part in ("year", "month", "day", "weekday", "hour"):
        assert_array_equal(
            result[f"t {part}"], getattr(times.dt, part.replace("weekday", "day_of_week"))
        )


def test_a_column_with_no_values_is_harmless():
    frame, new = pd.DataFrame({"x": [np.nan] * 3}), pd.DataFrame({"x": [5.0]})
    assert encoded(frame) == {"x": [0, 0, 0], "x missing": [1, 1, 1]}
    assert np.isfinite(encoded(frame, new)["x"]).all()


def test_rows_of_weight_zero_change_nothing(houses):
    X, weights = houses[0], np.arange(len(houses[0])) % 3 > 0
    expected = TableEncoder().fit(X[weights]).transform(X)
    assert_array_equal(TableEncoder().fit_transform(X, sample_weight=weights), expected)


def test_text_in_a_column_of_numbers_is_named():
    with pytest.raises(InputError, match="Column 'x' is one of numbers, but row 1 holds 'call us'"):
        encoded(pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": ["3", "call us"]}))


@pytest.mark.parametrize("nothing", [None, np.nan, pd.NaT])
def test_text_in_a_column_that_had_no_value_is_ignored(nothing):
    frame = pd.DataFrame({"area": [50, 70, 90], "note": nothing})
    for steps in ([], [TableCleaner(), FeatureBuilder()]):
        model = make_pipeline(*steps, TableEncoder()).fit(frame)
        assert_array_equal(model.transform(frame.assign(note="new")), model.transform(frame))


def test_a_frame_of_many_separate_columns_gives_no_warning(random):
    frame = pd.concat([pd.Series(random.normal(size=30), name=f"c{n}") for n in range(120)], axis=1)
    builder = FeatureBuilder(formulas={f"f{n}": f"c{n} + 1" for n in range(120)})
    with warnings.catch_warnings(action="error"):
        make_pipeline(TableCleaner(), builder, TableEncoder()).fit(frame, frame["c0"])

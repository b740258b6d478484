"""Out-of-fold predictions, and what is found in them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LinearRegression

import torchml
from torchml import AutoModel, InputError
from torchml.auto.diagnostics import out_of_fold
from torchml.auto.diagnostics.gains import gains_table
from torchml.auto.diagnostics.outcomes import Outcomes
from torchml.auto.diagnostics.segments import weak_segments
from torchml.auto.inputs.bins import Bins
from torchml.auto.inputs.columns import InputColumn
from torchml.auto.inspection import oof_table
from torchml.auto.link import Link
from torchml.base.serialization.model_file import to_bytes
from torchml.metrics.scoring import BY_NAME


def quick(**options):
    return AutoModel(**{"models": ["linear"], "folds": 3, "effort": "quick"} | options)


def outcomes(truth, outputs, weights=None, units=None):
    is_classes = outputs.ndim == 2
    weights = np.ones(len(truth)) if weights is None else weights
    names, outputs = ["no", "yes"] if is_classes else ["y"], outputs.reshape(len(truth), -1)
    return Outcomes(Link(), names, is_classes, outputs, truth * 1.0, weights, units=units)


def weak(X, found):
    columns = [InputColumn.of(values) for _, values in X.items()]
    slots = [(bins := Bins.learn(own), bins.slots(own)) for own in columns]
    return weak_segments(slots, found, [BY_NAME["accuracy" if found.is_classes else "mae"]])


@pytest.fixture
def table(random):
    X = pd.DataFrame({"size": random.normal(size=400), "town": random.choice([*"abc"], 400)})
    y = (3 * X["size"] + random.normal(size=400) * np.where(X["town"] == "c", 4, 1)).rename("rent")
    index = pd.Index([f"flat {own}" for own in random.permutation(400)], name="flat")
    return X.set_axis(index), y.set_axis(index)


@pytest.mark.filterwarnings("ignore::torchml.DataWarning")
def test_each_row_has_the_prediction_of_a_fit_that_never_saw_it(table, tmp_path):
    X, y = table
    y = y.mask(np.arange(400) == 5)
    model = quick(clean=torchml.TableCleaner(keep_rows="size < 2")).fit(X, y)
    found, features = model.oof_predictions_, pd.get_dummies(X, dtype=float)
    assert found.index.equals(X.index)
    assert found["prediction"].isna().equals(y.isna() | (X["size"] >= 2))
    assert found["test"].sum() == model.summary_["rows"]["test"]
    is_training = found["fold"].notna()
    for held in [found["test"], *(found["fold"].eq(fold).fillna(False) for fold in range(3))]:
        theirs = LinearRegression().fit(features[is_training & ~held], y[is_training & ~held])
        assert_allclose(found["prediction"][held], theirs.predict(features[held]))
    written = oof_table(model, y)
    assert list(written) == ["row", "fold", "test", "actual", "prediction", "error"]
    assert_allclose(written["error"], y - found["prediction"])
    saved = to_bytes(model)
    assert b"flat 1" not in saved
    assert not any(np.float64(own).tobytes() in saved for own in y.dropna())
    (tmp_path / "model").write_bytes(saved)
    assert torchml.load(tmp_path / "model").oof_predictions_.set_axis(X.index).equals(found)


def test_a_long_tables_predictions_stay_out_of_the_model_file(table, tmp_path, monkeypatch):
    monkeypatch.setattr(out_of_fold, "MOST_SAVED", 100)
    torchml.save(model := quick().fit(*table), tmp_path / "model")
    assert len(model.oof_predictions_) == 400
    with pytest.raises(InputError, match="too many for the model file"):
        torchml.load(tmp_path / "model").diagnose(*table)


def test_diagnose_scores_by_a_column_and_finds_the_largest_errors(table, random):
    (X, y), weights = table, random.uniform(0.5, 2, 400)
    model = quick(metric="mae").fit(X, y, weights)
    found = model.diagnose(X, y, "town", sample_weight=weights)
    predicted = model.oof_predictions_["prediction"]
    for own in found.segments.itertuples():
        at = X["town"] == own.segment
        expected = metrics.mean_absolute_error(y[at], predicted[at], sample_weight=weights[at])
        assert own.low < own.mae == pytest.approx(expected)
    assert list(found.largest_errors.index) == list((y - predicted).abs().nlargest(10).index)
    assert list(found.weak_segments["condition"]) == ["town is c"]
    assert found.weak_segments.equals(model.weak_segments_)
    assert found.gains.equals(model.gains_)
    with pytest.raises(InputError, match="not the 400 rows and targets"):
        model.diagnose(X[::-1], y[::-1])


def test_classes_are_predicted_by_the_threshold_and_written_with_their_errors(table):
    X, y = table[0], (table[1] > 3).astype(int)
    model = quick(metric="f1").fit(X, y)
    found = oof_table(model, y)
    assert found["prediction"].equals((found["probability_1"] >= model.threshold_).astype(int))
    assert_allclose(found["error"], (y - found["probability_1"]).abs())


@pytest.mark.parametrize("kind", ["heavy tails", "rare class", "groups"])
def test_noise_has_no_weak_segment(random, kind):
    alarms = 0
    for _ in range(20):
        units = np.arange(600) // 15 if kind == "groups" else np.arange(600)
        X = pd.DataFrame(random.normal(size=(600, 6))[units]).add_prefix("x")
        X["level"] = random.choice([*"abcdefghijkl"], 600)[units]
        found = outcomes(random.lognormal(0, 1.5, 600)[units], np.ones(600), units=units)
        if kind == "rare class":
            chances = 0.03 + 0.001 * X["x0"].to_numpy()
            found = outcomes(random.random(600) < 0.03, np.c_[1 - chances, chances])
        alarms += bool(weak(X, found))
    assert alarms <= 1


def test_a_weak_pocket_of_two_columns_is_named(random):
    X = pd.DataFrame({"age": random.uniform(0, 100, 4000), "noise": random.normal(size=4000)})
    X["plan"] = random.choice([*"abc"], 4000)
    inside = (X["age"] >= 70) & (X["plan"] == "b")
    (found,) = weak(
        X, outcomes(random.normal(size=4000) * (1 + 2 * inside.to_numpy()), np.zeros(4000))
    )
    assert set(found.condition.split(" and ")) == {"age is 70 or more", "plan is b"}
    assert (found.rows, found.error_ratio) == (inside.sum(), pytest.approx(3, rel=0.1))


def test_gains_are_those_of_the_sorted_rows_and_share_ties(random):
    chances, weights = random.random(300), random.integers(1, 4, 300)
    truth = random.random(300) < chances
    bands = gains_table(outcomes(truth, np.c_[1 - chances, chances], weights * 1.0))
    order = np.argsort(-chances)
    rows = np.repeat(truth[order], 10 * weights[order]).reshape(10, -1)
    assert_allclose([own.lift for own in bands], rows.mean(1) / rows.mean())
    assert_allclose([own.gain for own in bands], rows.sum(1).cumsum() / rows.sum())
    even = gains_table(outcomes(np.sort(truth), np.full((300, 2), 0.5)))
    assert_allclose([own.lift for own in even], 1)


@pytest.mark.parametrize("rows", [400, 30_000])
def test_an_interval_is_as_wide_as_the_standard_error_says(random, rows):
    errors = random.exponential(size=rows)
    width = 2 * 1.96 * errors.std() / np.sqrt(rows)
    low, high = outcomes(errors, np.zeros(rows)).interval(BY_NAME["mae"])
    assert high - low == pytest.approx(width, rel=0.2)
    copies = outcomes(errors.repeat(3), np.zeros(3 * rows), units=np.arange(rows).repeat(3))
    assert np.ptp(copies.interval(BY_NAME["mae"])) == pytest.approx(width, rel=0.2)


def test_bins_have_round_edges_and_a_common_value_has_its_own(random):
    values = np.where(random.random(2000) < 0.6, 0, random.uniform(100, 1100, 2000))
    bins = Bins.learn(InputColumn("pool", "number", np.r_[values, np.nan]))
    assert (bins.label(0), bins.label(bins.size - 1)) == ("0", "(missing)")
    assert not (bins.edges[1:] % 10).any()
    assert bins.counts(InputColumn("pool", "number", values))[1:-2].min() > 50

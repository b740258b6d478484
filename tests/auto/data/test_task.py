import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import torchml
from torchml import AutoModel


def quick(**options):
    return AutoModel(models=["ridge"], folds=2, **options)


@pytest.fixture
def X(random):
    return pd.DataFrame({"x": random.normal(size=200)})


def test_a_target_of_numbers_as_text_is_read_as_a_file_s_cells_are(X):
    y = (10 * X["x"]).round().mask(X.index == 3)
    text = y.astype(str).fillna("NA")
    expected = quick().fit(X[:150], y[:150], test_data=(X[150:], y[150:]))
    found = quick().fit(X[:150], text[:150], test_data=(X[150:], text[150:]))
    assert_allclose(found.predict(X), expected.predict(X))
    assert_allclose(found.leaderboard_["test_score"], expected.leaderboard_["test_score"])
    assert list(quick().fit(X, np.where(X["x"] > 0, "1", "0")).classes_) == ["0", "1"]


@pytest.mark.parametrize("kind", ["interval", "period"])
def test_classes_of_pandas_types_are_predicted_and_saved(X, kind, tmp_path):
    y = pd.cut(X["x"], [-9, -0.5, 0.5, 9])
    if kind == "period":
        y = pd.Series(pd.period_range("2024-01", periods=3, freq="M")[y.cat.codes])
    model = quick().fit(X, y)
    torchml.save(model, tmp_path / "model")
    predicted = torchml.load(tmp_path / "model").predict(X)
    assert list(predicted) == list(model.predict(X))
    assert np.mean(np.asarray(predicted) == np.asarray(y)) > 0.9


def test_explore_and_fit_point_a_skewed_target_to_its_logarithm(X):
    y = np.exp(4 * X["x"])
    (finding,) = [own for own in torchml.explore(X, y).findings if own.kind == "skew"]
    summary = quick().fit(X, y).summary_
    assert "--log-target" in finding.message and "--log-target" in summary["warnings"][0]
    assert "--log-target" in summary["verdict"]["text"]
    assert not any(own["consistent"] for own in summary["verdict"]["families"])
    assert "--log-target" not in str(quick(log_target=True).fit(X, y).summary_)


def test_one_outlier_or_a_mild_skew_is_no_reason_for_a_logarithm(X):
    for y in (np.exp(X["x"] / 2), (10 + X["x"]).mask(X.index == 0, 1e6)):
        assert "skew" not in [own.kind for own in torchml.explore(X, y).findings]

"""Times with a zone, periods and durations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import torchml
from torchml import FeatureBuilder, TableCleaner, TableEncoder
from torchml.core.errors import InputError

# Every hour of three days, in which the clocks go back.
ZONED = pd.Series(pd.date_range("2024-11-01 21:00", periods=72, freq="h", tz="America/Los_Angeles"))
FORMS = {"named": ZONED, "objects": ZONED.astype(object), "offsets": ZONED.astype(str)}


@pytest.mark.parametrize("form", FORMS)
def test_parts_are_local_and_durations_in_utc(form, tmp_path):
    frame = pd.DataFrame({"t": FORMS[form], "v": np.arange(72.0)})
    builder = FeatureBuilder(
        dates={"t": "hour"}, formulas={"since": "t - '2024-11-01 21:00'"}, lags={"v": 1}, time="t"
    )
    steps = make_pipeline(TableCleaner(), builder, TableEncoder("ordinal")).fit(frame)
    torchml.save(steps, tmp_path / "model")
    found = torchml.load(tmp_path / "model").transform(frame)
    found = pd.DataFrame(found, columns=steps[-1].get_feature_names_out())
    for name in ("t hour", "t hour (2)"):
        assert_array_equal(found[name], ZONED.dt.hour)
    assert_array_equal(found["t weekday"], ZONED.dt.day_of_week)
    assert_array_equal(found["v lag 1"], frame["v"].shift())
    assert_allclose(found["since"].diff()[1:], 1 / 24)
    assert_allclose(steps.transform(frame[59:61])[1:], found[60:61])


def test_a_named_zone_orders_by_utc_and_takes_other_zones():
    encoder = TableEncoder("ordinal").fit(ZONED.to_frame("t"))
    found = encoder.transform(ZONED.to_frame("t"))
    assert_allclose(np.diff(found[:, 0]), 1 / 24)
    assert_array_equal(encoder.transform(ZONED.dt.tz_convert("UTC").to_frame("t")), found)
    late = FeatureBuilder(indicators={"late": "t >= '2024-11-02'"})
    assert late.fit_transform(ZONED.to_frame("t"))["late"].tolist() == [0] * 3 + [1] * 69


@pytest.mark.parametrize("step", [TableCleaner(), TableEncoder()], ids=repr)
@pytest.mark.parametrize("form", FORMS)
def test_a_zone_on_one_side_alone_is_refused(step, form):
    zoned, naive = FORMS[form].to_frame("t"), ZONED.dt.tz_localize(None).to_frame("t")
    with pytest.raises(InputError, match="'t' has no time zone"):
        step.fit(zoned).transform(naive)
    with pytest.raises(InputError, match="'t' has a time zone"):
        step.fit(naive).transform(zoned)


@pytest.mark.parametrize(
    "steps", [[], [TableCleaner(), FeatureBuilder()]], ids=["alone", "cleaned"]
)
def test_a_transposed_row_of_periods_and_durations_predicts_after_saving(steps, tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2020-01", periods=30, freq="M"),
            "wait": pd.to_timedelta(np.arange(30) % 7 * 9.5, unit="h"),
            "shop": list("abc") * 10,
        }
    )
    model = make_pipeline(*steps, TableEncoder(), torchml.Ridge()).fit(frame, np.arange(30.0) % 9)
    torchml.save(model, tmp_path / "model")
    found = torchml.load(tmp_path / "model").predict(frame.iloc[4].to_frame().T)
    assert_allclose(found, model.predict(frame)[4:5])

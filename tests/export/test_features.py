import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import torchml as tm
from tests.export.serving import assert_served_alike
from tests.export.shops import NEW, VALUES, X
from torchml.core.errors import InputError
from torchml.export.model_graph import to_onnx
from torchml.preprocess.features.periods import CYCLES, DATE_PARTS

FORMULAS = {
    "ratio": "`floor area` / (stamp - 1700000030) * (2 - 1 / 4)",
    "age": "'2024-03-25' - built",
    "again": "-ratio + 1",
}
INDICATORS = {
    "north": "town in ['AYR', 'cork'] and `floor area` >= 5",
    "either": "`floor area` < 4 or not open or built > '1980-01-01'",
    "unknown": "town is missing or `floor area` is missing or zone is missing",
    "twenty": "zone == 20 or stamp <= 1700000010 or stamp == 1700000050",
}
STEPS = [
    [tm.TableCleaner()],
    [tm.TableCleaner(merge={"town": {"Bath": "Ayr"}, "zone": {10: 35}}, missing={"town": "None"})],
    [tm.TableCleaner(missing={"stamp": [1700000001, 1700000002]}, kinds={"open": "category"})],
    [
        tm.TableCleaner(
            orders={"town": ["None", "Cork", "Ayr", "Łódź", "Bath"], "zone": [35, 10, 20]}
        )
    ],
    [tm.FeatureBuilder(dates={"built": DATE_PARTS})],
    [tm.FeatureBuilder(cycles={"built": list(CYCLES), "stamp": 12, "floor area": 0.7})],
    [tm.FeatureBuilder(formulas=FORMULAS, indicators=INDICATORS, drop=["town", "zone"])],
    [tm.TableCleaner(), tm.FeatureBuilder(indicators=INDICATORS, pool=True, min_rows=6)],
    [tm.FeatureBuilder(pool={"town": {"coast": ["ayr", "Cork"]}, "zone": 100})],
]


def misspelt(frame):
    return frame.assign(town=frame["town"].mask((frame["town"] == "Ayr") & frame["open"], "a-y-r"))


@pytest.mark.parametrize("steps", STEPS)
def test_cleaning_and_features_are_served(steps):
    trees = tm.DecisionTreeRegressor()
    for model in ([tm.TableEncoder(encoders="native"), tm.Ridge()], [trees]):
        model = make_pipeline(*steps, *model).fit(misspelt(X), VALUES)
        assert_served_alike(model, misspelt(NEW))


def test_the_steps_take_a_matrix(random):
    rows = random.normal(size=(40, 3))
    builder = tm.FeatureBuilder(formulas={"product": "x0 * x2"}, drop=["x1"])
    model = make_pipeline(tm.StandardScaler(), tm.TableCleaner(), builder, tm.Ridge())
    assert_served_alike(model.fit(rows, rows[:, 0] * rows[:, 2]), rows)


def test_a_dropped_column_is_no_input_unless_a_feature_needs_it():
    frame = X[["town", "open", "built"]].assign(id=range(len(X)), same=1)
    builder = tm.FeatureBuilder(dates={"built": "year"}, drop=["built"])
    model = make_pipeline(tm.TableCleaner(), builder, tm.TableEncoder(), tm.Ridge())
    graph = assert_served_alike(model.fit(frame, VALUES), frame)
    assert {own.key: json.loads(own.value) for own in graph.metadata_props} == {
        "inputs": {"town": "text", "open": "number", "built": "date"},
        "outputs": ["prediction"],
        "unused": ["id", "same"],
    }
    assert [own.name for own in graph.graph.input] == ["town", "open", "built"]


def test_lags_are_refused_by_name():
    frame = pd.DataFrame({"day": np.arange(30), "sales": np.arange(30) % 7})
    builder = tm.FeatureBuilder(lags={"sales": 1}, time="day")
    model = make_pipeline(builder, tm.DecisionTreeRegressor()).fit(frame, np.arange(30.0))
    with pytest.raises(InputError, match="'sales lag 1'.*earlier rows"):
        to_onnx(model)


def test_none_is_missing_and_white_space_is_trimmed():
    towns = pd.DataFrame({"town": ["Ayr", "Bath", "St\tIves", None] * 5})
    model = make_pipeline(tm.TableEncoder(), tm.Ridge()).fit(towns, [1.0, 2, 4, 8] * 5)
    cells = [None, "Ayr\t", "\tAyr \t", "Bath\r\n", "Bath\u00a0", "St\tIves", "Ayr\tx"]
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    (served,) = session.run(None, {"town": np.array(cells, object)[:, None]})
    np.testing.assert_allclose(served, model.predict(pd.DataFrame({"town": cells})))


def test_a_named_zone_is_served_by_its_clock_and_offsets_by_local_times(random):
    times = pd.Series(pd.date_range("2024-03-30", periods=90, freq="37min", tz="Europe/Paris"))
    builder = tm.FeatureBuilder(dates={"t": "weekend"}, cycles={"t": "day"})
    model, y = make_pipeline(builder, tm.TableEncoder(), tm.Ridge()), random.normal(size=90)
    graph = to_onnx(model.fit(times.to_frame("t"), y))
    seconds = np.array([[time.timestamp()] for time in times])
    (served,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"t": seconds})
    np.testing.assert_allclose(served, model.predict(times.to_frame("t")), atol=1e-9)
    written = times.astype(str).to_frame("t")
    assert_served_alike(model.fit(written, y), written, rtol=1e-6)
    model.set_params(featurebuilder__formulas={"later": "t + 1"}).fit(written, y)
    with pytest.raises(InputError, match="column 't': each of its times has an offset"):
        to_onnx(model)

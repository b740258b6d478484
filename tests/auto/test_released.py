"""Models that release 0.1.0 saved still give all that they gave then, as expected.json has it."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import torchml
from tests.export.serving import run
from tests.report.test_fit_page import words
from torchml.export.model_graph import to_onnx

RELEASED = Path(__file__).parents[1] / "base" / "released"
FOLDER = RELEASED / "format-1-auto"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture(params=["as released", "saved again"])
def load(request, tmp_path):
    def again(name):
        torchml.save(torchml.load(FOLDER / f"{name}.safetensors"), tmp_path / name)
        return torchml.load(tmp_path / name)

    if request.param == "saved again":
        return again
    return lambda name: torchml.load(FOLDER / f"{name}.safetensors")


def assert_same(found, expected):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(found, expected, rtol=1e-9)
    else:
        assert list(found) == expected


@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_summarises_and_exports_the_same(name, load):
    model, expected = load(name), EXPECTED[name]
    X = rows = torchml.read_table(FOLDER / "rows.csv")
    if not hasattr(model, "feature_names_in_"):
        rows = rows.iloc[:, :2].astype(float).set_axis(["x0", "x1"], axis=1)
        X = rows.to_numpy()
    for method in expected.keys() & {"predict", "predict_proba", "predict_interval"}:
        for predictor in (model, model.best_estimator_):
            assert_same(getattr(predictor, method)(X), expected[method])
    assert model.summary_ == expected["summary"]
    assert list(model.best_estimator_.named_steps) == expected["steps"]
    board = (
        pd.DataFrame(**expected["leaderboard"]).drop(columns="params").astype({"test_score": float})
    )
    found = model.leaderboard_.drop(columns="params")
    pd.testing.assert_frame_equal(found, board.astype(found.dtypes))
    for served, wanted in zip(run(to_onnx(model), rows), expected["onnx"], strict=True):
        assert_same(served, wanted)


@pytest.mark.parametrize(
    "name",
    [pytest.param(own, marks=[pytest.mark.slow] * (own != "log-ensemble")) for own in EXPECTED],
)
def test_its_report_has_the_same_figures_and_lines(name):
    page, expected = torchml.load(FOLDER / f"{name}.safetensors").report(), EXPECTED[name]
    assert list(page.figures) == expected["figures"]
    # What follows shows the parameters of other estimators, and the version that drew the page.
    shown, numbers = (
        expected["report"].rsplit("Reproduce", 1)[0],
        re.compile(r"\d[\d,.]*\d").findall,
    )
    assert set(numbers(shown)) <= set(numbers(words(page.html)))
    for title, figure in page.figures.items():
        sums = [np.nansum(line.get_xydata()) for line in figure.axes[0].lines]
        assert_allclose(sums, expected["lines"][title])


def test_the_oldest_file_has_a_summary_but_says_what_it_lacks(houses):
    model = torchml.load(RELEASED / "format-1" / "AutoModel.safetensors")
    assert (model.summary_["winner"], model.summary_["verdict"]) == ("lasso", None)
    assert model.leaderboard_["cv_score"][0] == pytest.approx(0.8311038471727601)
    assert model.threshold_ is None
    with pytest.raises(torchml.InputError, match="saved by an older torchml, without the errors"):
        model.predict_interval(houses[0])
    with pytest.raises(torchml.InputError, match="saved by an older torchml, without what a rep"):
        model.report()
    assert "AutoModel" in model._repr_mimebundle_()["text/plain"]

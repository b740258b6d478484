import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

import torchml as tm
from tests.auto.experiments import experiment_of
from tests.export.serving import assert_served_alike, run, with_surprises
from tests.export.shops import NEW, VALUES, X, shops
from torchml.auto.ensemble.blend import Blend
from torchml.auto.search.custom import read_families
from torchml.auto.search.planning import plan_searches
from torchml.cli.commands import app
from torchml.export.model_graph import description_of

PLAIN = X.drop(columns="street")


def export(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)])


def quick(**options):
    return tm.AutoModel(models=["ridge"], folds=2, **options)


def test_the_command_exports_the_folder_that_fit_wrote(tmp_path):
    model = quick(log_target=True).fit(PLAIN, VALUES - VALUES.min())
    tm.save(model, tmp_path / "model.safetensors")
    result = export(tmp_path, "--out", tmp_path / "model.onnx")
    assert result.exit_code == 0 and "6 columns in, prediction out" in result.output
    served = run(onnx.load(tmp_path / "model.onnx"), NEW)
    np.testing.assert_allclose(*served, model.predict(NEW), rtol=1e-10)


@pytest.mark.parametrize("positive", ["high", "usual"])
def test_a_tuned_threshold_decides(positive):
    y = np.where(VALUES + np.sin(np.arange(len(X))) > 7.5, "high", "usual")
    model = quick(metric="f1", positive=positive).fit(PLAIN, y)
    assert (model.predict(NEW) != model.classes_[model.predict_proba(NEW).argmax(1)]).any()
    assert_served_alike(model, NEW)


def test_a_blend_is_served():
    members = [("tree", tm.DecisionTreeClassifier()), ("forest", tm.RandomForestClassifier(3))]
    assert_served_alike(Blend(members, [0.3, 0.7]).fit(X, VALUES.round() % 3), NEW)


def test_the_command_refuses_and_writes_nothing(tmp_path, monkeypatch):
    path, out = tmp_path / "near.safetensors", tmp_path / "model.onnx"
    tm.save(tm.KNeighborsRegressor(1).fit([[0], [1]], [0, 1]), path)
    results = {
        "KNeighborsRegressor": export(path, "--out", out),
        "one of the inputs": export(path, "--out", path),
        "model.safetensors": export(tmp_path, "--out", out),
    }
    monkeypatch.setitem(sys.modules, "onnx", None)
    results["pip install onnx"] = export(path, "--out", out)
    for message, result in results.items():
        assert result.exit_code == 2 and message in result.output
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "target", "kind"),
    [("AmesHousing.tsv.gz", "SalePrice", "Regressor"), ("bank.csv.gz", "y", "Classifier")],
)
def test_real_tables_are_served_on_every_row(data, file, target, kind, random):
    table = tm.read_table(data / file)
    y = table.pop(target)
    forest, boosting = (getattr(tm, name + kind) for name in ("RandomForest", "GradientBoosting"))
    for model in (quick(), forest(20), boosting(n_estimators=60)):
        assert_served_alike(model.fit(table, y), table)
        assert_served_alike(model, with_surprises(table, random))


def session_of(model, folder):
    description = tm.export_onnx(model, folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx"), description


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (tm.AutoModel(models=["poisson", "boosting"], folds=2, effort="quick"), "years"),
        (tm.GradientBoostingRegressor(loss="tweedie", n_estimators=5), "exposure"),
        (tm.GammaRegressor(), "exposure"),
        (tm.TweedieRegressor(power=1.5), "exposure"),
    ],
)
def test_exposure_is_an_input(model, name, random, tmp_path):
    table, years = pd.DataFrame({"age": VALUES}), pd.Series(random.uniform(1, 3, 300), name="years")
    model.fit(table, 1 + random.poisson(VALUES * years), exposure=years)
    session, description = session_of(model, tmp_path)
    assert description["inputs"] == {"age": "number", name: "number"}
    served = session.run(None, {"age": table.to_numpy(), name: years.to_numpy()[:, None]})
    np.testing.assert_allclose(*served, model.predict(table, exposure=years), rtol=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        tm.AutoModel(models=["ridge", "forest"], folds=2, effort="quick", log_target=True),
        tm.GradientBoostingRegressor(n_estimators=5),
        tm.TabularNetRegressor(max_iter=1),
        tm.MLPRegressor(max_iter=1),
    ],
)
def test_several_targets_each_have_an_output(model, tmp_path):
    table = pd.DataFrame({"age": VALUES})
    expected = model.fit(table, pd.DataFrame({"rent": VALUES**2, "sales": 99 / VALUES})).predict(
        table
    )
    session, description = session_of(model, tmp_path)
    assert description["outputs"] == ["prediction", *description["targets"]]
    together, *apart = session.run(["prediction", "rent", "sales"], {"age": table.to_numpy()})
    np.testing.assert_allclose([together, np.stack(apart, 1)], [expected] * 2, rtol=1e-10)


@pytest.mark.parametrize("levels", [[0.5], [0.45, 0.5, 0.55]])
def test_a_booster_s_quantiles_are_served_in_order(levels):
    model = tm.GradientBoostingRegressor(loss="quantile", quantile=levels, n_estimators=30)
    graph = assert_served_alike(model.fit(PLAIN, VALUES), NEW)
    assert description_of(graph)["quantiles"] == levels


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [0, 3])
def test_every_kind_of_candidate_that_a_default_fit_tries_is_served(classes, random):
    table, values = shops(2700, 3)
    visitor = random.integers(0, 400, len(table))
    table["visitor"] = [f"v{number}" for number in visitor]
    values = (
        values + np.sin(visitor) + 9 * table["floor area"].fillna(5) * table["built"].dt.day / 99
    )
    y = pd.qcut(values, classes, labels=False) if classes else values
    experiment, kinds = experiment_of(table, y, effort="best", test_size=0), {}
    for name, search in plan_searches(experiment, read_families(None, experiment.level)).items():
        for own in search.sets:
            kinds.setdefault((name, *own.space.labels.values()), search.candidates[own.indices[0]])
    assert {("baseline",), ("net",), ("boosting", "ids"), ("ridge", "generated")} <= kinds.keys()
    for candidate in kinds.values():
        model = clone(candidate.estimator).set_params(**candidate.params)
        for length in {"model__n_estimators", "model__max_iter"} & candidate.params.keys():
            model.set_params(**{length: 3})
        assert_served_alike(model.fit(table, y), with_surprises(table[:200], random), rtol=1e-5)

import sys

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import torchml as tm
from tests.export.serving import assert_served_alike, run, with_surprises
from tests.export.shops import NEW, VALUES, X
from torchml.auto.ensemble.blend import Blend
from torchml.cli.commands import app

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

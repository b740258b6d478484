import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score

import torchml
from torchml import AutoModel, DataWarning, InputError, SearchWarning, TableCleaner


def table(random, rows):
    X = pd.DataFrame({"x": random.random(rows), "kind": random.choice(list("abc"), rows)})
    clean = {"price": 1e5 * (1 + X["x"]), "days": 2 + (X["kind"] == "a") + abs(X["x"] - 0.5)}
    return X, pd.DataFrame(clean) * random.lognormal(0, 0.03, (rows, 2))


@pytest.mark.parametrize("log_target", [False, True])
def test_targets_of_any_scale_are_learned_scored_and_named(random, tmp_path, log_target):
    (X, y), (new, actual) = table(random, 600), table(random, 600)
    model = AutoModel(effort="quick", log_target=log_target).fit(X, y, test_data=(new, actual))
    torchml.save(model, tmp_path / "model")
    model = torchml.load(tmp_path / "model")
    predicted, best = model.predict(new), model.leaderboard_.iloc[0]
    assert model.target_names_ == model.summary_["targets"] == ["price", "days"]
    assert (r2_score(actual, predicted, multioutput="raw_values") > 0.93).all()
    assert best["test_score"] == pytest.approx(r2_score(actual, predicted))
    assert best["test_mae"] == pytest.approx(mean_absolute_error(actual, predicted))
    assert model.score(new, actual[["days", "price"]]) == pytest.approx(best["test_score"])
    ends = model.predict_interval(new)
    held = (ends[..., 0] <= actual) & (actual <= ends[..., 1])
    assert held.mean().tolist() == pytest.approx([0.9, 0.9], abs=0.06)


def test_small_folds_of_a_matrix_are_scored_for_each_target(random):
    X = random.normal(size=(40, 2))
    y = X * [1, 1000] + random.normal(size=(40, 2)) * [0.1, 100]
    model = AutoModel(models=["ridge", "forest", "knn", Ridge()]).fit(X, y)
    assert model.leaderboard_["cv_score"][0] == pytest.approx(0.99, abs=0.01)
    assert "Ridge" in model.leaderboard_["model"].tolist()
    assert model.target_names_ == ["y0", "y1"]


def test_rows_are_left_out_by_any_target(random):
    X, y = table(random, 100)
    y.loc[5, "days"] = np.nan
    model = AutoModel(models=["ridge", "bayesian"], clean=TableCleaner(keep_rows="days < 3"))
    with (
        pytest.warns(DataWarning, match="lack a target: 1"),
        pytest.warns(SearchWarning, match="one target"),
    ):
        model.fit(X, y)
    assert model.summary_["refitted_on_rows"] == (y["days"] < 3).sum()
    with pytest.raises(InputError, match="'days' .* 'slow'"):
        model.set_params(clean=True).fit(X, y.assign(days="slow"))
    with pytest.raises(InputError, match="'days' has only one value"):
        model.fit(X, y.assign(days=1))

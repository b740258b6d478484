import numpy as np
import pytest
from sklearn.linear_model import Ridge

import torchml
from torchml import AutoModel, InputError


@pytest.fixture
def curved(random):
    X = random.normal(size=(400, 3))
    return X, 2 * X[:, 0] + 2 * np.abs(X[:, 1]) + random.normal(size=400)


def test_a_runner_up_is_fitted_with_its_settings_and_nothing_is_tuned(curved, batches, tmp_path):
    torchml.save(AutoModel(effort="quick").fit(*curved), tmp_path / "model")
    model = torchml.load(tmp_path / "model")
    board, before = model.leaderboard_.set_index("model"), model.predict(curved[0])
    for name in ("ridge", "boosting"):
        batches.clear()
        torchml.save(model.choose(name, *curved), tmp_path / name)
        assert {candidates for _, candidates in batches} == {1}
        row = torchml.load(tmp_path / name).leaderboard_.iloc[0]
        assert (row["model"], row["params"]) == (name, board.loc[name, "params"])
        assert row["test_score"] == pytest.approx(board.loc[name, "test_score"])
    assert (model.predict(curved[0]) == before).all()


def test_the_ensemble_can_be_fitted_again_on_other_rows(curved):
    X, y = curved
    model = AutoModel(models=["ridge", "knn"], select="ensemble").fit(X[:300], y[:300])
    members = [
        own.summary_["leaderboard"][0]["members"] for own in (model, model.choose("ensemble", X, y))
    ]
    assert all(own["params"] in [old["params"] for old in members[0]] for own in members[1])


def test_save_names_the_model_to_choose_in_place_of_a_foreign_winner(random, tmp_path):
    X = random.normal(size=(200, 2))
    y = X[:, 0] + 0.1 * random.normal(size=200)
    model = AutoModel(models={"theirs": (Ridge(), {"alpha": [1, 1e4]}), "tree": None}).fit(X, y)
    with pytest.raises(InputError, match=r"model.choose\('tree', X, y\)"):
        torchml.save(model, tmp_path / "model")
    torchml.save(model.choose("tree", X, y), tmp_path / "model")
    assert model.choose("theirs", X, y).leaderboard_["params"][0] == {"alpha": 1}


def test_a_selected_family_is_tuned_though_the_effort_would_leave_it_out(curved):
    assert AutoModel(effort="quick", select="knn").fit(*curved).summary_["winner"] == "knn"


def test_a_wrong_name_or_a_forgotten_argument_is_refused(curved):
    with pytest.raises(InputError, match="select"):
        AutoModel(models=["ridge"], select="lasso").fit(*curved)
    model = AutoModel(models=["ridge"]).fit(*curved, groups=np.arange(400) // 4)
    with pytest.raises(InputError, match="fitted with groups"):
        model.choose("ridge", *curved)
    with pytest.raises(InputError, match="'forest'"):
        model.choose("forest", *curved, groups=np.arange(400) // 4)

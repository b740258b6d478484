import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

import torchml
from torchml import AutoModel, InputError, ScoreWarning


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.normal(size=(24_000, 2))
    is_event = random.random(len(X)) < 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    y = np.where(is_event, "left", "stayed")
    return (X[:4000], y[:4000]), (X[4000:], y[4000:])


def fitted(table, **options):
    return AutoModel(models=["ridge"], positive="left", **options).fit(*table[0])


def test_costs_give_the_threshold_of_decision_theory(table, tmp_path):
    torchml.save(fitted(table, costs=(40, 10)), tmp_path / "model")
    model, (X, y) = torchml.load(tmp_path / "model"), table[1]
    assert model.threshold_ == pytest.approx(10 / (10 + 40), abs=0.05)
    flagged, decision = model.predict(X) == "left", model.summary_["decision"]
    assert flagged.tolist() == (model.predict_proba(X)[:, 0] >= model.threshold_).tolist()
    cost = np.mean(40 * (~flagged & (y == "left")) + 10 * (flagged & (y != "left")))
    assert decision["cost"] == pytest.approx(cost, rel=0.08)
    assert model.leaderboard_["cv_recall"][0] == pytest.approx(decision["recall"], abs=0.02)
    assert model.choose_threshold(costs=(40, 10)).threshold == model.threshold_
    assert model.choose_threshold(costs=(10, 40)).threshold == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("score", [precision_score, recall_score])
def test_a_least_rate_holds_on_new_rows_with_little_to_spare(table, score):
    model, (X, y) = fitted(table, **{f"min_{score.__name__[:-6]}": 0.85}), table[1]
    assert 0.84 < score(y, model.predict(X), pos_label="left") < 0.9


def test_a_threshold_of_the_users_own_changes_only_that_call(table):
    model, X = fitted(table), table[1][0]
    chances = model.predict_proba(X)[:, 0]
    assert ((model.predict(X, threshold=0.1) == "left") == (chances >= 0.1)).all()
    assert ((model.predict(X) == "left") == (chances > 0.5)).all()
    row = model.thresholds_.set_index("threshold").loc[0.5]
    assert row["flagged"] == pytest.approx(np.mean(chances >= 0.5), abs=0.02)


def test_a_precision_out_of_reach_is_said(random):
    X, y = random.random((400, 2)), random.random(400) < 0.2
    with pytest.warns(ScoreWarning, match="No threshold gives a precision of at least 0.95"):
        assert (
            not AutoModel(models=["ridge"], min_precision=0.95)
            .fit(X, y)
            .summary_["decision"]["met"]
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": (1, 2), "min_recall": 0.5}, "one rule"),
        ({"costs": 3}, "a miss and of a false alarm"),
        ({"costs": (1, 0)}, "cost of a false alarm"),
        ({"min_recall": 80}, "min_recall"),
        ({"min_recall": 0.8}, "needs a target of two classes"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(random, options, message):
    with pytest.raises(InputError, match=message):
        AutoModel(**options).fit(random.random((50, 2)), random.random(50))

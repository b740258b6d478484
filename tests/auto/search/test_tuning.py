"""Failures, the time limit, and the work that families share."""

import time

import numpy as np
import pandas as pd
import pytest

import torchml
from torchml import AutoModel
from torchml.auto import model
from torchml.auto.data import options
from torchml.auto.diagnostics import evidence
from torchml.auto.search import scheduling, tuning
from torchml.auto.search.trials import TrialStore


def quick(**options):
    return AutoModel(**{"models": ["lasso", "ridge"], "folds": 2} | options)


def assert_same_board(one, other):
    pd.testing.assert_frame_equal(
        *(own.leaderboard_.drop(columns="seconds") for own in (one, other)), atol=1e-4
    )


def break_lasso(monkeypatch, from_rows=0):
    real = torchml.Lasso._fit_batch

    def fit_batch(self, batch):
        if len(batch.folds[0]) >= from_rows:
            raise RuntimeError("no luck")
        return real(self, batch)

    monkeypatch.setattr(torchml.Lasso, "_fit_batch", fit_batch)


def test_one_family_failing_does_not_sink_the_run_but_all_do(houses, monkeypatch):
    break_lasso(monkeypatch)
    failed = quick().fit(*houses)
    assert_same_board(failed, quick(models=["ridge"]).fit(*houses))
    assert (
        "'lasso' failed, so it was left out. RuntimeError: no luck"
        in failed.summary_["warnings"][0]
    )
    with pytest.raises(RuntimeError, match="no luck"):
        quick(models=["lasso"]).fit(*houses)


def test_the_first_family_may_fail(houses, monkeypatch):
    monkeypatch.setattr(torchml.GradientBoostingRegressor, "_fit_batch", lambda *_: 1 / 0)
    summary = quick(models=["ridge", "boosting"]).fit(*houses).summary_
    assert summary["winner"] == "ridge"
    assert "'boosting' failed, so it was left out. ZeroDivisionError" in summary["warnings"][0]


def test_with_no_time_at_all_the_baseline_is_the_model(houses):
    summary = quick(time_limit=1e-12).fit(*houses).summary_
    assert (summary["winner"], summary["unfinished"]) == ("baseline", ["lasso", "ridge"])


def test_a_winner_whose_last_fit_fails_gives_way(random, monkeypatch):
    X = random.normal(size=(100, 30))
    break_lasso(monkeypatch, from_rows=100)
    summary = quick().fit(X, X[:, 0] + random.normal(0, 0.5, 100)).summary_
    assert [row["model"] for row in summary["leaderboard"]] == ["ridge", "baseline"]
    assert "'lasso' failed" in summary["warnings"][0]


def test_predictions_too_large_to_keep_are_made_again_for_the_finalists_alone(houses, monkeypatch):
    expected, kept, real = quick().fit(*houses), set(), TrialStore.add

    def add(store, key, fold, trial):
        kept.update([key] * (trial.predictions is not None))
        real(store, key, fold, trial)

    monkeypatch.setattr(TrialStore, "add", add)
    monkeypatch.setattr(tuning, "_MOST_STEP_BYTES", 0)
    assert_same_board(quick().fit(*houses), expected)
    assert sorted(name for name, _ in kept) == ["baseline", *["lasso"] * 3, *["ridge"] * 3]


@pytest.mark.parametrize("limit", [None, 1e6])
def test_families_behind_one_encoder_encode_each_fold_once(limit, houses, monkeypatch):
    sizes, real = [], torchml.TableEncoder._learn

    def learn(self, lesson):
        sizes.append(len(lesson.cells))
        return real(self, lesson)

    monkeypatch.setattr(torchml.TableEncoder, "_learn", learn)
    quick(time_limit=limit).fit(*houses)
    assert sum(size < 100 for size in sizes) == 2 + 2  # the baseline has an encoder of its own


def test_the_time_limit_may_count_from_before_the_call(houses, monkeypatch):
    monkeypatch.setattr(options, "_GRACE_SECONDS", 0)
    late = quick(time_limit=1000).fit(*houses, start_time=time.monotonic() - 1000)
    assert late.summary_["unfinished"] == ["lasso", "ridge"]


@pytest.fixture
def clock(monkeypatch):
    """A clock that stands still, but at each pause of a booster or a forest, by its rows."""
    now = [0.0]
    for kind in (torchml.GradientBoostingRegressor, torchml.RandomForestRegressor):

        def fit_batch(self, batch, *more, real=kind._fit_batch):
            steps = real(self, batch, *more)
            while True:
                try:
                    done = next(steps)
                except StopIteration as end:
                    return end.value
                now[0] += sum(map(len, batch.folds)) * len(batch.candidates) / 240
                yield done

        monkeypatch.setattr(kind, "_fit_batch", fit_batch)
    for module in (model, options, tuning, scheduling, evidence, time):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    monkeypatch.setattr("torchml.base.engine.tasks.perf_counter", lambda: now[0])
    return now


@pytest.fixture
def smooth(random):
    X = random.uniform(-2, 2, size=(300, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1]


def test_a_short_limit_stops_the_first_booster_and_still_gives_its_model(smooth, clock):
    found = quick(models=["forest", "boosting"], time_limit=40).fit(*smooth).summary_
    row = next(own for own in found["leaderboard"] if own["model"] == "boosting")
    assert row["test_score"] > 0.5 and row["params"]["n_estimators"] < 500
    assert "boosting" in found["unfinished"] and clock[0] <= 44
    assert "The time limit ended the search early" in " ".join(found["warnings"])


def test_time_that_is_left_over_goes_to_more_candidates_unless_the_effort_is_quick(random, clock):
    X = random.normal(size=(100, 2))
    tried = {}
    for effort, limit in [("quick", None), ("quick", 1e6), ("standard", None), ("standard", 1e6)]:
        fitted = quick(models=["boosting"], effort=effort, time_limit=limit).fit(
            X, X[:, 0] + X[::-1, 1]
        )
        assert not fitted.summary_["unfinished"]
        tried[effort, limit] = len(fitted.state_.evidence.tuning["boosting"])
    assert [tried["quick", None], tried["quick", 1e6], tried["standard", None]] == [2, 2, 5]
    assert tried["standard", 1e6] >= 11 + 18


def test_the_same_seed_gives_the_same_model(houses):
    one, other = (AutoModel(folds=3).fit(*houses).predict(houses[0]) for _ in range(2))
    assert (one == other).all()

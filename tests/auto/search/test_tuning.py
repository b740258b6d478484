"""Failures, the time limit, and the work that families share."""

import time

import pandas as pd
import pytest

import torchml
from torchml import AutoModel
from torchml.auto import model
from torchml.auto.data import options
from torchml.auto.search import tuning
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


def test_a_family_may_fail_while_it_is_planned(houses, monkeypatch):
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


@pytest.mark.slow
def test_a_time_limit_gives_the_best_so_far(houses, monkeypatch):
    """On this clock, each batch of forests takes 100 seconds and nothing else takes any."""
    now, real = [0], torchml.RandomForestRegressor._fit_batch

    def fit_batch(self, batch):
        now[0] += 100 * (len(batch.folds) > 1)
        return real(self, batch)

    monkeypatch.setattr(torchml.RandomForestRegressor, "_fit_batch", fit_batch)
    for module in (model, options, tuning, time):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    limits = (None, 1e6, 400, 50)
    found = {t: quick(models=["ridge", "forest"], time_limit=t).fit(*houses) for t in limits}
    assert_same_board(found[1e6], found[None])
    assert [own.summary_["unfinished"] for own in found.values()] == [
        [],
        [],
        ["forest"],
        ["forest"],
    ]
    assert "only partly tuned: 'forest'" in found[400].summary_["warnings"][0]
    assert "left out: 'forest'" in found[50].summary_["warnings"][0]
    assert list(found[50].leaderboard_["model"]) == ["ridge", "baseline"]

"""Trees in the engine: pausing, dropping, and the estimators that come out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1

import torchml
from tests.trees.runs import in_steps, jobs_of, spare_bytes, start
from torchml import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor

X, VALUES = make_friedman1(200, 5, noise=1, random_state=0)
LABELS = np.digitize(VALUES, [12, 17])
# In each grid, the last candidate takes the most work.
CASES = {
    "boosting": (
        GradientBoostingRegressor(subsample=0.8),
        [{"n_estimators": 6, "max_depth": 2}, {"n_estimators": 20}],
    ),
    "first rounds of one booster": (
        GradientBoostingClassifier(),
        [{"n_estimators": 6}, {"n_estimators": 20}],
    ),
    "rounds found by trials": (
        GradientBoostingRegressor(n_iter_no_change=2),
        [{"learning_rate": 0.9}, {"learning_rate": 0.3}],
    ),
    "forest": (
        RandomForestRegressor(),
        [{"n_estimators": 6, "max_depth": 2}, {"n_estimators": 20}],
    ),
}


@pytest.fixture(params=CASES)
def case(request, monkeypatch):
    monkeypatch.setattr("torchml.trees.forest.grower.batch_bytes", lambda device: 30_000)
    monkeypatch.setattr("torchml.trees.boosting.training.MOST_ROUNDS_TO_PAUSE", 1)
    jobs = jobs_of(*CASES[request.param], len(X))
    return jobs, LABELS if "first" in request.param else VALUES


def test_a_run_that_pauses_at_every_step_gives_the_models_of_fit(case):
    jobs, y = case
    results, steps = in_steps(start(jobs, X, y))
    assert steps > 12
    for job in jobs:
        alone = job.candidate.build().fit(X[job.split.train], y[job.split.train])
        predict = "predict_proba" if y is LABELS else "predict"
        expected = getattr(alone, predict)(X[job.split.test])
        assert_array_equal(results[job].predictions.squeeze(1), expected)
        assert_array_equal(getattr(results[job].estimator, predict)(X[job.split.test]), expected)


def test_dropping_saves_steps_and_leaves_the_others_unchanged(case):
    jobs, y = case
    whole, all_steps = in_steps(start(jobs, X, y))
    results, steps = in_steps(start(jobs, X, y), drop=jobs[1::2])
    assert list(results) == jobs[::2]
    assert steps <= all_steps - 8
    assert all(torch.equal(results[job].predictions, whole[job].predictions) for job in results)


def test_a_whole_fold_can_be_dropped(case):
    jobs, y = case
    whole = start(jobs, X, y).finish()
    results, _ = in_steps(start(jobs, X, y), drop=jobs[2:], after=3)
    assert list(results) == jobs[:2]
    assert all(torch.equal(results[job].predictions, whole[job].predictions) for job in results)


@pytest.mark.parametrize(
    ("kind", "y", "output"),
    [
        (RandomForestRegressor, VALUES, "oob_prediction_"),
        (torchml.RandomForestClassifier, LABELS, "oob_decision_function_"),
    ],
)
def test_a_forest_from_a_batch_is_scored_out_of_bag_and_can_grow_on(kind, y, output, batches):
    jobs = jobs_of(kind(oob_score=True), [{"n_estimators": 25}, {"n_estimators": 30}], len(X))
    results = start(jobs, X, y).finish()
    assert batches == [(2, 2)]
    rows = X[jobs[2].split.train], y[jobs[2].split.train]
    found = results[jobs[2]].estimator
    for size in (25, 30):
        expected = kind(size, oob_score=True).fit(*rows)
        assert found.oob_score_ == expected.oob_score_
        assert_array_equal(getattr(found, output), getattr(expected, output))
        found.set_params(warm_start=True, n_estimators=30).fit(*rows)


def test_a_model_from_a_batch_holds_no_memory_of_the_others(case):
    jobs, y = case
    assert {spare_bytes(own.estimator) for own in start(jobs, X, y).finish().values()} == {0}

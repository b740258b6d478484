"""Candidates that train until the test rows of all their splits stop improving."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import torchml
from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Job, Outputs, Run, read_splits


def run_of(X, y, model, classify=False):
    candidates = [Candidate(model, {"max_depth": depth}, stops_early=True) for depth in (2, 5)]
    splits = read_splits(3, X, None, False, None, None)
    jobs = [Job(split, candidate) for candidate in candidates for split in splits]
    return Run(Dataset(X, y, read_target(y, len(y), classify)), jobs, Outputs(predictions=True))


@pytest.fixture
def rows(random):
    X = random.normal(size=(300, 4))
    return X, X[:, 0] + X[:, 1] + random.normal(size=300)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_rounds_are_best_for_all_folds_and_each_is_scored_by_the_others(rows, workers):
    X, y = rows
    model = torchml.GradientBoostingRegressor(n_estimators=120, learning_rate=0.2)
    with joblib.parallel_config("threading", n_jobs=workers):
        results = list(run_of(X, y, model).finish().items())
    for depth in (2, 5):
        own = [pair for pair in results if pair[0].candidate.params["max_depth"] == depth]
        stages, losses = [], []
        for job, _ in own:
            train, test = job.split.train, job.split.test
            fitted = job.candidate.build().fit(X[train], y[train])
            stages.append(list(fitted.staged_predict(X[test])))
            losses.append([metrics.mean_squared_error(y[test], stage) for stage in stages[-1]])
        best = np.mean(losses, axis=0).argmin()
        assert 1 < best < 100
        for fold, (_, result) in enumerate(own):
            on_others = np.delete(losses, fold, axis=0).mean(0)[: best + 41].argmin()
            assert result.found == {"n_estimators": best + 1}
            assert_allclose(result.predictions[:, 0], stages[fold][on_others])


def test_a_hurried_run_ends_with_its_best_rounds_so_far(rows):
    model = torchml.GradientBoostingRegressor(n_estimators=10**4, learning_rate=1e-5)
    run = run_of(*rows, model)
    for _ in range(8):
        assert not run.advance(0)
    run.hurry()
    rounds = [result.found["n_estimators"] for result in run.finish().values()]
    assert len(rounds) == 6
    assert 1 <= min(rounds) <= max(rounds) < 10**4


def test_a_class_that_a_fold_never_saw_takes_no_part_in_stopping(rows):
    X, y = rows[0], 2 * (rows[0][:, 0] > 0)
    y[0] = 1
    results = run_of(X, y, torchml.GradientBoostingClassifier(n_estimators=30), True).finish()
    for job, result in results.items():
        assert (result.predictions.argmax(1).numpy() == y[job.split.test]).mean() > 0.95

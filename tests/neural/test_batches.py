"""Perceptrons in the engine: pausing, dropping, and the estimators that come out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from tests.trees.runs import in_steps, jobs_of, spare_bytes, start
from torchml import MLPClassifier, MLPRegressor

X, VALUES = make_friedman1(300, 5, noise=1, random_state=0)
# At the second rate the loss keeps falling, and at the first it never falls by ``tol``.
GRID = [{"learning_rate_init": 1e-8}, {"learning_rate_init": 0.01}]


@pytest.fixture(params=[MLPRegressor, MLPClassifier])
def case(request):
    # On some CPUs, MKL rounds a product with narrower layers by where in memory it starts.
    model = request.param((16, 16), max_iter=12, n_iter_no_change=3)
    return jobs_of(model, GRID, len(X)), VALUES if request.param is MLPRegressor else VALUES > 14


def test_a_run_that_pauses_after_every_epoch_gives_the_models_of_one_go(case):
    jobs, y = case
    whole, (results, steps) = start(jobs, X, y).finish(), in_steps(start(jobs, X, y))
    assert steps > 12
    assert all(torch.equal(results[job].predictions, whole[job].predictions) for job in jobs)
    rows = jobs[3].split.train
    found, alone = results[jobs[3]].estimator, jobs[3].candidate.build().fit(X[rows], y[rows])
    assert_allclose(found.loss_curve_, alone.loss_curve_)
    assert_allclose(found.coefs_[0], alone.coefs_[0], atol=1e-9)


def test_dropping_saves_epochs(case):
    jobs, y = case
    results, steps = in_steps(start(jobs, X, y), drop=jobs[1::2])
    assert list(results) == jobs[::2]
    assert steps <= in_steps(start(jobs, X, y))[1] - 6


@pytest.mark.parametrize("dropped", [slice(2), slice(None, None, 2)], ids=["fold", "candidate"])
def test_dropping_leaves_the_others_unchanged(case, dropped):
    model, y, single = case[0][0].candidate.estimator, case[1], X.astype(np.float32)
    jobs = jobs_of(model, [{"alpha": 0}, {"alpha": 1}], len(X))
    whole = start(jobs, single, y).finish()
    results, _ = in_steps(start(jobs, single, y), drop=jobs[dropped])
    assert len(results) == 2
    assert all(torch.equal(results[job].predictions, whole[job].predictions) for job in results)


def test_a_network_from_a_batch_holds_no_memory_of_the_others(case):
    jobs, y = case
    models = [own.estimator for own in start(jobs, torch.tensor(X), y).finish().values()]
    assert all(isinstance(model.coefs_[0], torch.Tensor) for model in models)
    assert set(map(spare_bytes, models)) == {0}

"""Every solver can pause, and the batched ones stop work on problems that were dropped."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import is_classifier

import torchml
from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Job, Run, Split

DESCENT = {"random_state": 0, "tol": 1e-4}
MODELS = {
    "proximal gradient": torchml.LogisticRegression(l1_ratio=1),
    "working set": torchml.PoissonRegressor(),
    "L-BFGS": torchml.Ridge(30),
    "gradient descent": torchml.Ridge(solver="gd", **DESCENT),
    "SGD": torchml.Ridge(solver="sgd", batch_size=40, **DESCENT),
    "evidence": torchml.BayesianRidge(),
    "stepwise": torchml.StepwiseRegression(),
}


def dataset_for(model, random, is_sparse=False):
    X = random.normal(size=(80, 5)) + random.normal(size=(80, 1))
    y = random.poisson(np.exp(X[:, :3].mean(1))) * 1.0
    X = csr_array(np.c_[X, random.random((80, 260)) < 0.05]) if is_sparse else X
    y = y > 1 if is_classifier(model) else y
    return Dataset(X, y, read_target(y, 80, is_classifier(model)))


def count_steps(run):
    return next(steps for steps in range(1, 10_000) if run.advance(0))


@pytest.mark.parametrize("solver", MODELS)
def test_a_fit_that_pauses_at_every_step_equals_a_plain_one(solver, random):
    dataset = dataset_for(MODELS[solver], random, solver == "L-BFGS")
    job = Job(Split(), Candidate(MODELS[solver]), keep_estimator=True)
    run = Run(dataset, [job])
    direct = Run(dataset_for(torchml.Ridge(), random), [Job(Split(), Candidate(torchml.Ridge(0)))])
    assert count_steps(run) > count_steps(direct) + 1
    plain = job.candidate.build().fit(dataset.X, dataset.y)
    assert_array_equal(run.results[job].estimator.coef_, plain.coef_)


@pytest.mark.parametrize("count", [1, 2])
def test_the_path_kernel_pauses_between_folds(count, random, threads):
    threads(count)
    dataset, lasso = dataset_for(torchml.Lasso(), random), Candidate(torchml.Lasso(0.1))
    jobs = [Job(Split(np.arange(first, 80)), lasso, True) for first in range(6)]
    run = Run(dataset, jobs)
    assert count_steps(run) >= len(jobs) + len(jobs) // count  # to prepare them, and to fit them
    for first, job in enumerate(jobs):
        plain = lasso.build().fit(dataset.X[first:], dataset.y[first:])
        assert_allclose(run.results[job].estimator.coef_, plain.coef_, atol=1e-6)


def test_a_dropped_problem_does_not_keep_its_batch_running(random):
    model, split = torchml.Ridge(), Split()
    dataset = dataset_for(model, random, is_sparse=True)
    easy, hard = (Job(split, Candidate(model, {"alpha": a}), True) for a in (1e6, 3))
    run = Run(dataset, [easy, hard])
    run.advance(0), run.advance(0)  # the fold is prepared, and the solver has begun
    run.drop([hard])
    assert count_steps(run) < count_steps(Run(dataset, [easy, hard])) / 2
    plain = easy.candidate.build().fit(dataset.X, dataset.y)
    assert_allclose(run.results[easy].estimator.coef_, plain.coef_, atol=1e-9)

"""Problems that start from a guide's minimum end where a fit of their own does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import torchml
from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Job, Run, Split

ROWS = 12_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_drifting", [False, True])
@pytest.mark.parametrize("classes", [0, 3])
def test_a_path_on_tall_folds_equals_single_fits(classes, is_drifting, random):
    X = np.c_[random.normal(size=(ROWS, 3)), np.eye(4)[random.integers(0, 4, ROWS)]]
    mean = np.exp(X @ [0.8, -0.3, 0, 0.5, 0, 0, -1])
    y = random.gamma(2 * random.poisson(mean))
    X[:, 2] += is_drifting * np.linspace(0, 9, ROWS)  # which makes the folds unlike each other
    strengths = np.geomspace(1, 1e-5, 10)
    model, grid = torchml.TweedieRegressor(power=1.5), [{"alpha": own} for own in strengths]
    if classes:
        model, y = torchml.LogisticRegression(), np.digitize(y, [1, 3])
        grid = [{"C": 1 / (ROWS * own)} for own in strengths]
    model.set_params(l1_ratio=0.5)
    splits = Split(np.arange(10_000)), Split(np.arange(2000, ROWS))
    candidates = [Candidate(model, params) for params in grid]
    jobs = [Job(split, own, keep_estimator=True) for split in splits for own in candidates]
    results = Run(Dataset(X, y, read_target(y, ROWS, bool(classes))), jobs).finish()
    steps = []
    for job in jobs[10::3]:
        alone = clone(model).set_params(**job.candidate.params).fit(X[2000:], y[2000:])
        found, method = results[job].estimator, "predict_proba" if classes else "predict"
        assert_allclose(getattr(found, method)(X), getattr(alone, method)(X), rtol=1e-4)
        steps.append((np.sum(found.n_iter_), np.sum(alone.n_iter_)))
    assert np.less(*np.sum(steps, axis=0))

"""The runner's held-out predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import torchml
from torchml.base.batches import Search
from torchml.base.data.inputs import read_target
from torchml.base.problem import Problem
from torchml.base.runner import Runner
from torchml.metrics.scoring import BY_NAME


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("scored", [True, False])
@pytest.mark.parametrize("classify", [True, False])
def test_kept_outputs_are_those_of_plain_fits(random, batched, scored, classify):
    X = random.normal(size=(61, 3))
    y = X[:, 0] + random.normal(size=61)
    if classify:
        y = 2 * (y > 0)
        y[0] = 1  # the first fold is trained without this class
    model = (torchml.KNeighborsClassifier if classify else torchml.KNeighborsRegressor)()
    splits = list(torchml.KFold(3).split(X))
    problem = Problem(X, y, read_target(y, len(y), classify), None, splits)
    candidates = [{"n_neighbors": 7}, {"n_neighbors": 2}]
    scorers = [BY_NAME["log_loss" if classify else "mae"]] * scored
    runner = Runner(problem, scorers, batched=batched, keep_outputs=True)
    scores = runner.run([Search(model, candidates)])
    plain = Runner(problem, scorers).run([Search(model, candidates)])
    assert_allclose(scores.test, plain.test)
    for (place, fold), output in np.ndenumerate(scores.outputs):
        train, test = splits[fold]
        fitted = clone(model).set_params(**candidates[place]).fit(X[train], y[train])
        expected = np.zeros((len(test), 3 if classify else 1))
        if classify:
            expected[:, fitted.classes_] = fitted.predict_proba(X[test])
        else:
            expected[:, 0] = fitted.predict(X[test])
        assert_allclose(output, expected)

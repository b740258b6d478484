"""``n_jobs`` and ``verbose``."""

import os

import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator, RegressorMixin

import torchml

X, y = np.arange(40.0).reshape(20, 2) % 7, np.arange(20.0)


class Threads(RegressorMixin, BaseEstimator):
    """Scores the number of threads that it was fitted on."""

    def fit(self, X, y):
        self.threads_ = torch.get_num_threads()
        return self

    def score(self, X, y):
        return self.threads_


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 3), (-1, 3), (-2, 2), (1, 1), (99, 4)])
def test_n_jobs_sets_the_threads_of_that_work_alone(n_jobs, expected, monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    torch.set_num_threads(3)
    try:
        scores = torchml.cross_validate(Threads(), X, y, cv=2, n_jobs=n_jobs)["test_score"]
        assert (scores.tolist(), torch.get_num_threads()) == ([expected] * 2, 3)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("options", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"verbose": "yes"}])
def test_other_values_are_refused(options):
    with pytest.raises(torchml.InputError, match=next(iter(options))):
        torchml.BaggingRegressor(**options).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        torchml.MLPRegressor(2, max_iter=3),
        torchml.GridSearchCV(torchml.Ridge(), {"alpha": [1, 2]}),
        torchml.BaggingRegressor(torchml.Ridge(), 2),
        torchml.KMeans(2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_verbose_tells_the_progress_on_standard_error(model, capsys):
    model.set_params(verbose=0).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X, y)
    out, lines = capsys.readouterr()
    assert not out and lines.splitlines()[-1].startswith(f"[{type(model).__name__}] 100% done")
    assert lines.count("100%") == 1

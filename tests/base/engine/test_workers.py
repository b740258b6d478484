import os
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline

import torchml
from torchml.base.engine import Candidate, Dataset, Job, Outputs, Run, read_splits
from torchml.core.errors import InputError


@pytest.fixture(scope="module")
def shops():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=240), "town": random.choice(list("abcd"), 240)})
    return X, 2 * X["size"] + (X["town"] == "a") + random.normal(size=240)


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def moody(trouble=None):
    class Moody(RegressorMixin, BaseEstimator):  # local, so that it travels by value
        def __init__(self, trouble=None):
            self.trouble = trouble

        def fit(self, X, y, offset=0):
            if self.trouble == "warn":
                warnings.warn("moody", RuntimeWarning, stacklevel=1)
            if self.trouble == "fail":
                raise ZeroDivisionError("moody")
            self.process_, self.mean_ = os.getpid(), np.mean(y) + offset
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    return Moody(trouble)


def search_scores(estimator, grid, X, y):
    search = torchml.GridSearchCV(estimator, grid, cv=3, return_train_score=True).fit(X, y)
    return np.array([own for name, own in search.cv_results_.items() if name.startswith("split")])


def assert_searches_as_here(backend, X, y):
    trees = torchml.GradientBoostingRegressor(), {"n_estimators": [3, 6], "max_depth": [1, 2, 3]}
    line = make_pipeline(torchml.TableEncoder(), torchml.Ridge()), {"ridge__alpha": [0.1, 30]}
    expected = [search_scores(*search, X, y) for search in (trees, line)]
    held_out = torchml.cross_val_predict(line[0], X, y)
    with joblib.parallel_config(**backend):
        np.testing.assert_array_equal(search_scores(*trees, X, y), expected[0])
        np.testing.assert_allclose(search_scores(*line, X, y), expected[1], rtol=1e-11)
        np.testing.assert_allclose(torchml.cross_val_predict(line[0], X, y), held_out, rtol=1e-10)


def assert_troubles_come_back(X, y):
    grid = {"trouble": [None, "warn", "fail"]}
    with pytest.warns(Warning) as caught:
        search = torchml.GridSearchCV(moody(), grid, cv=3, error_score=-7).fit(X, y)
    found = {(own.category, str(own.message)[:13]) for own in caught}
    assert found == {(RuntimeWarning, "moody"), (FitFailedWarning, "3 fits failed")}
    assert list(search.cv_results_["mean_test_score"] == -7) == [False, False, True]
    with pytest.raises(ZeroDivisionError):
        torchml.cross_validate(moody("fail"), X, y, error_score="raise")
    with pytest.raises(InputError, match="'town' holds text"):
        torchml.cross_validate(torchml.Ridge(), X, y)


def test_searches_on_threads_match_local_ones(shops):
    assert_searches_as_here({"backend": "threading", "n_jobs": 4}, *shops)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert_troubles_come_back(*shops)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_the_workflow_on_forked_workers_gives_the_local_model(shops):
    model = torchml.AutoModel(models=["ridge"], folds=3)
    expected = model.fit(*shops).predict(shops[0])
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        np.testing.assert_allclose(model.fit(*shops).predict(shops[0]), expected, rtol=1e-9)


def test_without_a_backend_joblib_runs_nothing(shops, monkeypatch):
    monkeypatch.delattr(joblib, "Parallel")
    assert len(torchml.cross_validate(moody(), *shops)["test_score"]) == 5


def test_candidates_are_dealt_out_without_parting_those_that_one_fit_serves(shops, batches):
    grid, split = {"n_estimators": [5, 9], "max_depth": [1, 2, 3]}, (range(200), range(200, 240))
    with joblib.parallel_config(backend="threading", n_jobs=4):
        model = torchml.GradientBoostingRegressor()
        torchml.GridSearchCV(model, grid, cv=[split], refit=False).fit(*shops)
    assert batches == [(1, 2)] * 3


def test_workers_report_progress_and_keep_to_the_time(shops):
    candidate, seen = Candidate(moody()), []
    jobs = [Job(split, candidate) for split in read_splits(4, shops[0], None, False, None, None)]
    run = Run(Dataset(*shops), jobs, Outputs([None]))
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert not run.advance(-1) and not run.results
        assert run.advance(progress=seen.append)
    assert seen == [0.25, 0.5, 0.75, 1]


@pytest.mark.slow
def test_a_dask_cluster_does_the_work_and_gives_the_local_results(dask, shops):
    assert_searches_as_here({"backend": "dask"}, *shops)
    with joblib.parallel_config(backend="dask"):
        assert_troubles_come_back(*shops)
        found = torchml.cross_validate(
            moody(), *shops, cv=12, return_estimator=True, params={"offset": 100}
        )
    assert {own.process_ for own in found["estimator"]} <= set(dask.run(os.getpid).values())
    assert all(own.mean_ > 90 for own in found["estimator"])


@pytest.mark.slow
def test_the_table_is_sent_to_a_cluster_once(dask, shops, monkeypatch):
    sent, scatter = [], dask.scatter
    monkeypatch.setattr(dask, "scatter", lambda x, **how: sent.append(x) or scatter(x, **how))
    with joblib.parallel_config(backend="dask", client=dask):
        torchml.GridSearchCV(moody(), {"trouble": list("abcdef")}).fit(*shops)
    assert len(sent) == 1 and sent[0].nbytes > 8 * len(shops[0])


@pytest.mark.slow
def test_the_workflow_on_a_cluster_gives_the_local_leaderboard(dask, shops):
    distributed = pytest.importorskip("distributed")
    options = {"models": ["ridge", "lasso", "forest"], "folds": 3}
    local = torchml.AutoModel(**options).fit(*shops)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(dask) as stream:
        remote = torchml.AutoModel(**options).fit(*shops)
    assert len(stream.data) >= 6
    boards = [own.leaderboard_.drop(columns="seconds") for own in (local, remote)]
    pd.testing.assert_frame_equal(*boards, rtol=1e-9)
    np.testing.assert_allclose(remote.predict(shops[0]), local.predict(shops[0]), rtol=1e-9)

"""What a run gives for any set of jobs, and how it pauses, drops them and fails."""

import gc
import warnings
import weakref
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import torchml
from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Job, Outputs, Run, Split, fit_one, read_splits
from torchml.metrics.scoring import BY_NAME


def dataset_of(X, y, classify=False):
    return Dataset(X, y, read_target(y, len(y), classify))


def three_splits(X):
    return read_splits(3, X, None, False, None, None)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("classify", [True, False])
def test_scores_and_predictions_are_those_of_plain_fits(random, batched, classify):
    X = random.normal(size=(61, 3))
    y = X[:, 0] + random.normal(size=61)
    if classify:
        y = 2 * (y > 0)
        y[0] = 1  # the first fold is trained without this class
    model = (torchml.KNeighborsClassifier if classify else torchml.KNeighborsRegressor)()
    candidates = [Candidate(model, {"n_neighbors": count}) for count in (7, 2)]
    jobs = [Job(split, candidate) for split in three_splits(X) for candidate in candidates]
    outputs = Outputs([BY_NAME["accuracy" if classify else "mae"]], predictions=True)
    results = Run(dataset_of(X, y, classify), jobs, outputs, batched=batched).finish()
    assert results.keys() == set(jobs)
    for job, result in results.items():
        train, test = job.split.train, job.split.test
        fitted = job.candidate.build().fit(X[train], y[train])
        expected = np.zeros((len(test), 3 if classify else 1))
        if classify:
            expected[:, fitted.classes_] = fitted.predict_proba(X[test])
            score = metrics.accuracy_score(y[test], fitted.predict(X[test]))
        else:
            expected[:, 0] = fitted.predict(X[test])
            score = -metrics.mean_absolute_error(y[test], expected[:, 0])
        assert_allclose(result.predictions, expected)
        assert_allclose(result.test_scores, [score])


def test_any_set_of_jobs_gives_the_estimators_of_plain_fits(houses, random):
    X, y = houses
    line = make_pipeline(torchml.TableEncoder(), torchml.Ridge())
    candidates = [
        *(Candidate(line, {"ridge__alpha": alpha}) for alpha in (1, 10, 100)),
        Candidate(line, {"tableencoder__max_categories": 3}),
        Candidate(torchml.DecisionTreeRegressor(), {"max_depth": 2}),
        Candidate(make_pipeline(torchml.TableEncoder(), linear_model.Ridge())),
    ]
    splits = [*three_splits(X), Split(), Split(np.arange(50), weights=np.arange(1.0, 51))]
    every = [Job(split, candidate, True) for split in splits for candidate in candidates]
    jobs = [every[index] for index in random.permutation(len(every))[:20]]
    results = Run(dataset_of(X, y), jobs, Outputs([BY_NAME["r2"]])).finish()
    assert results.keys() == set(jobs)
    for job, result in results.items():
        rows, plain = (
            job.split.train if job.split.train is not None else slice(None),
            job.candidate.build(),
        )
        names = [f"{name}__" for name, _ in getattr(plain, "steps", ())] or [""]
        weights = {f"{name}sample_weight": job.split.weights for name in names}
        plain.fit(X.iloc[rows], y.iloc[rows], **weights)
        assert repr(result.estimator) == repr(plain)
        assert_allclose(result.estimator.predict(X), plain.predict(X), rtol=1e-7)
        if len(test := job.split.test):
            assert_allclose(result.test_scores, [plain.score(X.iloc[test], y.iloc[test])])
        else:
            assert result.test_scores is None


def test_refitting_one_estimator_leaves_those_of_its_fold_alone(houses):
    X, y = houses
    line, split = make_pipeline(torchml.TableEncoder(), torchml.Ridge()), Split()
    jobs = [Job(split, Candidate(line, {"ridge__alpha": alpha}), True) for alpha in (1, 10)]
    first, second = (own.estimator for own in Run(dataset_of(X, y), jobs).finish().values())
    before = second.predict(X)
    first.fit(X[:20], y[:20])
    assert_array_equal(second.predict(X), before)


@pytest.fixture
def boosters(houses, monkeypatch):
    monkeypatch.setattr("torchml.trees.boosting.training.MOST_ROUNDS_TO_PAUSE", 1)
    model = torchml.GradientBoostingRegressor(n_estimators=12, max_depth=2)
    candidates = [Candidate(model, {"learning_rate": rate}) for rate in (0.1, 0.5)]
    jobs = [Job(split, own) for split in three_splits(houses[0]) for own in candidates]
    return dataset_of(*houses), jobs, Outputs(predictions=True)


def test_a_run_that_pauses_at_every_step_gives_the_same_and_loses_no_work(boosters):
    steps, seen = [], []
    expected = Run(*boosters).finish(steps.append)
    run = Run(replace(boosters[0]), *boosters[1:])  # with an empty cache
    while not run.advance(0, seen.append):
        assert not run.results
    assert seen == steps == sorted(steps)
    assert len(seen) > 12 and seen[-1] == 1
    for job, result in expected.items():
        assert_array_equal(run.results[job].predictions, result.predictions)


def test_jobs_that_are_dropped_in_the_middle_of_a_fit_change_no_other(boosters):
    jobs, expected, run, seen = boosters[1], Run(*boosters).finish(), Run(*boosters), [0]
    while seen[-1] < 0.3:
        run.advance(0, seen.append)
    run.drop(jobs[:3])
    assert run.finish().keys() == set(jobs[3:])
    for job, result in run.results.items():
        assert_array_equal(result.predictions, expected[job].predictions)


def test_a_collector_gets_each_result_and_may_drop_the_rest(houses):
    X, y = houses
    kinds = torchml.DecisionTreeRegressor, torchml.RandomForestRegressor
    first, second = (make_pipeline(torchml.TableEncoder(), kind(max_depth=2)) for kind in kinds)
    candidates, seen = [Candidate(first), Candidate(second)], []
    jobs = [Job(split, candidate) for candidate in candidates for split in three_splits(X)]

    def collect(job, result):
        seen.append(job)
        run.drop(jobs[3:])

    run = Run(dataset_of(X, y), jobs, collect=collect)
    assert run.finish() == {}
    assert seen == jobs[:3]


def test_a_tolerated_error_ends_only_its_own_jobs(houses):
    X, y = houses
    tree = torchml.DecisionTreeRegressor()
    candidates = [Candidate(tree, {"max_depth": depth}) for depth in (-1, 2)]
    candidates += [Candidate(torchml.Ridge()), Candidate(linear_model.Ridge())]
    jobs = [Job(Split(), candidate) for candidate in candidates]
    results = Run(dataset_of(X, y), jobs, tolerate=lambda error: True).finish()
    errors = [results[job].error for job in jobs]
    assert "max_depth" in str(errors[0]) and "takes numbers" in str(errors[2])
    assert errors[1] is None and errors[3] is not None
    with pytest.raises(torchml.InputError, match="max_depth"):
        Run(dataset_of(X, y), jobs).finish()


def test_a_warning_stays_with_its_results_and_is_given_once(random):
    X, y = random.normal(size=(40, 3)), random.normal(size=40)
    hasty, sound = Candidate(torchml.Ridge(solver="gd", max_iter=1)), Candidate(torchml.Ridge())
    jobs = [Job(split, candidate) for split in three_splits(X) for candidate in (hasty, sound)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = Run(dataset_of(X, y), jobs).finish()
    assert [(own.category, own.filename) for own in caught] == [(ConvergenceWarning, __file__)]
    kinds = [[type(warning) for warning in results[job].warnings] for job in jobs]
    assert kinds == [[ConvergenceWarning], []] * 3


def test_a_later_run_finds_the_folds_of_the_last_already_transformed(houses):
    fitted_on = []

    class Counting(torchml.TableEncoder):
        def fit_transform(self, X, y=None, sample_weight=None):
            fitted_on.append(len(X))
            return super().fit_transform(X, y, sample_weight)

    dataset, splits, encoder = dataset_of(*houses), three_splits(houses[0]), Counting()
    for model in (torchml.Ridge(), torchml.Lasso(100)):
        candidate = Candidate(make_pipeline(encoder, model))
        Run(dataset, [Job(split, candidate) for split in splits]).finish()
    assert fitted_on == [len(split.train) for split in splits]


def test_a_dataset_frees_its_cache_without_the_garbage_collector(houses):
    dataset = dataset_of(*houses)
    cache = weakref.ref(dataset.cache)
    gc.disable()
    try:
        fitted = fit_one(dataset, Candidate(make_pipeline(torchml.TableEncoder(), torchml.Ridge())))
        assert dataset.cache.tables
        del dataset
        assert cache() is None
    finally:
        gc.enable()
    assert fitted.score(*houses) > 0.5

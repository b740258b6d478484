"""The network for raw tables: what it reads, what it learns, and how it stops."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import torchml
from tests.base.estimators.test_modules import assert_trains_as_a_copy
from tests.export.serving import assert_served_alike
from tests.trees.runs import in_steps, jobs_of, start
from torchml import TabularNetClassifier, TabularNetRegressor
from torchml.base.engine import Candidate, Job, read_splits
from torchml.core.errors import InputError
from torchml.neural.tabular_layout import BINS, TabularLayout

SMALL = {"hidden_layer_sizes": (16, 16), "n_members": 2, "max_iter": 3}


@pytest.fixture
def shops(random):
    """Each column adds as much to the target, in a way of its own."""
    rows = 900
    size, town = random.lognormal(10, 2, rows), random.integers(30, size=rows)
    days, is_gap = random.integers(700, size=rows), random.random(rows) < 0.5
    X = pd.DataFrame(
        {
            "size": size,
            "town": [f"t{own}" for own in town],
            "kind": pd.Categorical(random.choice(["a", "b", "c"], rows)),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "staff": np.where(is_gap, np.nan, random.normal(size=rows)),
            "chain": 7.0,
        }
    )
    terms = [size > np.exp(10), town % 2, X["kind"] == "b", days > 350, is_gap]
    return X, sum(np.asarray(term, float) for term in terms)


def test_every_kind_of_column_is_learned(shops):
    (X, y), before = shops, shops[0].copy()
    model = TabularNetRegressor((32, 32), n_members=2, max_iter=25).fit(X[:700], 1e6 * y[:700])
    assert model.score(X[700:], 1e6 * y[700:]) > 0.9  # one column less would leave 0.82
    pd.testing.assert_frame_equal(X, before)


def test_classes_that_no_line_parts_are_told(random):
    X = random.normal(size=(500, 2))
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", np.where(X[:, 0] > 0, "right", "left"))
    model = TabularNetClassifier((32, 32), n_members=2, max_iter=15).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.9


@pytest.mark.parametrize("named", [[-1], "x1", np.array([False, True]), {1}])
def test_codes_are_read_as_the_text_that_they_stand_for(shops, named):
    X, y = shops[0][["size", "town"]], shops[1]
    codes = np.c_[X["size"], torchml.OrdinalEncoder().fit_transform(X[["town"]])]
    found = TabularNetRegressor(**SMALL, categorical_features=named).fit(codes, y).predict(codes)
    assert_allclose(found, TabularNetRegressor(**SMALL).fit(X, y).predict(X))


@pytest.mark.parametrize("embedding_size", ["auto", 3])
def test_levels_that_are_unseen_rare_or_missing_are_alike(shops, embedding_size):
    X, y = shops[0].astype({"kind": object}), shops[1]
    X.loc[0, ["town", "kind"]] = "once"
    model = TabularNetRegressor(**SMALL, embedding_size=embedding_size).fit(X, y)
    new = X.iloc[[1] * 4].assign(town=["once", "new", None, "t3"], kind=["once", "new", None, "a"])
    found = model.predict(new)
    assert_allclose(found[:3], found[0])
    assert abs(found[3] - found[0]) > 1e-3


def test_units_change_nothing_and_far_values_stay_near(random):
    X = random.normal(size=(200, 2))
    y, other = X.sum(1), X * [2.0**-40, 2.0**50]
    model = TabularNetRegressor(**SMALL).fit(X, y)
    assert_allclose(TabularNetRegressor(**SMALL).fit(other, y).predict(other), model.predict(X))
    far = model.predict([[1e9, 0], [1e300, 0], [np.inf, 0]])
    assert_allclose(far, far[0])
    assert abs(far[0]) < 10


def test_scales_and_bins_go_by_weighted_quantiles(random):
    rows, weights = 400, random.integers(1, 5, 400)
    X = np.c_[random.normal(size=rows), random.random(rows) * (np.arange(rows) < 60)]
    X[:9, 0] = [np.inf, -np.inf, *[np.nan] * 7]
    layout = TabularLayout.learn(torch.tensor(X), torch.tensor(1.0 * weights), [], False)
    repeated = X[9:, 0].repeat(weights[9:])
    lower, median, upper = np.quantile(repeated, [0.25, 0.5, 0.75], method="inverted_cdf")
    assert_allclose([layout.centre[0], layout.factor[0]], [median, 1 / (upper - lower)])
    assert len(layout.edges[1].unique()) > 0.75 * BINS  # though 85% of the column is zero


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_a_table_that_says_nothing_gives_the_mean(rows):
    X = pd.DataFrame({"same": 1.0, "empty": np.nan, "id": [f"n{n}" for n in range(rows)]})
    model = TabularNetRegressor(**SMALL).fit(X, np.full(rows, 3.3))
    assert_array_equal(model.predict(X), 3.3)


def test_sparse_rows_give_the_model_of_dense_ones(random):
    X = random.normal(size=(100, 4)).clip(0)
    sparse, y = scipy.sparse.csr_array(X), X.sum(1)
    found, wanted = (TabularNetRegressor(**SMALL).fit(own, y).predict(own) for own in (sparse, X))
    assert_allclose(found, wanted)


@pytest.mark.parametrize("kept", ["groups", "copies"])
def test_validation_rows_are_new_to_their_members(random, kept):
    X, y = random.normal(size=(60, 8)).repeat(5, 0), random.normal(size=60).repeat(5)
    groups = np.arange(300) // 5 if kept == "groups" else None
    X += random.normal(0, 0.01, X.shape) * (kept == "groups")
    model = TabularNetRegressor(32, n_members=4, max_iter=12, n_iter_no_change=12)
    model.fit(X, y, groups=groups)
    assert model.loss_curve_[-1] < 0.1 and max(model.validation_scores_) < 0.3


def test_early_stopping_keeps_the_weights_of_its_best_pass(random):
    X, y = random.normal(size=(200, 9)), random.normal(size=200)
    model = TabularNetRegressor(32, n_members=2, n_iter_no_change=3).fit(X, y)
    assert len(model.loss_curve_) == model.n_iter_ + 4
    assert model.n_iter_ == np.argmax(model.validation_scores_) + 1
    shorter = TabularNetRegressor(32, n_members=2, max_iter=model.n_iter_).fit(X, y)
    assert_array_equal(shorter.predict(X), model.predict(X))


def watched_jobs(model, X, folds=3):
    candidate = Candidate(model, {}, stops_early=True)
    return [Job(split, candidate) for split in read_splits(3, X, None, False, None, None)[:folds]]


def test_folds_keep_the_pass_that_is_best_for_their_mean_loss(random):
    X = random.normal(size=(150, 20))
    y, model = X[:, 0] + random.normal(size=150), TabularNetRegressor(**SMALL | {"max_iter": 8})
    jobs = watched_jobs(model.set_params(learning_rate=0.1), X)
    results, stages, losses = start(jobs, X, y).finish(), [], []
    for passes in range(1, 9):
        plain = TabularNetRegressor(**model.get_params()).set_params(early_stopping=False)
        plain.set_params(max_iter=passes)
        parts = [(job.split.train, job.split.test) for job in jobs]
        stages.append([plain.fit(X[a], y[a]).predict(X[b]) for a, b in parts])
        pairs = zip(parts, stages[-1], strict=True)
        losses.append(sum(metrics.mean_squared_error(y[b], p) / y[a].var() for (a, b), p in pairs))
    best = np.argmin(losses)
    assert 0 < best < 7
    for job, wanted in zip(jobs, stages[best], strict=True):
        assert results[job].found == {"max_iter": best + 1, "early_stopping": False}
        assert_allclose(results[job].predictions[:, 0], wanted, atol=1e-4)


def test_a_lone_fold_does_not_stop_on_the_rows_that_score_it(shops):
    (X, y), model = shops, TabularNetRegressor(**SMALL)
    (job,) = watched_jobs(model, X, folds=1)
    other = y.copy()
    other[job.split.test] *= -1
    first, second = (start([job], X, own).finish()[job].predictions for own in (y, other))
    assert torch.equal(first, second)


def test_a_hurried_run_ends_with_what_it_has_learned(shops):
    X, y = shops
    model = TabularNetRegressor(**SMALL | {"max_iter": 10**4}, n_iter_no_change=10**4)
    run = start(watched_jobs(model, X), X, y)
    for _ in range(12):
        assert not run.advance(0)
    run.hurry()
    for job, result in run.finish().items():
        assert 1 < result.found["max_iter"] < 12
        assert metrics.r2_score(y[job.split.test], result.predictions[:, 0]) > 0.5


def test_a_long_pass_pauses_and_changes_nothing_by_that(shops, monkeypatch):
    (X, y), jobs = shops, jobs_of(TabularNetRegressor(**SMALL), [{}], 900)
    whole, few = in_steps(start(jobs, X, y))
    monkeypatch.setattr("torchml.neural.training._WORK_PER_TILE_BYTE", 0)
    results, many = in_steps(start(jobs, X, y))
    assert many > few + 20
    assert all(torch.equal(results[job].predictions, whole[job].predictions) for job in jobs)


def test_dropping_a_candidate_leaves_the_other_as_it_was(shops):
    X, y = shops[0], shops[1] > 2
    model = TabularNetClassifier(**SMALL | {"max_iter": 5})
    jobs = jobs_of(model, [{"learning_rate": 0.01}, {"learning_rate": 0.1}], len(y))
    whole, (results, _) = start(jobs, X, y).finish(), in_steps(start(jobs, X, y), jobs[::2], 6)
    assert list(results) == jobs[1::2]
    for job, result in results.items():
        assert_allclose(result.predictions, whole[job].predictions, atol=1e-5)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_module_gives_the_predictions_and_trains(shops, classes):
    X, y = shops[0][:200], shops[1][:200] % (classes or 9)
    model = (TabularNetClassifier if classes else TabularNetRegressor)(**SMALL).fit(X, y)
    module, predict = model.to_module(), getattr(model, "predict_proba", model.predict)
    X = X.assign(town=X["town"].where(X.index > 5, "new"))
    features = module.features(X).requires_grad_()
    output = module(features).detach()
    output = torch.stack([0 * output, output], 1) if classes == 2 else output
    assert_allclose(output.softmax(1) if classes else output, predict(X), rtol=1e-9)
    assert_trains_as_a_copy(module, [features], lambda: predict(X))
    assert features.grad.isfinite().all() and features.grad[:, 0].any()
    assert module.float()(features.float()).dtype == torch.float32


def test_onnx_runtime_reads_gaps_infinity_and_new_codes_alike(random):
    X = np.c_[random.normal(size=(120, 2)), random.integers(12, size=120)]
    X[:9, 0] = np.nan
    model = TabularNetClassifier(**SMALL, categorical_features=[2]).fit(X, X[:, 1] > 0)
    X[:3] = [[np.inf, np.nan, 99], [-1e300, 0, np.nan], [0, -np.inf, 0.5]]
    assert_served_alike(model, X)


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": (4, 0)},
        {"activation": "gelu"},
        {"n_members": 0},
        {"embedding_size": 0},
        {"categorical_features": ["town"]},
        {"categorical_features": [True, False]},
        {"learning_rate": 0},
        {"weight_decay": -1},
        {"dropout": 1},
        {"max_iter": "long"},
        {"early_stopping": "yes"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_mistakes_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TabularNetClassifier(**options).fit([[0], [1]], [0, 1])

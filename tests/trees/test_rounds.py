"""Fused rounds give, bit for bit, the models of the round that is written in torch."""

import numpy as np
import pytest
import torch
from scipy import sparse

import torchml
from tests.ops.batches import seeds
from tests.trees.runs import start, tensors_in
from torchml.base.engine import Candidate, Job, read_splits

LOSSES = [
    {"loss": "absolute_error"},
    {"loss": "quantile", "quantile": 0.8},
    {"loss": "quantile", "quantile": [0.1, 0.3, 0.5, 0.9]},
    {"loss": "huber"},
    {"loss": "huber", "huber_delta": 0.7},
    {"loss": "huber", "alpha": 0.8},
    {"loss": "poisson"},
    {"loss": "gamma"},
    {"loss": "tweedie", "power": 1.3},
    {"loss": "squared_error"},
]


def random_fit(seed, rows=None, classes=None):
    """A booster with random options, and what to fit it to."""
    random = np.random.default_rng(seed)

    def either(*choices):
        return choices[random.integers(len(choices))]

    rows, classes = rows or either(30, 400), (0, 2, 3, 7)[seed % 4] if classes is None else classes
    X = np.column_stack([random.normal(size=(rows, 4)), random.integers(0, 6, rows)])
    y = X[:, 0] + X[:, 1] * (X[:, 4] % 2) + random.normal(0, 0.5, rows)
    options = {
        "n_estimators": 12,
        "learning_rate": either(0.1, 0.9),
        "max_depth": either(2, 5, None),
        "max_leaf_nodes": either(None, 7),
        "max_features": either(2, None),
        "l2_regularization": either(None, 0, 5),
        "subsample": either(1, 0.6, 0.01),
        "extra_trees": either(False, False, True),
        "random_strength": either(0, 2),
        "min_impurity_decrease": either(0, 0, 0.001),
        "interaction_cst": either(None, None, [[0, 1], [1, 4]]),
    }
    options |= either({}, {"early_stopping": True, "n_iter_no_change": 3})
    if seed % 5:
        X[random.random(X.shape) < 0.1] = np.nan
        options["categorical_features"] = either(None, [4])
    else:
        X = sparse.csr_array(X * (random.random(X.shape) < 0.5))
    if classes > 2:
        options["multi_strategy"] = either("one_output_per_tree", "multi_output_tree")
    else:
        options["monotonic_cst"] = either(None, [1, 0, -1, 0, 0])
    weights = either(None, random.integers(1, 4, rows), random.uniform(0.01, 5, rows))
    if not classes:
        return torchml.GradientBoostingRegressor(**options), (X, y, weights)
    labels = y.argsort().argsort() * classes // rows
    return torchml.GradientBoostingClassifier(**options), (X, labels, weights)


def random_regression(seed, rows=None):
    """The same with each loss in turn, for one target or several."""
    (model, (X, y, weights)), loss = random_fit(seed, rows, 0), LOSSES[seed % len(LOSSES)]
    strategy = ("multi_output_tree", "one_output_per_tree")[seed // 20 % 2]
    y = np.exp(y / 2).round(1) + 0.1
    if seed // 10 % 2 and not np.ndim(loss.get("quantile")):
        y = np.column_stack([y, 100 / y, y[::-1], y**2])
    return model.set_params(**loss, multi_strategy=strategy, monotonic_cst=None), (X, y, weights)


def assert_fused_as_reference(model, rows, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("torchml.trees.boosting.training.grow_round", lambda *_, **__: None)
        fused = tensors_in(model.fit(*rows).state_.forest)
    monkeypatch.setattr("torchml.ops.fused_rounds", lambda *_: None)
    reference = tensors_in(model.fit(*rows).state_.forest)
    assert all(torch.equal(*pair) for pair in zip(fused, reference, strict=True))


@pytest.mark.parametrize("seed", seeds(16, 80))
def test_fused_rounds_agree_with_their_reference(seed, monkeypatch):
    assert_fused_as_reference(*random_fit(seed), monkeypatch)


@pytest.mark.parametrize("seed", seeds(20, 40))
def test_fused_rounds_agree_for_every_loss_and_several_outputs(seed, monkeypatch):
    assert_fused_as_reference(*random_regression(seed), monkeypatch)


@pytest.mark.parametrize("make", [random_fit, random_regression])
@pytest.mark.parametrize("seed", seeds(2, 12))
def test_fused_rounds_agree_when_threads_share_a_booster(make, seed, monkeypatch, threads):
    threads(3)
    model, rows = make(seed, 25_001)
    assert_fused_as_reference(model.set_params(n_estimators=2, max_depth=5), rows, monkeypatch)


@pytest.mark.parametrize("classes", [0, 5])
def test_pauses_and_threads_change_no_result_of_a_mixed_batch(
    classes, random, monkeypatch, threads, batches
):
    X = random.normal(size=(200, 4))
    y = X[:, 0] + X[:, 1] + random.normal(size=200)
    kind = torchml.GradientBoostingClassifier if classes else torchml.GradientBoostingRegressor
    y = y.argsort().argsort() * classes // 200 if classes else y
    model = kind(n_estimators=60, learning_rate=0.3, n_iter_no_change=4)
    grid = [
        {"max_depth": 2, "learning_rate": 0.1},
        {"max_depth": None, "max_leaf_nodes": 9, "subsample": 0.7},
        {"extra_trees": True},
    ]
    candidates = [Candidate(model, params, stops_early=True) for params in grid]
    splits = read_splits(3, X, None, False, None, None)
    jobs = [Job(split, own) for own in candidates for split in splits]
    outcomes = []
    for rounds, count in ((32, 1), (1, 1), (7, 2)):
        monkeypatch.setattr("torchml.trees.boosting.training.MOST_ROUNDS_TO_PAUSE", rounds)
        threads(count)
        results = start(jobs, X, y).finish()
        outcomes.append([(results[job].found, results[job].predictions.tolist()) for job in jobs])
    assert batches == [(3, 3)] * 3
    assert len({found["n_estimators"] for found, _ in outcomes[0]}) > 1
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_what_a_run_found_for_the_defaults_gives_its_model_again(random):
    X = random.normal(size=(210, 3))
    y = X[:, 0] * X[:, 1] + random.normal(size=210)
    candidate = Candidate(torchml.GradientBoostingRegressor(), {}, stops_early=True)
    jobs = [Job(split, candidate) for split in read_splits(3, X, None, False, None, None)]
    for job, result in start(jobs, X, y).finish().items():
        train, test = job.split.train, job.split.test
        longer = result.found | {"n_estimators": result.found["n_estimators"] + 41}
        again = torchml.GradientBoostingRegressor(**longer).fit(X[train], y[train])
        stages = np.array(list(again.staged_predict(X[test])))  # the other folds chose among them
        assert (stages == result.predictions[:, 0].numpy()).all(1).any()

"""The CUDA kernels give exactly what the CPU kernels and the reference implementations give."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.linear_model import enet_path

import torchml
from tests.ops.batches import random_batch, seeds, thinned
from torchml.core.progress import finish
from torchml.ops import cpu, cuda, plain
from torchml.ops.cuda import growth, self_check
from torchml.ops.layout import ENTROPY, POISSON, VARIANCE, Squares, on_device

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error::torchml.DeviceWarning")]


def assert_same_trees(gpu, bins, jobs, reference=plain):
    wanted = reference.grow_trees(bins, jobs)
    for is_small in (False, True):
        found = cuda.grow_trees(on_device(bins, gpu), on_device(jobs, gpu), is_small)
        for name, values in vars(wanted).items():
            assert torch.equal(getattr(found, name).cpu(), values), (name, is_small)


@pytest.mark.parametrize("op", cuda.__all__)
def test_the_self_check_passes(gpu, op):
    assert self_check.fault(gpu, op) == ""


@pytest.mark.parametrize("seed", seeds(16, 120))
def test_growers_agree(gpu, seed):
    assert_same_trees(gpu, *random_batch(seed))


@pytest.mark.parametrize("seed", seeds(2, 4))
def test_growers_agree_when_blocks_share_a_node(gpu, seed):
    assert_same_trees(gpu, *random_batch(seed, rows=20_000, trees=2), reference=cpu)


@pytest.mark.parametrize("seed", seeds(6, 30))
def test_growers_agree_on_sparse_bins(gpu, seed):
    bins, jobs = random_batch(seed)
    assert_same_trees(gpu, thinned(bins, seed)[0], jobs)


@pytest.mark.parametrize("criterion", [VARIANCE, ENTROPY, POISSON])
@pytest.mark.parametrize("seed", seeds(2, 12))
def test_growers_agree_on_each_criterion_with_few_interactions(gpu, random, seed, criterion):
    bins, jobs = random_batch(2 * seed + 1, rows=200)
    outputs = jobs.gradients.shape[2]
    classes = torch.tensor(random.integers(0, outputs + 1, jobs.hessians.shape))
    gradients = jobs.hessians[..., None] * (classes[..., None] == torch.arange(outputs))
    sets = torch.tensor(random.integers(0, 4, (*bins.sizes.shape, 2)))
    jobs = replace(
        jobs, gradients=gradients, penalties=0 * jobs.penalties.nan_to_num(), criterion=criterion
    )
    assert_same_trees(gpu, replace(bins, interactions=sets), jobs)


@pytest.mark.parametrize("room", [0, 100_000])
@pytest.mark.parametrize("seed", seeds(1, 6))
def test_growers_agree_when_histograms_run_out(gpu, monkeypatch, seed, room):
    monkeypatch.setattr(growth, "batch_bytes", lambda device: room)
    bins, jobs = random_batch(seed, rows=3000, trees=3)
    assert_same_trees(gpu, bins, jobs, reference=cpu)
    assert_same_trees(gpu, thinned(bins, seed)[0], jobs, reference=cpu)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_binning_agrees(gpu, random, dtype):
    values = torch.tensor(random.normal(size=(3, 700)).round(1), dtype=dtype).T
    values[:3, 0] = values.new_tensor([np.nan, np.inf, -np.inf])
    edges = torch.full((3, 256), np.inf, dtype=torch.float64)
    edges[0, :254], edges[1, :2] = torch.linspace(-2, 2, 254), edges.new_tensor([-0.5, 0.1])
    found = cuda.bin_values(values.to(gpu), edges.to(gpu))
    assert torch.equal(found.cpu(), plain.bin_values(values, edges))


REGRESSOR, CLASSIFIER = torchml.GradientBoostingRegressor, torchml.GradientBoostingClassifier
# The model, its options, and how many targets or classes it has.
ROUNDS = {
    "squared": (REGRESSOR, {"max_leaf_nodes": 5, "random_strength": 3}, 1),
    "quantiles": (REGRESSOR, {"loss": "quantile", "quantile": [0.1, 0.5, 0.8]}, 1),
    "vector leaves": (CLASSIFIER, {"multi_strategy": "multi_output_tree", "extra_trees": True}, 5),
    "huber": (REGRESSOR, {"loss": "huber"}, 2),
    "absolute": (REGRESSOR, {"loss": "absolute_error"}, 1),
    "huber with a delta": (
        REGRESSOR,
        {"loss": "huber", "huber_delta": 0.7, "monotonic_cst": [1, 0, 0]},
        1,
    ),
    "huber at a quantile": (REGRESSOR, {"loss": "huber", "alpha": 0.8}, 1),
    "poisson": (REGRESSOR, {"loss": "poisson", "interaction_cst": [[0, 1], [2]]}, 1),
    "tweedie": (REGRESSOR, {"loss": "tweedie", "multi_strategy": "one_output_per_tree"}, 2),
    "an empty sample": (REGRESSOR, {"subsample": 0.002, "min_samples_leaf": 1}, 1),
    "logistic": (CLASSIFIER, {"min_impurity_decrease": 0.01}, 2),
    "a tree for each class": (CLASSIFIER, {"multi_strategy": "one_output_per_tree"}, 3),
}
QUICK_ROUNDS = 4


@pytest.mark.parametrize("is_small", [False, True])
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (i >= QUICK_ROUNDS)) for i, n in enumerate(ROUNDS)],
)
def test_rounds_agree(gpu, random, monkeypatch, name, is_small):
    monkeypatch.setattr(growth, "_SMALL_TABLE", 2**20 * is_small)
    kind, options, count = ROUNDS[name]
    X = np.column_stack([random.normal(size=(200, 2)), random.integers(0, 6, 200)])
    y = 2 + X[:, 0] + X[:, 2] % 2 * X[:, 1]
    y = (
        np.abs(y).round() % count
        if kind is CLASSIFIER
        else np.c_[y**2, np.exp(y / 3)][:, :count].squeeze()
    )
    X[::9, 1], weights = np.nan, random.choice([0.5, 1, 3], 200) if count > 1 else None
    shared = {"n_estimators": 3, "max_depth": 3, "subsample": 0.8, "min_samples_leaf": 4}
    model = kind(**shared | options, categorical_features=[2], early_stopping=count == 1)
    predict = getattr(model, "decision_function", model.predict)
    model.set_params(device="cpu").fit(X, y, weights)
    wanted, importances = predict(X), model.feature_importances_
    model.set_params(device=gpu).fit(X, y, weights)
    # On a card, the logarithm in a baseline may differ in its last bit.
    tolerance = 1e-6 if gpu.type == "cuda" else 0
    np.testing.assert_allclose(predict(X), wanted, rtol=0, atol=tolerance)
    np.testing.assert_allclose(model.feature_importances_, importances, atol=1e-6)


@pytest.mark.parametrize("is_small", [False, True])
def test_boosters_that_end_at_different_rounds_agree_on_a_sparse_table(gpu, monkeypatch, is_small):
    monkeypatch.setattr(growth, "_SMALL_TABLE", 2**20 * is_small)
    X = scipy.sparse.random(300, 8, density=0.3, format="csr", random_state=0)
    y = X @ np.arange(8.0)
    grid = [{"n_estimators": [1], "max_depth": [3]}, {"n_estimators": [3], "max_depth": [2]}]
    found, wanted = (
        torchml.GridSearchCV(REGRESSOR(device=device), grid, cv=2, refit=False)
        .fit(X, y)
        .cv_results_
        for device in (gpu, "cpu")
    )
    np.testing.assert_allclose(found["mean_test_score"], wanted["mean_test_score"], atol=1e-12)


def test_a_forest_predicts_the_same_bits(gpu, random):
    X = random.normal(size=(80, 3))
    found, wanted = (
        torchml.RandomForestRegressor(7, max_depth=3, random_state=0, device=device)
        .fit(X, X[:, 0])
        .predict(X)
        for device in (gpu, "cpu")
    )
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("l1_ratio", "positive"), [(1, False), (0.5, False), (1, True)])
def test_paths_reach_the_minimum_of_scikit_learn(gpu, random, l1_ratio, positive):
    """The columns are a full set of indicators, a copy and a zero, beside correlated ones."""
    numbers = random.normal(size=(90, 1)) + 0.3 * random.normal(size=(90, 9))
    X = np.c_[numbers, np.eye(5)[np.arange(90) % 5], numbers[:, 0], np.zeros(90)]
    y = X[:, :12] @ random.normal(size=12) + random.normal(size=90)
    X, y, alphas = X - X.mean(0), y - y.mean(), np.geomspace(2, 1e-3, 11)
    scale = np.where(X.std(0) > 0, X.std(0), 1)
    gram, products, scale, l1, l2 = (
        torch.tensor(own).to(gpu)
        for own in (
            (X / scale).T @ (X / scale) / 90, (X / scale).T @ y / 90, scale,
            alphas[None] * l1_ratio, alphas[None] * (1 - l1_ratio),
        )
    )  # fmt: skip
    fold = Squares(gram, products, None, None, scale, y.var() / 2, 0)
    weights, _, solved = finish(cuda.follow_paths([fold], l1, l2, [range(11)], positive, 1e-10, 50))
    options = {"alphas": alphas, "l1_ratio": l1_ratio, "positive": positive, "max_iter": 10**6}
    wanted = enet_path(X, y, tol=1e-12, **options)[1]
    assert solved.all()
    np.testing.assert_allclose(X @ (weights[0] / scale).cpu().numpy().T, X @ wanted, atol=1e-5)


@pytest.mark.parametrize("rows", [1, 37, 3000])
@pytest.mark.parametrize(
    "model",
    [
        torchml.GradientBoostingClassifier(n_estimators=9, multi_strategy="one_output_per_tree"),
        torchml.RandomForestClassifier(27),
    ],
    ids=["a value in each leaf", "three values"],
)
def test_prediction_agrees(gpu, random, model, rows):
    X = np.column_stack([random.normal(size=(3000, 2)), random.integers(0, 6, 3000)])
    y = (X[:, 0] + X[:, 2] % 2 * X[:, 1] + random.normal(0, 0.3, 3000)).clip(0, 2).round()
    X[random.random(X.shape) < 0.1] = np.nan
    model.set_params(categorical_features=[2], device="cpu")
    forest = model.fit(X[:400], y[:400]).state_.forest
    assert len(forest.sets) and len(forest) == 27
    features = torch.tensor(X[:rows], dtype=torch.float32 if rows % 2 else torch.float64)
    wanted = torch.tensor(random.normal(size=(rows, 3)))
    found = wanted.to(gpu)
    cuda.add_leaves(features.to(gpu), on_device(forest, gpu), range(4, 26), found)
    plain.add_leaves(features, forest, range(4, 26), wanted)
    assert torch.equal(found.cpu(), wanted)

"""The CUDA kernels give exactly what the CPU kernels and the reference implementations give."""

import numpy as np
import pytest
import torch

import torchml
from tests.ops.batches import random_batch, seeds, thinned
from torchml.ops import cpu, cuda, plain
from torchml.ops.cuda import grower, self_check
from torchml.ops.layout import on_device

pytestmark = pytest.mark.cuda


def assert_same_trees(gpu, bins, jobs, reference=plain):
    found, wanted = (
        cuda.grow_trees(on_device(bins, gpu), on_device(jobs, gpu)),
        reference.grow_trees(bins, jobs),
    )
    for name, values in vars(wanted).items():
        assert torch.equal(getattr(found, name).cpu(), values), name


@pytest.mark.parametrize("op", cuda.__all__)
def test_the_self_check_passes(gpu, op):
    assert self_check.fault(gpu, op) == ""


@pytest.mark.parametrize("seed", seeds(24, 200))
def test_growers_agree(gpu, seed):
    assert_same_trees(gpu, *random_batch(seed))


@pytest.mark.parametrize("seed", seeds(2, 8))
def test_growers_agree_when_blocks_share_a_node(gpu, seed):
    assert_same_trees(gpu, *random_batch(seed, rows=20_000, trees=2), reference=cpu)


@pytest.mark.parametrize("seed", seeds(8, 60))
def test_growers_agree_on_sparse_bins(gpu, seed):
    bins, jobs = random_batch(seed)
    assert_same_trees(gpu, thinned(bins, seed)[0], jobs)


@pytest.mark.parametrize("room", [0, 100_000])
@pytest.mark.parametrize("seed", seeds(1, 6))
def test_growers_agree_when_histograms_run_out(gpu, monkeypatch, seed, room):
    monkeypatch.setattr(grower, "batch_bytes", lambda device: room)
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


@pytest.mark.simulated  # on a card the baseline's logarithm may differ in its last bit
@pytest.mark.parametrize("options", [{"random_strength": 3}, {"extra_trees": True}], ids=str)
@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_boosting_many_classes_agrees(gpu, random, strategy, options):
    X = np.column_stack([random.normal(size=(150, 2)), random.integers(0, 6, 150)])
    y = (2 + X[:, 0] + X[:, 2] % 2 * X[:, 1]).clip(0, 4).round()
    model = torchml.GradientBoostingClassifier(
        n_estimators=3, max_depth=3, categorical_features=[2], multi_strategy=strategy, **options
    )
    found, wanted = (
        model.set_params(device=device).fit(X, y).decision_function(X) for device in (gpu, "cpu")
    )
    np.testing.assert_array_equal(found, wanted)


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

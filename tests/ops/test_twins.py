"""Every fused kernel gives exactly what its plain torch twin gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from torchml.ops import cpu, plain
from torchml.ops.layout import COUNT, FEATURE, GRADIENT, HESSIAN, Bins, SparseBins, TreeJobs

PRIMES = [2, 2, 2, 3, 5, 5, 7, 7, 11, 11, 11, 11, 13]


def random_batch(seed, rows=None, trees=None):
    rng = np.random.default_rng(seed)
    folds, width = rng.integers(1, 4), rng.integers(1, 13)
    rows = rows or rng.choice([1, 2, 7, 60, 900])
    trees, outputs = trees or rng.integers(1, 7), rng.choice([1, 1, 2, 3])
    sizes = rng.choice([2, 3, 9, 256], (folds, width))
    lowest = rng.integers(0, 2, (folds, 1, width))  # some features have missing values
    binned = rng.integers(lowest, sizes[:, None], (folds, rows, width)).astype(np.uint8)
    binned[..., -1], sizes[:, -1] = binned[..., 0], sizes[:, 0]  # two features tie
    unit = rng.choice([1, 2**20, 2**40])  # the largest leaves no room to pack the counts
    hessians = unit * rng.integers(0, 4, (trees, rows))
    hessians[:, 0] = unit
    gradients = rng.integers(-3, 4, (trees, rows, outputs)) * rng.choice([1, 2**30 + 1])
    fold = rng.integers(0, folds, trees)
    own = rng.integers(1, width + 1, folds)[fold]
    limits = np.column_stack([
        fold,
        rng.choice([1, 3, 6, 1000 if rows < 1000 else 8], trees),
        rng.choice([1, 1, 5], trees),
        rng.choice([2, 2, 9], trees),
        own,
        np.where(rng.random(trees) < 0.5, own, rng.integers(1, own + 1)),
        np.take(PRIMES, own),
        rng.choice([0, 0, 2, 5, 40], trees),
    ])  # fmt: skip
    arrays = [
        gradients,
        hessians,
        limits,
        rng.integers(0, 2**32, trees),
        np.column_stack(
            [
                unit * rng.choice([0.0, 2.5], trees),
                unit * rng.choice([0.0, 4.0], trees),
                rng.choice([0.0, 0.3], trees) * float(np.abs(gradients).max()) ** 2 / unit,
            ]
        ),
    ]
    if seed % 2:
        arrays.append(rng.integers(0, 3, (folds, rows)).astype(float))
    kinds = rng.choice([[0], [0, 2], [-1, 0, 1], [-1, 0, 1, 2]][seed // 2 % 4], (folds, width))
    return Bins(*map(torch.tensor, (binned, sizes, kinds))), TreeJobs(*map(torch.tensor, arrays))


def assert_same_trees(bins, jobs):
    fused, twin = cpu.grow_trees(bins, jobs), plain.grow_trees(bins, jobs)
    assert torch.equal(fused.sizes, twin.sizes)
    assert torch.equal(fused.nodes, twin.nodes)
    assert torch.equal(fused.sets, twin.sets)
    assert torch.equal(fused.leaves, twin.leaves)
    return fused


@pytest.mark.parametrize("seed", range(200))
def test_growers_agree(seed):
    assert_same_trees(*random_batch(seed))


@pytest.mark.parametrize("seed", range(8))
def test_growers_agree_when_threads_share_a_node(seed):
    assert_same_trees(*random_batch(seed, rows=40_000, trees=1))


@pytest.mark.parametrize("seed", range(60))
def test_sparse_bins_give_the_trees_of_dense_ones(seed):
    bins, jobs = random_batch(seed)
    zeros = bins.by_row[:, 0]
    is_stored = torch.tensor(np.random.default_rng(seed).random(bins.by_row.shape) < 0.4)
    dense = replace(bins, by_row=bins.by_row.where(is_stored, zeros[:, None]))
    counts = is_stored.sum(2)
    ends = counts.flatten().cumsum(0).view_as(counts)
    starts = torch.cat([ends[:, :1] - counts[:, :1], ends], dim=1)
    entries = SparseBins(starts, is_stored.nonzero()[:, 2].int(), bins.by_row[is_stored], zeros)
    grown = assert_same_trees(replace(bins, by_row=bins.by_row[..., :0], sparse=entries), jobs)
    assert torch.equal(grown.nodes, cpu.grow_trees(dense, jobs).nodes)


def test_plain_grower_is_unchanged_by_taking_one_feature_at_a_time(monkeypatch):
    monkeypatch.setattr("torchml.ops.plain.splitting.tile_bytes", lambda device: 1)
    for seed in range(12):
        assert_same_trees(*random_batch(seed, rows=80))


@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_leaves_hold_the_sums_of_their_rows(seed):
    bins, jobs = random_batch(seed, rows=300)
    grown = cpu.grow_trees(bins, jobs)
    used = jobs.hessians > 0
    leaf = grown.nodes[:, FEATURE] < 0
    stats = {COUNT: used.long(), HESSIAN: jobs.hessians, GRADIENT: jobs.gradients[..., 0]}
    for column, stat in stats.items():
        sums = np.bincount(grown.leaves[used], stat[used], len(leaf))
        assert sums[leaf].tolist() == grown.nodes[leaf, column].tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_binning_agrees_with_numpy(dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(700, 3)).round(1)
    values[:3, 0] = [np.nan, np.inf, -np.inf]
    values = torch.tensor(values, dtype=dtype)
    edges = np.full((3, 256), np.inf)
    edges[0, :254], edges[1, :2] = np.linspace(-2, 2, 254), [-0.5, 0.5]
    expected = np.column_stack(
        [
            np.searchsorted(np.asarray(edges[d].tolist()), values[:, d].tolist()) + 1
            for d in range(3)
        ]
    )
    expected[0, 0] = 0
    for kernels in (cpu, plain):
        np.testing.assert_array_equal(kernels.bin_values(values, torch.tensor(edges)), expected)
        np.testing.assert_array_equal(kernels.sort_columns(values), np.sort(values.numpy().T))

"""Every fused kernel gives exactly what its reference implementation gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.ops.batches import random_batch, seeds, thinned
from torchml.ops import cpu, plain
from torchml.ops.layout import (
    COUNT,
    DRAWN,
    ENTROPY,
    FEATURE,
    GRADIENT,
    HESSIAN,
    L2,
    MAX_DEPTH,
    MIN_GAIN,
    POISSON,
    PRIME,
    WIDTH,
    Bins,
)
from torchml.ops.plain.exponential import logarithm

pytestmark = pytest.mark.usefixtures("threads")


def assert_same_trees(bins, jobs):
    fused, reference = cpu.grow_trees(bins, jobs), plain.grow_trees(bins, jobs)
    assert torch.equal(fused.sizes, reference.sizes)
    assert torch.equal(fused.nodes, reference.nodes)
    assert torch.equal(fused.sets, reference.sets)
    assert torch.equal(fused.leaves, reference.leaves)
    return fused


@pytest.mark.parametrize("seed", seeds(40, 200))
def test_growers_agree(seed):
    assert_same_trees(*random_batch(seed))


@pytest.mark.parametrize("seed", seeds(2, 8))
def test_growers_agree_when_threads_share_a_node(seed, threads):
    threads(3)
    assert_same_trees(*random_batch(seed, rows=40_000, trees=1))


@pytest.mark.parametrize("seed", seeds(3, 6))
def test_growers_agree_on_a_wide_table(seed, threads):
    threads(2)
    rows, most = ((4200, 140), (8400, 75))[seed % 2]  # threads share out features, or else rows
    bins, jobs = random_batch(seed, rows, trees=1)
    random, copies = np.random.default_rng(seed), most // bins.sizes.shape[1]
    by_row = torch.cat([bins.by_row[:, random.permutation(rows)] for _ in range(copies)], 2)
    limits, width = jobs.limits.clone(), by_row.shape[2]
    limits[:, MAX_DEPTH], limits[:, WIDTH], limits[:, PRIME] = 4, width, 149
    limits[:, DRAWN] = (width, 30, 11)[seed % 3]
    wide = Bins(by_row, bins.sizes.repeat(1, copies), bins.kinds.repeat(1, copies))
    assert_same_trees(wide, replace(jobs, limits=limits))


@pytest.mark.parametrize("seed", seeds(8, 24))
def test_growers_agree_on_interactions(seed):
    bins, jobs = random_batch(seed)
    bits = np.random.default_rng(seed).choice([0, 1, 2, 3, -(2**63)], (*bins.sizes.shape, 2))
    assert_same_trees(replace(bins, interactions=torch.tensor(bits)), jobs)


@pytest.mark.parametrize("criterion", [ENTROPY, POISSON])
@pytest.mark.parametrize("seed", range(1, 12, 2))
def test_growers_agree_on_other_criteria(criterion, seed):
    bins, jobs = random_batch(seed, rows=200)
    outputs, penalties = jobs.gradients.shape[2], jobs.penalties.clone()
    labels = torch.tensor(np.random.default_rng(seed).integers(0, outputs + 1, 200))
    shares = (labels[:, None] == torch.arange(outputs)) * (1 if criterion == ENTROPY else 3)
    penalties[:, [L2, MIN_GAIN]] = 0
    jobs = replace(jobs, gradients=jobs.hessians[..., None] * shares, penalties=penalties)
    assert_same_trees(bins, replace(jobs, criterion=criterion))


@pytest.mark.parametrize("has_chances", [False, True])
def test_bootstraps_agree(has_chances, random):
    keys, lengths, sizes = torch.tensor([[5, 2**32 - 1, 7], [50, 37, 1], [50, 400, 3]])
    chances = torch.tensor(random.integers(1, 2**44, (3, 50))) * (
        torch.arange(50) < lengths[:, None]
    )
    given = keys, lengths, sizes, 50, chances.cumsum(1) if has_chances else None
    assert torch.equal(cpu.bootstrap(*given), plain.bootstrap(*given))


def test_the_logarithm_is_accurate(random):
    values = np.exp(np.r_[random.uniform(-700, 700, 900), random.normal(0, 0.01, 900), 0])
    np.testing.assert_allclose(logarithm(torch.tensor(values)), np.log(values), rtol=1e-15)


@pytest.mark.parametrize("seed", seeds(12, 60))
def test_sparse_bins_give_the_trees_of_dense_ones(seed):
    bins, jobs = random_batch(seed)
    sparse, dense = thinned(bins, seed)
    grown = assert_same_trees(sparse, jobs)
    assert torch.equal(grown.nodes, cpu.grow_trees(dense, jobs).nodes)


def test_a_tree_that_reads_fewer_columns_leaves_none_of_their_entries_to_the_next(threads):
    threads(1)  # so that the trees take turns in one workspace
    bins, jobs = random_batch(55)
    assert_same_trees(thinned(bins, 55)[0], jobs)


@pytest.mark.parametrize("seed", seeds(8, 40))
def test_dense_bins_that_are_summed_by_their_rare_values_give_the_same_trees(monkeypatch, seed):
    monkeypatch.setattr("torchml.ops.cpu.table._LEAST_SPARSE_WIDTH", 1)
    monkeypatch.setattr("torchml.ops.cpu.table._ENTRY_COST", 1e-3)
    bins, jobs = random_batch(seed)
    dense = thinned(bins, seed)[1]
    assert_same_trees(dense, jobs)
    assert "entries" in dense.memo


def test_the_exponential_is_accurate_and_the_same_in_both_versions(random):
    values = np.r_[random.uniform(-700, 700, 9000), random.normal(size=9000), 0, np.nan]
    fused, reference = (own.exponentiate(torch.tensor(values)) for own in (cpu, plain))
    np.testing.assert_array_equal(fused, reference)
    np.testing.assert_allclose(fused, np.exp(values), rtol=1e-14)
    for own in (cpu, plain):
        least, most = own.exponentiate(torch.tensor([-np.inf, np.inf]).double())
        assert 0 < least < 1e-300 and 1e300 < most < np.inf


def test_rows_move_alike_without_a_copy_of_the_bins_by_column(monkeypatch):
    monkeypatch.setattr("torchml.ops.cpu.table._MOST_COPIED_BYTES", 0)
    for seed, rows in enumerate([1, 60, 900, 900, 40_000]):
        bins, jobs = random_batch(seed, rows, trees=1)
        assert_same_trees(bins, jobs)
        assert bins.memo["tables", None][0].feature_step == 1


@pytest.mark.parametrize("seed", seeds(3, 12))
def test_plain_grower_is_unchanged_by_taking_one_feature_at_a_time(monkeypatch, seed):
    monkeypatch.setattr("torchml.ops.plain.splitting.tile_bytes", lambda device: 1)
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

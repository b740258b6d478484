"""Random inputs for the growers."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from torchml.ops.layout import Bins, SparseBins, TreeJobs

PRIMES = [2, 2, 2, 3, 5, 5, 7, 7, 11, 11, 11, 11, 13]


def seeds(quick, count):
    """The seeds below ``count`` as parameters, of which all but the first ``quick`` are slow."""
    return [pytest.param(s, marks=[pytest.mark.slow] * (s >= quick)) for s in range(count)]


def random_batch(seed, rows=None, trees=None):
    rng = np.random.default_rng(seed)
    folds, width = rng.integers(1, 4), rng.integers(1, 13)
    rows = rows or rng.choice([1, 2, 7, 60, 900])
    trees, outputs = trees or rng.integers(1, 7), rng.choice([1, 1, 1, 2, 3, 5])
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
                rng.choice([0, 0, 0.5, np.inf], trees)
                * (np.abs(gradients).max() + 1.0) ** 2
                / unit,
                rng.choice([0, 0, 0.7], trees) * float(np.abs(gradients).max()) ** 2 / unit,
            ]
        ),
    ]
    if seed % 2:
        arrays.append(rng.integers(0, 3, (folds, rows)).astype(float))
    kinds = rng.choice([[0], [0, 2], [-1, 0, 1], [-1, 0, 1, 2]][seed // 2 % 4], (folds, width))
    return Bins(*map(torch.tensor, (binned, sizes, kinds))), TreeJobs(*map(torch.tensor, arrays))


def thinned(bins, seed):
    """``bins`` with most values set to one bin, both sparse and dense."""
    zeros = bins.by_row[:, 0]
    random = np.random.default_rng(seed)
    shares = random.choice([0, 0.02, 0.1, 0.4, 0.4], bins.by_row.shape[2])
    is_stored = torch.tensor(random.random(bins.by_row.shape) < shares)
    dense = replace(bins, by_row=bins.by_row.where(is_stored, zeros[:, None]))
    counts = is_stored.sum(2)
    ends = counts.flatten().cumsum(0).view_as(counts)
    starts = torch.cat([ends[:, :1] - counts[:, :1], ends], dim=1)
    entries = SparseBins(starts, is_stored.nonzero()[:, 2].int(), bins.by_row[is_stored], zeros)
    return replace(bins, by_row=bins.by_row[..., :0], sparse=entries), dense

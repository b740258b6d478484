"""The inputs that the fused ops are checked on. They fill several tiles, blocks and groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import CPU
from torchml.core.random import draw
from torchml.ops.cuda.source import source
from torchml.ops.layout import BINS, ENTROPY, Bins, Forest, SparseBins, Squares, TreeJobs
from torchml.ops.rounds import GRADIENT_BITS, ActiveBoosters


def _noise(key: int, below: int, *shape: int) -> Tensor:
    return (draw(key, torch.arange(torch.Size(shape).numel(), device=CPU)) % below).view(shape)


def _values() -> Tensor:
    values = _noise(0, 40, 300, 3).double() / 4
    return values.masked_fill_(values == 3, torch.nan)


def for_binning() -> Iterator[tuple[Any, ...]]:
    edges = torch.arange(BINS, dtype=torch.float64, device=CPU).expand(3, -1) / 25
    for values in (_values(), _values().float()):
        yield values, edges.where(edges < 9, torch.inf)


def for_exponential() -> Iterator[tuple[Any, ...]]:
    yield ((_noise(9, 2000, 600).double() - 1000) ** 3 / 2**20,)


def for_distances() -> tuple[Tensor, Tensor]:
    """Quarters, whose sums are exact in any order."""
    return _noise(18, 40, 21, 5).double() / 4, _noise(19, 40, 300, 5).double() / 4


def for_prediction() -> Iterator[tuple[Any, ...]]:
    trees = 6
    whole = _noise(1, 3, trees, 3).int()
    real = _noise(2, 100, trees * 3).double() / 10
    inner = whole.new_tensor([1, 0, 0]).expand(trees, 3)
    forest = Forest(
        feature=whole.where(inner > 0, -1).flatten(),
        threshold=real,
        set_number=(whole.flatten().roll(1) - 1).clamp(max=0),
        sets=_noise(3, 2**31, 1, 4),
        missing_left=real > 5,
        left=inner.flatten(),
        value=real[:, None] / 7,
        count=whole.flatten(),
        cover=real,
        gain=real,
        starts=torch.arange(trees + 1, device=CPU) * 3,
    )
    for values in (_values(), _values().float()):
        yield values, forest, range(1, trees), real.new_ones(len(values), 2)


def _tall_bins(wide_features: int) -> Bins:
    """More rows than two tiles hold, so that one child of the root has more than one."""
    rows = 2 * source()["SUM_TILE"] + 700
    sizes = torch.tensor([[BINS, 9, 40, 3, 20, *[BINS] * wide_features]], device=CPU)
    kinds = sizes.new_tensor([[0, 2, 1, 0, 2, *[-1, 0] * wide_features]])[:, : sizes.shape[1]]
    return Bins((_noise(4, BINS, 1, rows, sizes.shape[1]) % sizes).byte(), sizes, kinds)


def for_growing() -> Iterator[tuple[Any, ...]]:
    bins = _tall_bins(source()["GROUP_CELLS"] // BINS)
    by_row, (rows, width) = bins.by_row, bins.by_row.shape[1:]
    limits = [[0, 2, 1, 2, width, width, 13, 0], [0, 9, 20, 2, width, 3, 13, 4]]
    signal = (
        torch.stack([by_row[..., 1] % 7, by_row[..., -1] // 37], 2) + _noise(5, 9, 2, rows, 2) - 7
    )
    penalties = [[0, 0, 0, 0, 0], [2**33, 2**34, 2**30, 2**36, 1]]
    jobs = TreeJobs(
        gradients=signal * (2**33 + 1),
        hessians=_noise(6, 9, 2, rows) * (2**31 - 1),
        limits=torch.tensor(limits, device=CPU),
        keys=_noise(7, 2**32, 2),
        penalties=torch.tensor(penalties, dtype=torch.float64, device=CPU),
    )
    yield bins, jobs

    # A forest of classes on a sparse table, short enough for nodes that keep no histogram.
    by_row, hessians = by_row[:, :300], jobs.hessians[:, :300]
    held, classes = by_row[0] % 3 > 0, _noise(8, 3, 1, 300)
    starts = torch.nn.functional.pad(held.sum(1).cumsum(0), (1, 0))[None]
    zeros = torch.ones_like(bins.sizes, dtype=torch.uint8)
    entries = SparseBins(starts, held.nonzero()[:, 1].int(), by_row[0][held], zeros)
    yield (
        replace(
            bins, by_row=by_row[..., :0], sparse=entries, interactions=1 + _noise(9, 3, 1, width, 1)
        ),
        replace(
            jobs,
            gradients=hessians[..., None] * torch.stack([classes == 0, classes == 1], 2),
            hessians=hessians,
            penalties=jobs.penalties.where(jobs.penalties != 2**36, torch.inf),
            targets=classes.double(),
            criterion=ENTROPY,
        ),
    )


def for_boosting(outputs: int, targets: int) -> tuple[Bins, ActiveBoosters]:
    """Two boosters, with targets that any built-in loss takes."""
    bins = _tall_bins(0)
    rows, width = bins.by_row.shape[1:]

    def each(*values: float) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=CPU)[:, None]

    signal = (bins.by_row[0, :, 1] % 3 + _noise(10, 3, 2, targets, rows)) // 2
    limits = [[0, 1, 1, 2, width, width, 5, 0], [0, 9, 20, 2, width, 3, 5, 3]]
    return bins, ActiveBoosters(
        number=torch.arange(2, device=CPU),
        first_row=each(0, 0).long(),
        raw=_noise(11, 1000, 2, outputs, rows).double() / 999,
        target=(signal % max(2, outputs)).double(),
        weights=(1 + _noise(12, 40, 2, rows)).double() // 2 / 16,
        validation=_noise(13, rows, 2, 300),
        validation_weights=each(1, 1).expand(-1, 300) / 300,
        limits=torch.tensor(limits, device=CPU),
        hessian_bits=each(GRADIENT_BITS, 38).long(),
        learning_rate=each(0.1, 0.3),
        l2=each(0, 1),
        subsample=each(1, 0.7),
        least_hessian=each(1e-3, 1e-3),
        cut_cost=each(0, 4),
        min_gain=each(0, 1e-3),
    )


def for_paths() -> tuple[Squares, Tensor, Tensor]:
    """Correlated columns, and the strengths (1, H) of two paths that take turns."""
    width = 40
    columns = (_noise(14, 99, width, 200) + _noise(15, 99, 1, 200)).double() - 98
    columns /= columns.square().mean(1, keepdim=True).sqrt()
    target = columns[0] - columns[1] + _noise(16, 99, 200).double() / 99
    gram, scale = columns @ columns.T / 200, 1 + _noise(17, 9, width).double() / 8
    squares = Squares(
        gram, columns @ target / 200, None, None, scale, float(target.square().mean()) / 2, 0
    )
    place = torch.arange(20, device=CPU)[None]
    l1 = 0.7 ** place.double()
    return squares, l1, l1 * (place % 2)

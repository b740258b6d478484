"""Histograms and the best split of every open node of a level.

A histogram is kept as its occupied cells alone, so a deep level takes memory in proportion to
its rows, never to nodes x features x bins.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core.devices import tile_bytes
from torchml.core.random import draw
from torchml.ops.layout import (
    BINS,
    DRAWN,
    LAST_BIN,
    MIN_LEAF,
    MISSING_BIN,
    PRIME,
    START,
    STRIDE,
    WIDTH,
)

_NO_SPLIT = 2**62


@dataclass(frozen=True)
class Level:
    """The S open nodes of all trees in a batch, and the R rows in them."""

    sums: Tensor  # (S, 2 + K): count, Hessian, gradients
    limits: Tensor  # (S, 7)
    keys: Tensor  # (S,)
    l2: Tensor  # (S,)
    min_hessian: Tensor  # (S,)
    node: Tensor  # (R,) the node of each row
    row: Tensor  # (R,) its place among the binned rows of all folds
    stats: Tensor  # (R, 2 + K): one, Hessian, gradients


def find_splits(bins: Tensor, level: Level) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Score, feature, bin and ``missing_left`` of each node's best split; the score is -1 if none.

    ``missing_left`` is -1 where the node has no missing value in that feature.
    """
    device = bins.device
    order = _feature_order(level, bins.shape[1])
    drawn = level.limits[:, DRAWN]
    score = torch.full((len(order),), -1.0, dtype=torch.float64, device=device)
    code = torch.full((len(order),), _NO_SPLIT, device=device)
    fit = tile_bytes(device) // len(level.row)
    step = max(1, min(int(drawn.max()), fit))
    for start in range(0, bins.shape[1], step):
        # Past its share of features a node goes on only until one of them can split it.
        wanted = ((start < drawn) | (score < 0)) & (start < level.limits[:, WIDTH])
        rows = wanted[level.node].nonzero()[:, 0]
        if not len(rows):
            break
        features = order[:, start : start + step]
        cells, sums = _histograms(bins, level, rows, features)
        node, slot, new_score, new_code = _cuts(level, cells, sums, features)
        slot = slot + start
        first = torch.full_like(code, _NO_SPLIT).scatter_reduce_(0, node, slot, "amin")
        allowed = (slot < drawn[node]) | ((slot == first[node]) & (score[node] < 0))
        new_score = new_score.where(allowed, -2.0)
        best = score.scatter_reduce(0, node, new_score, "amax")
        new_code = new_code.where(new_score == best[node], _NO_SPLIT)
        code = code.where(score == best, _NO_SPLIT).scatter_reduce_(0, node, new_code, "amin")
        score = best
    return score, code // (3 * BINS), code % BINS, code // BINS % 3 - 1


def _feature_order(level: Level, width: int) -> Tensor:
    """The order (S, D) in which each node tries the features; -1 past its fold's own."""
    limits = level.limits
    prime = limits[:, PRIME, None]
    start = draw(level.keys, START)[:, None] % prime
    stride = 1 + draw(level.keys, STRIDE)[:, None] % (prime - 1)
    turn = torch.arange(max(width, int(prime.max())), device=prime.device)
    feature = (start + turn * stride) % prime
    real = (turn < prime) & (feature < limits[:, WIDTH, None])
    place = (real.cumsum(1) - 1).where(real, width)
    return feature.new_full((len(limits), width + 1), -1).scatter_(1, place, feature)[:, :width]


def _histograms(
    bins: Tensor, level: Level, rows: Tensor, features: Tensor
) -> tuple[Tensor, Tensor]:
    """The occupied cells, numbered by (node, slot, bin) and sorted, and the sums in each."""
    nodes, slots = features.shape
    node = level.node[rows]
    binned = bins[level.row[rows]].gather(1, features.clamp(min=0)[node])
    slot = torch.arange(slots, device=bins.device)
    cell = ((node[:, None] * slots + slot) * BINS + binned).flatten()
    if nodes * slots * BINS <= 16 * len(cell):
        used = torch.zeros(nodes * slots * BINS, dtype=torch.bool, device=bins.device)
        used[cell] = True
        cells, place = used.nonzero()[:, 0], used.cumsum(0)[cell] - 1
    else:
        cells, place = cell.unique(return_inverse=True)
    sums = [
        torch.zeros_like(cells).scatter_add_(0, place, stat[:, None].expand(-1, slots).flatten())
        for stat in level.stats[rows].T
    ]
    return cells, torch.stack(sums, dim=1)


def _cuts(
    level: Level, cells: Tensor, sums: Tensor, features: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Node, slot, score and code of every cut within the limits. Codes sort as ties are broken."""
    histogram, bin_ = cells // BINS, cells % BINS
    _, lengths = histogram.unique_consecutive(return_counts=True)
    first = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
    has_missing = bin_[first] == MISSING_BIN
    missing = sums[first] * has_missing[:, None]
    running = sums.cumsum(0)
    through = running - (running - sums)[first]
    last = (histogram.roll(-1) != histogram).index_fill_(0, first.new_tensor([len(cells) - 1]), 1)
    # The cut goes in the middle of the empty bins between the two sides.
    cut = ((bin_ + bin_.roll(-1) - 1) // 2).masked_fill_(last, LAST_BIN)

    real = (bin_ != MISSING_BIN) & (features.flatten()[histogram] >= 0)
    to_right = (real & (has_missing | ~last)).nonzero()[:, 0]
    to_left = (real & has_missing & ~last).nonzero()[:, 0]
    at = torch.cat([to_right, to_left])
    left = torch.cat([(through - missing)[to_right], through[to_left]])
    side = torch.cat([has_missing[to_right].long(), torch.full_like(to_left, 2)])

    node, slot = histogram[at] // features.shape[1], histogram[at] % features.shape[1]
    right = level.sums[node] - left
    a, b = left[:, 1] + level.l2[node], right[:, 1] + level.l2[node]
    spread = torch.zeros_like(a)
    for k in range(2, left.shape[1]):
        difference = left[:, k] * b - right[:, k] * a
        spread += difference * difference
    smaller = torch.minimum(left[:, :2], right[:, :2])
    fits = (smaller[:, 0] >= level.limits[node, MIN_LEAF]) & (
        smaller[:, 1] >= level.min_hessian[node]
    )
    code = (features[node, slot] * 3 + side) * BINS + cut[at]
    return node[fits], slot[fits], (spread / (a * b))[fits], code[fits]

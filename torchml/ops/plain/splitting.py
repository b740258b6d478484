"""Histograms and the best split of every open node of a level.

A histogram is kept as its occupied cells alone, so a deep level takes memory in proportion to
its rows, never to nodes x features x bins. Processes that share the rows first agree on which
cells are occupied, and then sum those.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import tile_bytes
from torchml.core.random import draw
from torchml.ops.layout import (
    BINS,
    CATEGORICAL,
    CUT_COST,
    CUTS,
    DRAWN,
    ENTROPY,
    FOLD,
    L2,
    LAST_BIN,
    LEAST_KEPT,
    LEVEL_COST,
    LEVEL_SMOOTHING,
    MIN_HESSIAN,
    MIN_LEAF,
    MISSING_BIN,
    POISSON,
    PRIME,
    SET_WORDS,
    START,
    STRIDE,
    VARIANCE,
    WIDTH,
    Bins,
)
from torchml.ops.plain.binning import bins_at
from torchml.ops.plain.exponential import logarithm

_NO_SPLIT = 2**62


@dataclass(frozen=True)
class Frontier:
    """The S open nodes of all trees in a batch, and the R rows of them that this process holds."""

    sums: Tensor  # (S, 2 + K): count, Hessian, gradients
    limits: Tensor  # (S, 8)
    keys: Tensor  # (S,)
    penalties: Tensor  # (S, 5)
    bounds: Tensor  # (S, 2) the least and greatest value that a child may have
    allowed: Tensor  # (S, W) the sets of ``Bins.interactions`` that hold the features above
    node: Tensor  # (R,) the node of each row
    row: Tensor  # (R,) its index among the binned rows of all folds
    stats: Tensor  # (R, 2 + K): one, Hessian, gradients
    criterion: int


def find_splits(bins: Bins, frontier: Frontier) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Score, feature, bin and ``missing_left`` of each node's best split; the score is -1 if none.

    ``missing_left`` is -1 where the node has no missing value in that feature.
    """
    device, width = bins.sizes.device, bins.sizes.shape[1]
    order = _feature_order(frontier, width)
    drawn = frontier.limits[:, DRAWN]
    score = torch.full((len(order),), -1.0, dtype=torch.float64, device=device)
    code = torch.full((len(order),), _NO_SPLIT, device=device)
    fit = tile_bytes(device) // max(1, len(frontier.row))
    if processes.count() > 1:
        fit = min(processes.gathered(min(fit, tile_bytes(device) // (len(order) * BINS))))
    step = max(1, min(int(drawn.max()), fit))
    for start in range(0, width, step):
        # Past its share of features a node goes on only until one of them can split it.
        wanted = ((start < drawn) | (score < 0)) & (start < frontier.limits[:, WIDTH])
        rows = wanted[frontier.node].nonzero()[:, 0]
        if not wanted.any():
            break
        features = order[:, start : start + step]
        cells, sums = _histograms(bins, frontier, rows, features)
        node, slot, new_score, new_code = _cuts(bins, frontier, cells, sums, features)
        slot = slot + start
        first = torch.full_like(code, _NO_SPLIT).scatter_reduce_(0, node, slot, "amin")
        allowed = (slot < drawn[node]) | ((slot == first[node]) & (score[node] < 0))
        new_score = new_score.where(allowed, -2.0)
        best = score.scatter_reduce(0, node, new_score, "amax")
        new_code = new_code.where(new_score == best[node], _NO_SPLIT)
        code = code.where(score == best, _NO_SPLIT).scatter_reduce_(0, node, new_code, "amin")
        score = best
    return score, code // (3 * BINS), code % BINS, code // BINS % 3 - 1


def _feature_order(frontier: Frontier, width: int) -> Tensor:
    """The order (S, D) in which each node tries the features; -1 past its fold's own."""
    limits = frontier.limits
    prime = limits[:, PRIME, None]
    start = draw(frontier.keys, START)[:, None] % prime
    stride = 1 + draw(frontier.keys, STRIDE)[:, None] % (prime - 1)
    turn = torch.arange(max(width, int(prime.max())), device=prime.device)
    feature = (start + turn * stride) % prime
    real = (turn < prime) & (feature < limits[:, WIDTH, None])
    index = (real.cumsum(1) - 1).where(real, width)
    return feature.new_full((len(limits), width + 1), -1).scatter_(1, index, feature)[:, :width]


def _histograms(
    bins: Bins, frontier: Frontier, rows: Tensor, features: Tensor
) -> tuple[Tensor, Tensor]:
    """The occupied cells, numbered by (node, slot, bin) and sorted, and the sums in each."""
    nodes, slots = features.shape
    node = frontier.node[rows]
    binned = bins_at(bins, frontier.row[rows, None], features.clamp(min=0)[node])
    slot = torch.arange(slots, device=rows.device)
    cell = ((node[:, None] * slots + slot) * BINS + binned).flatten()
    if nodes * slots * BINS <= 16 * len(cell) or processes.count() > 1:
        used = torch.zeros(nodes * slots * BINS, dtype=torch.uint8, device=rows.device)
        used[cell] = 1
        used = processes.greatest(used)
        cells, index = used.nonzero()[:, 0], used.cumsum(0)[cell] - 1
    else:
        cells, index = cell.unique(return_inverse=True)
    sums = [
        torch.zeros_like(cells).scatter_add_(0, index, stat[:, None].expand(-1, slots).flatten())
        for stat in frontier.stats[rows].T
    ]
    return _in_cutting_order(
        bins, frontier, features, cells, processes.total(torch.stack(sums, dim=1))
    )


def _kinds(bins: Bins, frontier: Frontier, features: Tensor) -> Tensor:
    """The kind of each histogram's feature."""
    return bins.kinds[frontier.limits[:, FOLD, None], features.clamp(min=0)].flatten()


def _in_cutting_order(
    bins: Bins, frontier: Frontier, features: Tensor, cells: Tensor, sums: Tensor
) -> tuple[Tensor, Tensor]:
    """Sort the cells of categorical features by their smoothed mean gradient."""
    if not bins.set_words:
        return cells, sums
    histogram = cells // BINS
    totals = frontier.sums[histogram // features.shape[1]]
    output = 2 + totals[:, 2:].abs().argmax(1, keepdim=True)
    count, hessian = totals[:, 0].double(), totals[:, 1].double()
    mean, prior = totals.gather(1, output)[:, 0] / hessian, LEVEL_SMOOTHING * hessian / count
    key = (sums.gather(1, output)[:, 0] - sums[:, 1] * mean) / (sums[:, 1] + prior)
    key = key.where(_kinds(bins, frontier, features)[histogram] == CATEGORICAL, 0)
    order = key.masked_fill_(cells % BINS == MISSING_BIN, -torch.inf).argsort(stable=True)
    order = order[histogram[order].argsort(stable=True)]
    return cells[order], sums[order]


def level_sets(
    bins: Bins, frontier: Frontier, feature: Tensor, cut: Tensor
) -> tuple[Tensor, Tensor]:
    """As bits (S, 4): the first ``cut`` levels of each node's ``feature``, and all that it has."""
    rows = torch.arange(len(frontier.row), device=cut.device)
    cells = _histograms(bins, frontier, rows, feature[:, None])[0]
    cells = cells[cells % BINS != MISSING_BIN]
    node = cells // BINS
    index = torch.arange(len(cells), device=cut.device) - torch.searchsorted(node, node)
    bit, words = torch.ones_like(cells) << (cells & 63), cut.new_zeros(len(cut) * SET_WORDS)
    left = words.index_add(0, cells >> 6, bit * (index < cut[node]))
    return left.view(-1, SET_WORDS), words.index_add(0, cells >> 6, bit).view(-1, SET_WORDS)


def _cuts(
    bins: Bins, frontier: Frontier, cells: Tensor, sums: Tensor, features: Tensor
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
    kind = _kinds(bins, frontier, features)[histogram]
    cells_left = torch.arange(len(cells), device=cells.device) - first + ~has_missing
    cut = cut.where(kind != CATEGORICAL, cells_left)
    cuts = lengths.repeat_interleave(lengths) - 1
    costly = (cuts - 1 - has_missing.long()).clamp(min=0)

    real = (bin_ != MISSING_BIN) & (features.flatten()[histogram] >= 0)
    to_right = (real & (has_missing | ~last)).nonzero()[:, 0]
    to_left = (real & has_missing & ~last).nonzero()[:, 0]
    at = torch.cat([to_right, to_left])
    left = torch.cat([(through - missing)[to_right], through[to_left]])
    side = torch.cat([has_missing[to_right].long(), torch.full_like(to_left, 2)])

    node, slot = histogram[at] // features.shape[1], histogram[at] % features.shape[1]
    right = frontier.sums[node] - left
    l2, min_hessian, level_cost, cut_cost = (
        frontier.penalties[node, name] for name in (L2, MIN_HESSIAN, LEVEL_COST, CUT_COST)
    )
    drawn = draw(draw(frontier.keys, CUTS)[node], features[node, slot]) * cuts[at] >> 32
    cut_cost = cut_cost.masked_fill(cells_left[at] == drawn + 1, 0)
    a, b = left[:, 1] + l2, right[:, 1] + l2
    weight = frontier.sums[node, 1] + 2 * l2
    if frontier.criterion == VARIANCE:
        spread = torch.zeros_like(a)
        for k in range(2, left.shape[1]):
            difference = left[:, k] * b - right[:, k] * a
            spread += difference * difference
        score = spread / (a * b)
    else:
        parts = [_information(own, frontier.criterion) for own in (left, right, left + right)]
        score = (parts[0] + parts[1] - parts[2]).clamp(min=0) * weight
    forfeit = level_cost * (costly * (kind == CATEGORICAL))[at] * weight + cut_cost * weight
    score = torch.maximum(score - forfeit, score * LEAST_KEPT)
    smaller = torch.minimum(left[:, :2], right[:, :2])
    fits = (smaller[:, 0] >= frontier.limits[node, MIN_LEAF]) & (smaller[:, 1] >= min_hessian)
    fits &= cut_cost < torch.inf
    if frontier.criterion == POISSON:  # a mean of zero would rule out any count at all
        fits &= (torch.minimum(left[:, 2:], right[:, 2:]) > 0).all(1)
    if bins.interactions is not None:
        shared = bins.interactions[frontier.limits[:, FOLD, None], features.clamp(min=0)]
        fits &= ((shared & frontier.allowed[:, None]) != 0).any(2)[node, slot]
    if bins.is_monotonic:
        values, (low, high) = (
            torch.stack([left[:, 2] / a, right[:, 2] / b]),
            frontier.bounds[node].T,
        )
        fits &= (values.amin(0) >= low) & (values.amax(0) <= high)
        fits &= (kind[at] == CATEGORICAL) | (kind[at] * (values[1] - values[0]) >= 0)
    code = (features[node, slot] * 3 + side) * BINS + cut[at]
    return node[fits], slot[fits], score[fits], code[fits]


def _information(sums: Tensor, criterion: int) -> Tensor:
    """``sum(G * log(G / H))`` for each row of ``sums``."""
    parts, hessian = list(sums[:, 2:].T), sums[:, 1].double()
    if criterion == ENTROPY:
        parts.append(sums[:, 1] - sums[:, 2:].sum(1))
    total = torch.zeros_like(hessian)
    for part in parts:
        total += part * logarithm(part.clamp(min=1) / hessian)
    return total

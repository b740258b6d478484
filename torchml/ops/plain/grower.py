"""Growing all trees of a batch together, one level at a time."""

import torch
from torch import Tensor

from torchml.core.random import draw
from torchml.ops.layout import (
    BIN,
    COUNT,
    FEATURE,
    FOLD,
    LEFT,
    LEFT_KEY,
    MAX_DEPTH,
    MIN_LEAF,
    MIN_SPLIT,
    MISSING_BIN,
    MISSING_LEFT,
    RIGHT_KEY,
    Bins,
    Grown,
    TreeJobs,
)
from torchml.ops.plain.splitting import Level, find_splits


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    trees, rows = jobs.hessians.shape
    device = jobs.hessians.device
    binned = bins.by_row.flatten(0, 1)
    targets = None if jobs.targets is None else jobs.targets.flatten()

    # The work table: the nodes of this level, and the (tree, row) pairs still on their way down.
    tree, keys = torch.arange(trees, device=device), jobs.keys
    node, row = (jobs.hessians > 0).nonzero().T
    hessian = jobs.hessians[node, row, None]
    stats = torch.cat([torch.ones_like(hessian), hessian, jobs.gradients[node, row]], dim=1)
    row = row + jobs.limits[node, FOLD] * rows
    sums = stats.new_zeros(trees, stats.shape[1]).index_add_(0, node, stats)

    tables: list[Tensor] = []
    owners: list[Tensor] = []
    numbered = 0
    while len(tree):
        table = torch.cat([sums.new_zeros(len(tree), COUNT), sums], dim=1)
        table[:, FEATURE] = -1
        limits = jobs.limits[tree]
        is_open = _may_split(sums[:, 0], limits, depth=len(tables))
        if targets is not None:
            is_open &= _is_mixed(targets[row], node, len(tree))
        tables.append(table)
        owners.append(tree)
        numbered += len(tree)

        opened = is_open.nonzero()[:, 0]
        if not len(opened):
            break
        node, row, stats = _rows_in(is_open, node, row, stats)
        tree, keys, sums = tree[opened], keys[opened], sums[opened]
        l2 = jobs.l2[tree]
        level = Level(sums, limits[opened], keys, l2, jobs.min_hessian[tree], node, row, stats)
        score, feature, cut, missing_left = find_splits(binned, level)
        splits = score >= 0 if targets is not None else score > _break_even(sums, l2)

        node, row, stats = _rows_in(splits, node, row, stats)
        parent, feature, cut, missing_left = (
            column[splits] for column in (opened, feature, cut, missing_left)
        )
        node = 2 * node + _goes_right(binned[row, feature[node]], cut[node], missing_left[node])
        sums = stats.new_zeros(2 * len(parent), stats.shape[1]).index_add_(0, node, stats)
        size = sums[:, 0 if targets is None else 1]
        to_larger = (size[0::2] >= size[1::2]).long()
        table[parent, FEATURE], table[parent, BIN] = feature, cut
        table[parent, MISSING_LEFT] = missing_left.where(missing_left >= 0, to_larger)
        table[parent, LEFT] = numbered + 2 * torch.arange(len(parent), device=device)
        tree = tree[splits].repeat_interleave(2)
        keys = torch.stack(
            [draw(keys[splits], side) for side in (LEFT_KEY, RIGHT_KEY)], 1
        ).flatten()

    nodes, sizes = _by_tree(torch.cat(tables), torch.cat(owners))
    if targets is not None:
        return Grown(nodes, sizes, sizes.new_empty(trees, 0))
    return Grown(nodes, sizes, _leaves(bins, jobs, nodes, sizes, len(tables) - 1))


def _may_split(count: Tensor, limits: Tensor, depth: int) -> Tensor:
    enough = (count >= limits[:, MIN_SPLIT]) & (count >= 2 * limits[:, MIN_LEAF])
    return enough & (depth < limits[:, MAX_DEPTH])


def _is_mixed(targets: Tensor, node: Tensor, nodes: int) -> Tensor:
    low, high = (
        targets.new_zeros(nodes).scatter_reduce_(0, node, targets, end, include_self=False)
        for end in ("amin", "amax")
    )
    return low < high


def _rows_in(kept: Tensor, node: Tensor, row: Tensor, stats: Tensor) -> tuple[Tensor, ...]:
    """The rows of the ``kept`` nodes, with those nodes numbered afresh."""
    stay = kept[node].nonzero()[:, 0]
    return (kept.cumsum(0) - 1)[node[stay]], row[stay], stats[stay]


def _break_even(sums: Tensor, l2: Tensor) -> Tensor:
    """The score at which a split pays for the L2 penalty of one more leaf."""
    total = torch.zeros_like(l2)
    for gradient in sums[:, 2:].double().T:
        total += gradient * gradient
    return total * l2 / (sums[:, 1] + l2)


def _goes_right(bin_: Tensor, cut: Tensor, missing_left: Tensor) -> Tensor:
    return torch.where(bin_ == MISSING_BIN, missing_left == 0, bin_ > cut)


def _by_tree(nodes: Tensor, owner: Tensor) -> tuple[Tensor, Tensor]:
    """Reorder nodes from level by level to tree by tree, and count them."""
    order = owner.argsort(stable=True)
    sizes = owner.bincount()
    place = order.argsort() - (sizes.cumsum(0) - sizes)[owner]
    nodes[:, LEFT] = place[nodes[:, LEFT]] * (nodes[:, FEATURE] >= 0)
    return nodes[order], sizes


def _leaves(bins: Bins, jobs: TreeJobs, nodes: Tensor, sizes: Tensor, depth: int) -> Tensor:
    root = (sizes.cumsum(0) - sizes)[:, None]
    fold = jobs.limits[:, FOLD, None]
    row = torch.arange(bins.by_row.shape[1], device=root.device)
    node = root.expand(-1, len(row))
    for _ in range(depth):
        feature = nodes[node, FEATURE]
        bin_ = bins.by_row[fold, row, feature.clamp(min=0)]
        right = _goes_right(bin_, nodes[node, BIN], nodes[node, MISSING_LEFT])
        node = torch.where(feature >= 0, root + nodes[node, LEFT] + right, node)
    return node.contiguous()

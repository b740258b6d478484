"""Growing all trees of a batch together.

Each step finds the best split of the nodes just made, and then splits a whole level of every
tree, or the best waiting node of each tree whose leaves are limited.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.random import draw
from torchml.ops.layout import (
    BIN,
    CATEGORICAL,
    COUNT,
    FALLING,
    FEATURE,
    FOLD,
    L2,
    LEFT,
    LEFT_KEY,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_GAIN,
    MIN_LEAF,
    MIN_SPLIT,
    MISSING_BIN,
    MISSING_LEFT,
    RIGHT_KEY,
    RISING,
    Bins,
    Grown,
    TreeJobs,
    in_set,
)
from torchml.ops.plain.binning import bins_at
from torchml.ops.plain.splitting import Frontier, find_splits, level_sets


@dataclass
class _Nodes:
    """The work table: all nodes of all trees, in the order in which they were made."""

    table: Tensor  # (M, 6 + K) as in ``Grown``; LEFT is 0 until a node splits
    sets: Tensor  # (M, 2, 4 or 0) the levels that go left, and all that the node has
    tree: Tensor
    depth: Tensor
    start: Tensor  # the rows in the leaves to its left
    key: Tensor
    bounds: Tensor  # (M, 2)
    allowed: Tensor  # (M, W) as in ``Frontier``
    gain: Tensor  # -1 unless it waits to split

    @classmethod
    def create(cls, sums: Tensor, words: int, *columns: Tensor) -> "_Nodes":
        table = torch.nn.functional.pad(sums, (COUNT, 0))
        table[:, FEATURE] = -1
        tree, depth, start, key, bounds, allowed = columns
        sets, gain = sums.new_zeros(len(sums), 2, words), torch.full_like(bounds[:, 0], -1)
        return cls(table, sets, tree, depth, start, key, bounds, allowed, gain)

    def __len__(self) -> int:
        return len(self.tree)

    def __add__(self, other: "_Nodes") -> "_Nodes":
        return _Nodes(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class _Rows:
    """The (tree, row) pairs of this process that are still on their way down."""

    node: Tensor  # (R,)
    row: Tensor  # (R,) among the rows of all folds
    stats: Tensor  # (R, 2 + K): one, Hessian, gradients

    def within(self, chosen: Tensor) -> tuple[Tensor, "_Rows"]:
        """The indices of the rows in the ``chosen`` nodes (M,), and those rows."""
        at = chosen[self.node].nonzero()[:, 0]
        return at, _Rows(self.node[at], self.row[at], self.stats[at])


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    trees, length = jobs.hessians.shape
    node, row = (jobs.hessians > 0).nonzero().T
    hessian = jobs.hessians[node, row, None]
    stats = torch.cat([torch.ones_like(hessian), hessian, jobs.gradients[node, row]], dim=1)
    rows = _Rows(node, row + jobs.limits[node, FOLD] * length, stats)
    sums = processes.total(stats.new_zeros(trees, stats.shape[1]).index_add_(0, node, stats))
    tree = torch.arange(trees, device=node.device)
    bounds = jobs.penalties.new_tensor([-torch.inf, torch.inf]).repeat(trees, 1)
    allowed = tree.new_full(
        (trees, 0 if bins.interactions is None else bins.interactions.shape[2]), -1
    )
    nodes = _Nodes.create(
        sums, bins.set_words, tree, 0 * tree, 0 * tree, jobs.keys, bounds, allowed
    )
    leaves, examined = torch.ones_like(tree), 0
    while True:
        has_room = leaves != jobs.limits[:, MAX_LEAVES]
        _find_best_splits(bins, jobs, nodes, rows, examined, has_room)
        waits = (nodes.gain >= 0) & has_room[nodes.tree]
        chosen = _next_to_split(nodes, waits, jobs.limits[:, MAX_LEAVES] > 0)
        parents = chosen.nonzero()[:, 0]
        if not len(parents):
            break
        examined, rows = len(nodes), rows.within(waits)[1]
        leaves.index_add_(0, nodes.tree[parents], torch.ones_like(parents))
        nodes += _split(bins, jobs, nodes, rows, chosen, parents)
    table, sets, sizes = _by_tree(nodes, trees)
    if jobs.targets is not None:
        return Grown(table, sets, sizes, sizes.new_empty(trees, 0).int())
    return Grown(
        table, sets, sizes, _leaves(bins, jobs, table, sets, sizes, int(nodes.depth.max()))
    )


def _find_best_splits(
    bins: Bins, jobs: TreeJobs, nodes: _Nodes, rows: _Rows, first: int, has_room: Tensor
) -> None:
    """Note the best split and its gain for the nodes from ``first`` on."""
    limits, count = jobs.limits[nodes.tree], nodes.table[:, COUNT]
    is_open = (count >= limits[:, MIN_SPLIT]) & (count >= 2 * limits[:, MIN_LEAF])
    is_open &= (nodes.depth < limits[:, MAX_DEPTH]) & has_room[nodes.tree]
    is_open[:first] = False
    if jobs.targets is not None:
        is_open &= _is_mixed(jobs.targets.take(rows.row), rows.node, len(nodes))
    at = is_open.nonzero()[:, 0]
    if not len(at):
        return
    own = rows.within(is_open)[1]
    sums, penalties = nodes.table[at, COUNT:], jobs.penalties[nodes.tree[at]]
    index = (is_open.cumsum(0) - 1)[own.node]
    frontier = Frontier(
        sums, limits[at], nodes.key[at], penalties, nodes.bounds[at], nodes.allowed[at], index,
        own.row, own.stats, jobs.criterion,
    )  # fmt: skip
    score, feature, cut, missing_left = find_splits(bins, frontier)
    l2 = penalties[:, L2]
    surplus = score - _break_even(sums, l2)
    gain = surplus / (sums[:, 1] + 2 * l2)
    splits = score >= 0 if jobs.targets is not None else surplus > 0
    splits &= gain >= penalties[:, MIN_GAIN]
    feature = feature.where(splits, 0)
    nodes.gain[at] = gain.where(splits, -1)
    nodes.table[at, :LEFT] = torch.stack([feature, cut, missing_left], dim=1)
    if bins.set_words:
        nodes.sets[at] = torch.stack(level_sets(bins, frontier, feature, cut), dim=1)


def _is_mixed(targets: Tensor, node: Tensor, nodes: int) -> Tensor:
    """Whether each node holds rows of more than one target."""
    low, high = (
        targets.new_zeros(nodes).scatter_reduce_(0, node, targets, end, include_self=False)
        for end in ("amin", "amax")
    )
    return low < high


def _break_even(sums: Tensor, l2: Tensor) -> Tensor:
    """The score at which a split pays for the L2 penalty of one more leaf."""
    total = torch.zeros_like(l2)
    for gradient in sums[:, 2:].double().T:
        total += gradient * gradient
    return total * l2 / (sums[:, 1] + l2)


def _next_to_split(nodes: _Nodes, waits: Tensor, is_limited: Tensor) -> Tensor:
    """All nodes that wait or, in a tree whose leaves are limited, the one that gains most."""
    best = waits
    for priority in (nodes.gain, -nodes.start.double()):
        priority = priority.where(best, -torch.inf)
        most = priority.new_full(is_limited.shape, -torch.inf).scatter_reduce_(
            0, nodes.tree, priority, "amax"
        )
        best = best & (priority == most[nodes.tree])
    return best.where(is_limited[nodes.tree], waits)


def _split(
    bins: Bins, jobs: TreeJobs, nodes: _Nodes, rows: _Rows, chosen: Tensor, parents: Tensor
) -> _Nodes:
    """Move the rows of the ``chosen`` nodes down, and return the children."""
    tree, table = nodes.tree[parents], nodes.table
    kind = bins.kinds[jobs.limits[tree, FOLD], table[parents, FEATURE]]
    at, own = rows.within(chosen)
    pair = (chosen.cumsum(0) - 1)[own.node]
    child = 2 * pair + _goes_right(bins, table, nodes.sets[:, 0], own.node, own.row, kind[pair])
    rows.node[at] = len(nodes) + child
    sums = table.new_zeros(2 * len(parents), own.stats.shape[1]).index_add_(0, child, own.stats)
    sums = processes.total(sums)
    left, right = sums[0::2], sums[1::2]

    size, seen = 0 if jobs.targets is None else 1, table[parents, MISSING_LEFT]
    missing_left = seen.where(seen >= 0, left[:, size] >= right[:, size])
    table[parents, MISSING_LEFT] = missing_left
    table[parents, LEFT] = len(nodes) + 2 * torch.arange(len(parents), device=table.device)
    nodes.gain[parents] = -1
    going, present = nodes.sets[parents].unbind(1)
    nodes.sets[parents, 0] = (going | ~present * missing_left[:, None]) * (kind == CATEGORICAL)[
        :, None
    ]

    l2, (low, high) = jobs.penalties[tree, L2], nodes.bounds[parents].T
    middle = (left[:, 2] / (left[:, 1] + l2) + right[:, 2] / (right[:, 1] + l2)) / 2
    rising, falling = kind == RISING, kind == FALLING
    bounds = [middle.where(falling, low), middle.where(rising, high)]
    bounds += [middle.where(rising, low), middle.where(falling, high)]
    start, key, allowed = nodes.start[parents], nodes.key[parents], nodes.allowed[parents]
    if bins.interactions is not None:
        allowed &= bins.interactions[jobs.limits[tree, FOLD], table[parents, FEATURE]]
    return _Nodes.create(
        sums,
        bins.set_words,
        tree.repeat_interleave(2),
        nodes.depth[parents].repeat_interleave(2) + 1,
        torch.stack([start, start + left[:, 0]], dim=1).flatten(),
        torch.stack([draw(key, LEFT_KEY), draw(key, RIGHT_KEY)], dim=1).flatten(),
        torch.stack(bounds, dim=1).view(-1, 2),
        allowed.repeat_interleave(2, dim=0),
    )


def _goes_right(
    bins: Bins, table: Tensor, sets: Tensor, node: Tensor, row: Tensor, kind: Tensor
) -> Tensor:
    bin_ = bins_at(bins, row, table[node, FEATURE].clamp(min=0)).long()
    right = bin_ > table[node, BIN]
    if bins.set_words:
        right = right.where(kind != CATEGORICAL, ~in_set(sets, node, bin_))
    return torch.where(bin_ == MISSING_BIN, table[node, MISSING_LEFT] == 0, right)


def _by_tree(nodes: _Nodes, trees: int) -> tuple[Tensor, Tensor, Tensor]:
    """The table and sets tree by tree in breadth-first order, and the size of each tree."""
    order = nodes.start.argsort(stable=True)
    order = order[((nodes.tree << 32) + nodes.depth)[order].argsort(stable=True)]
    sizes = nodes.tree.bincount(minlength=trees)
    index = order.argsort() - (sizes.cumsum(0) - sizes)[nodes.tree]
    table, is_leaf = nodes.table, nodes.table[:, LEFT, None] == 0
    table[:, LEFT] = index[table[:, LEFT]]
    table[:, :COUNT] = table[:, :COUNT].where(~is_leaf, table.new_tensor([-1, 0, 0, 0]))
    return table[order], nodes.sets[:, 0].masked_fill(is_leaf, 0)[order], sizes


def _leaves(
    bins: Bins, jobs: TreeJobs, table: Tensor, sets: Tensor, sizes: Tensor, depth: int
) -> Tensor:
    """The node (T, N) that each row ends in."""
    root, fold = (sizes.cumsum(0) - sizes)[:, None], jobs.limits[:, FOLD, None]
    length = bins.by_row.shape[1]
    row = fold * length + torch.arange(length, device=root.device)
    node = root.expand(-1, length)
    for _ in range(depth):
        feature = table[node, FEATURE]
        right = _goes_right(bins, table, sets, node, row, bins.kinds[fold, feature])
        node = torch.where(feature >= 0, root + table[node, LEFT] + right, node)
    return node.int()

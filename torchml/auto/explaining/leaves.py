"""Exact Shapley values of trees, where an absent column takes its value from a background row.

Take a leaf, and mark the players on its path at which a row is turned away. A hybrid of the row x
and the background row z reaches the leaf only if no player turns both away. It must then take from
x the a players that turn z away, and from z the c players that turn x away. In that game each of
the first gets (a - 1)! c! / (a + c)! of the leaf's value, and each of the second loses
a! (c - 1)! / (a + c)! of it. Many rows have the same pattern of marks at a leaf, so the shares
are worked out once for each pattern.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core.devices import slices
from torchml.ops.layout import Forest

_BITS = 31  # of a pattern; a path that is longer seldom has as many players
_PATTERNS_AT_ONCE, _PAIRS_AT_ONCE = 2**22, 2**18  # the second keeps a leaf's work in the cache
_SORTING_PAYS = 16  # with fewer rows than this for each possible pattern, some do not occur


@dataclass(frozen=True)
class Leaves:
    """L leaves that each have d players on their path."""

    players: Tensor  # (L, d)
    patterns: Tensor  # (L, n) bit j is set for a row that player j turns away
    values: Tensor  # (L, W), for all R outputs or for one
    output: Tensor  # (L,) which W of the outputs those are


class LongPathError(Exception):
    """A path has more players than a pattern has bits."""


def leaves_of(forest: Forest, features: Tensor, owners: Tensor, outputs: int) -> Iterator[Leaves]:
    """All leaves, for the rows ``features`` (n, D) whose columns belong to ``owners`` (D,)."""
    columns, trees = features.T.contiguous(), torch.arange(len(forest))
    parts, leaves = outputs // forest.value.shape[1], len(forest.feature) // len(forest) // 2 + 1
    for some in slices(len(forest), leaves * len(features), _PATTERNS_AT_ONCE):
        node, tree, players, patterns = _descend(forest, trees[some], columns, owners)
        counts = (players >= 0).sum(1)
        for count in counts.unique().tolist():
            at = (counts == count).nonzero()[:, 0]
            values = forest.value[node[at]]
            yield Leaves(players[at, :count], patterns[at], values, tree[at] % parts)


def _descend(forest: Forest, tree: Tensor, columns: Tensor, owners: Tensor) -> list[Tensor]:
    """For each leaf of the trees: its node, its tree, its players (-1 pads) and its patterns."""
    node, found = forest.starts[tree], []
    players = tree.new_full((len(tree), _BITS), -1)
    patterns = torch.zeros(len(tree), columns.shape[1], dtype=torch.int32)
    while len(node):
        is_leaf, level = forest.feature[node] < 0, (node, tree, players, patterns)
        found.append([own[is_leaf] for own in level])
        node, tree, players, patterns = (own[~is_leaf] for own in level)
        feature = forest.feature[node].long()
        player = owners[feature, None]
        is_free, place = ((players == player) | (players < 0)).byte().max(1, keepdim=True)
        if not is_free.all():
            raise LongPathError
        players = players.scatter(1, place, player).repeat(2, 1)
        bit = (1 << place).int()
        right = _goes_right(forest, node, columns[feature]).int().mul_(bit)
        patterns = torch.cat([patterns | right, patterns | (right ^ bit)])
        left = forest.starts[tree] + forest.left[node]
        node, tree = torch.cat([left, left + 1]), tree.repeat(2)
    return [torch.cat(own) for own in zip(*found, strict=True)]


def _goes_right(forest: Forest, node: Tensor, cells: Tensor) -> Tensor:
    """``Forest.goes_right`` of ``cells`` (S, n), with the slow lookup only for sets."""
    right = (cells > forest.threshold[node, None]) | (
        cells.isnan() & ~forest.missing_left[node, None]
    )
    if len(forest.sets) and len(at := (forest.set_number[node] >= 0).nonzero()[:, 0]):
        right[at] = forest.goes_right(node[at, None], cells[at])
    return right


def add_shapley_values(leaves: Leaves, background: int, totals: Tensor) -> None:
    """Add the values of ``leaves`` to ``totals`` (P, R, n). The last rows are the background."""
    (count, depth), rows = leaves.players.shape, leaves.patterns.shape[1]
    if not depth:
        return
    width, (distinct, of_row) = leaves.values.shape[1], _distinct(leaves.patterns, depth)
    into, sizes = totals.view(-1, width, rows), of_row.amax(1) + 1
    targets = leaves.players * (totals.shape[1] // width) + leaves.output[:, None]
    order, each = sizes.argsort(), max(int(sizes.max()) * background, depth * width * rows)
    for some in (order[own] for own in slices(count, each, _PAIRS_AT_ONCE)):
        asked = distinct[some, : sizes[some[-1]]]
        shares = _shares(asked, leaves.patterns[some, -background:], depth)
        parts = shares[:, :, None] * leaves.values[some, None, :, None]
        parts = parts.gather(3, of_row[some, None, None].expand(-1, depth, width, -1))
        into.index_add_(0, targets[some].flatten(), parts.flatten(0, 1))


def _distinct(patterns: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """A list of patterns (L, ·) for each leaf, and each row's place (L, n) in that list."""
    (count, rows), bits = patterns.shape, patterns.shape[1].bit_length()
    if 2**depth * _SORTING_PAYS < rows:
        return torch.arange(2**depth, dtype=torch.int32).expand(count, -1), patterns.long()
    keys = (patterns.long() << bits) | torch.arange(rows)
    keys.numpy().sort()  # several times as quick as torch's
    ordered = (keys >> bits).int()
    places = (ordered.diff(prepend=ordered[:, :1]) != 0).cumsum(1)
    distinct = torch.zeros_like(ordered).scatter_(1, places, ordered)
    return distinct, torch.empty_like(places).scatter_(1, keys & (2**bits - 1), places)


def _shares(patterns: Tensor, background: Tensor, depth: int) -> Tensor:
    """Each player's share (L, d, n) of a leaf's value, for ``patterns`` (L, n)."""
    bits = torch.arange(depth, dtype=torch.int32)[:, None]
    x, z = (((own[:, None] >> bits) & 1).double() for own in (patterns, background))  # (L, d, ·)
    a, c = z.sum(1), x.sum(1)
    log_factorials = torch.arange(1.0, 2 * depth + 2, dtype=torch.float64).lgamma()
    at, each_c = a.long()[:, None], torch.arange(depth + 1)[:, None]
    logs = log_factorials[(at - 1).clamp(min=0)] + log_factorials[each_c]
    by_c = (logs - log_factorials[at + each_c]).exp()  # (L, d + 1, B)
    rows = c.long() + (depth + 1) * torch.arange(len(z))[:, None]
    weights = by_c.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
    # No weight is above 1, so it vanishes if any player turns both rows away.
    weights = weights.baddbmm_(x.mT, z, alpha=-1).relu_()  # (L, n, B)
    gains = (z @ weights.mT).div_(z.shape[2])
    # The shares add up to whether x reaches the leaf, less the share of the background that does.
    losses = (gains.sum(1) + (a == 0).double().mean(1, keepdim=True)) / c.clamp(min=1)
    return gains.addcmul_(x, losses[:, None], value=-1)


def add_coalition(leaves: Leaves, background: int, kept: Tensor, totals: Tensor) -> None:
    """Add to ``totals`` (n, B, R) the leaves of the hybrids that keep the players ``kept`` (P,)."""
    bits = (kept[leaves.players].int() << torch.arange(leaves.players.shape[1])).sum(1).int()
    width = leaves.values.shape[1]
    x = ((leaves.patterns[:, :-background] & bits[:, None]) == 0).double()
    z = (leaves.patterns[:, -background:] & ~bits[:, None]) == 0
    values = leaves.values.new_zeros(len(x), totals.shape[2] // width, width)
    values[torch.arange(len(x)), leaves.output] = leaves.values
    totals.flatten(1).addmm_(x.T, (z[:, :, None] * values.flatten(1)[:, None]).flatten(1))

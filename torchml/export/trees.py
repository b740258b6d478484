"""The sum of a model's trees, in double precision.

ONNX's tree operator gives float32. So each tree is a target of its own, whose output is the number
of a leaf, and the leaves' values are looked up and added outside it.
"""

from typing import Any

import numpy as np

from torchml.core.devices import slices
from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.export.graph import ML, Value, check_size
from torchml.export.sources import mapped
from torchml.export.table import Field, Table
from torchml.ops.layout import Forest, Levels
from torchml.table.schema import Column
from torchml.trees.predictor import with_leaf_numbers
from torchml.trees.state import QuantileForestState, TreeState

# What one operator gives for each row, in leaf values. It bounds a large batch's memory.
_MOST_VALUES = 128
_MOST_LEAVES = 2**24  # which float32 still counts
_LEAST_NODE_BYTES = 35
# ONNX Runtime tries to merge tests for whole numbers, and compares whole subtrees to do so.
_OFF_WHOLE = 0.5


def tree_totals(state: TreeState, table: Table) -> Value:
    """The baseline plus the leaves (N, K) that each row ends in."""
    return _totals(state, table, state.forest, state.baseline)


def quantiles(state: QuantileForestState, levels: np.ndarray, table: Table) -> Value:
    """The quantiles (N, Q), at ``levels``, of the targets that each row's leaves have kept."""
    trees, kept = len(state.forest), state.leaf_ranks
    leaves = _totals(state, table, with_leaf_numbers(state.forest), [0.0] * trees).long()
    size = trees * kept.shape[1]
    ranks = leaves.rows_of(kept).then("Flatten").in_order(size)
    at = state.positions(levels)
    low, high = (ranks.columns(end(at)).rows_of(state.targets) for end in (np.floor, np.ceil))
    return (low + (high - low) * (at % 1)).then("Min", high)


def _totals(state: TreeState, table: Table, forest: Forest, baseline: list[float]) -> Value:
    outputs = len(baseline)
    check_size(_LEAST_NODE_BYTES * len(forest.feature))
    feature, starts = to_numpy(forest.feature), to_numpy(forest.starts)
    used = np.unique(feature[feature >= 0]) if (feature >= 0).any() else np.zeros(1, int)
    columns, levels = state.columns, {own.column: own for own in state.levels}
    fields = (_feature(table[index], columns[index], levels.get(index)) for index in used)
    features = Table.joined(fields).numbers()
    sizes = np.array([len(levels[p].values) * levels[p].as_set if p in levels else 0 for p in used])
    in_round = outputs // forest.value.shape[1]
    most_nodes = in_round * np.diff(starts).max(initial=1)
    at_once = min(_MOST_VALUES // outputs, _MOST_LEAVES // most_nodes)
    if most_nodes > _MOST_LEAVES:
        raise InputError("Cannot export trees with so many leaves. Raise min_samples_leaf.")
    totals: Any = np.array(baseline)
    for rounds in slices(len(forest) // in_round, 1, int(at_once)):
        roots = starts[in_round * rounds.start : in_round * rounds.stop + 1]
        attributes, values = _operator(forest, roots, used, sizes)
        leaves = features.then("TreeEnsembleRegressor", domain=ML, **attributes).long()
        by_round = leaves.rows_of(values).then("Reshape", [-1, rounds.stop - rounds.start, outputs])
        totals = by_round.then("ReduceSum", [1], keepdims=0) + totals
    return totals


def _feature(field: Field, column: Column, levels: Levels | None) -> Table:
    """One column as the trees read it."""
    if column.kind == "category":
        codes = np.r_[np.nan, np.nan, : len(column.levels)]
        field = Table.dense(field.by_slot(column, codes[:, None]), 1)[0]
    if levels is None:
        return Table((field,))
    known = to_numpy(levels.values)
    numbers = np.r_[to_numpy(levels.numbers), np.float32(levels.other)].astype(np.float64)
    indices = mapped(field.numbers(), known, range(len(known)), len(known))
    return Table.dense(indices.rows_of(numbers + _OFF_WHOLE * levels.as_set), 1)


def _operator(
    forest: Forest, starts: np.ndarray, used: np.ndarray, sizes: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The attributes of the operator for the trees at ``starts``, and their leaves' values.

    The operator reads the columns ``used``, of which those with sets have ``sizes`` levels. It has
    no test for a set, so such a split becomes a chain of tests for its smaller side's levels.
    """
    nodes = slice(starts[0], starts[-1])
    feature, threshold, missing_left, left = (
        to_numpy(own[nodes])
        for own in (forest.feature, forest.threshold, forest.missing_left, forest.left)
    )
    roots, is_leaf = starts[:-1] - starts[0], feature < 0
    tree = np.repeat(np.arange(len(roots)), np.diff(starts))
    feature = np.searchsorted(used, feature)
    is_set, tests_right = np.zeros((2, len(feature)), bool)
    links, levels = np.ones(len(feature), int), np.zeros(0)
    if len(forest.sets):
        number = to_numpy(forest.set_number[nodes])
        is_set = (number >= 0) & ~is_leaf
        sets = to_numpy(forest.sets)[number[is_set]]
        tests_right[is_set], links[is_set], levels = _chains(sets, sizes[feature[is_set]])
    owner, first = np.repeat(np.arange(len(links)), links), np.r_[0, links.cumsum()]
    base = first[roots][tree]  # nodes are numbered within their tree
    left = np.where(is_leaf, 0, roots[tree] + left)
    passed, failed = (np.where(is_leaf, base, first[left + s]) for s in (tests_right, ~tests_right))
    failed, onward = failed[owner], np.flatnonzero(np.diff(owner) == 0)
    failed[onward] = onward + 1
    values = np.where(is_leaf, 0, threshold + _OFF_WHOLE * (sizes[feature] > 0))[owner]
    values[is_set[owner]] = levels + _OFF_WHOLE
    leaves, modes = (
        np.flatnonzero(is_leaf),
        np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], object),
    )
    lists = {
        "nodes_treeids": tree[owner],
        "nodes_nodeids": np.arange(len(owner)) - base[owner],
        "nodes_featureids": feature[owner],
        "nodes_modes": modes[is_set + 2 * is_leaf][owner],
        "nodes_truenodeids": (passed - base)[owner],
        "nodes_falsenodeids": failed - base[owner],
        "nodes_missing_value_tracks_true": (missing_left != tests_right)[owner].astype(int),
        "target_treeids": tree[leaves],
        "target_ids": tree[leaves],
        "target_nodeids": (first[:-1] - base)[leaves],
        "target_weights": np.arange(len(leaves), dtype=float),
    }
    attributes = {name: own.tolist() for name, own in lists.items()}
    attributes |= {"nodes_values_as_tensor": values, "n_targets": len(roots)}
    return attributes, to_numpy(forest.value[nodes])[leaves]


def _chains(sets: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each set's smaller side is its right one, its number of tests, and all their levels.

    An empty side gets one test, for the level -1.
    """
    most = sizes.max(initial=0) + 1
    bits = np.unpackbits(sets.astype("<i8").view(np.uint8), axis=1, count=most, bitorder="little")
    is_level = (np.arange(most) > 0) & (np.arange(most) <= sizes[:, None])
    tests_right = 2 * (bits & is_level).sum(1) > sizes
    tested = (bits != tests_right[:, None]) & is_level
    tested[:, 0] = ~tested.any(1)
    return tests_right, tested.sum(1), tested.nonzero()[1] - 1

"""Sending rows down fitted trees.

Many rows go down a tree together. Their steps do not depend on each other and take no branch,
so the processor overlaps them.
"""

import numpy as np
from torch import Tensor

from torchml.ops.cpu.binning import Values, value_at, values_of
from torchml.ops.cpu.compiler import as_bits, as_float
from torchml.ops.cpu.linking import helper, kernel
from torchml.ops.cpu.records import Bytes, Floats, Indices, Record, Words
from torchml.ops.cpu.team import in_stretches
from torchml.ops.layout import LAST_BIN, SET_WORDS, Forest

_ROWS_PER_TILE = 1024
_ROWS_IN_STEP = 8
_SMALL_TREE = 512
_NANOSECONDS_PER_TREE = 10
_ARRAYS = "feature", "threshold", "missing_left", "left", "set_number", "sets", "value", "starts"


class _Prediction(Record):
    """The arrays of a ``Forest``, the trees to take, and the rows."""

    feature: Indices
    threshold: Floats
    missing_left: Bytes
    left: Indices
    set_number: Indices
    sets: Words
    value: Floats
    starts: Words
    has_sets: int
    values: int  # in a leaf
    first_tree: int
    stop_tree: int
    table: Values
    tile: int
    outputs: int
    totals: Floats


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    # A large tree is worth more of the cache than the rows are.
    is_small = forest.feature.shape[0] < _SMALL_TREE * forest.starts.shape[0]
    tile = min(features.shape[0], _ROWS_PER_TILE * (1 if is_small else 4))
    job = _Prediction(
        **{name: getattr(forest, name).contiguous() for name in _ARRAYS},
        has_sets=forest.sets.shape[0] > 0, values=forest.value.shape[1], first_tree=trees.start,
        stop_tree=trees.stop, table=values_of(features), tile=max(1, tile),
        outputs=totals.shape[1], totals=totals,
    )  # fmt: skip

    def work(first: int, stop: int) -> None:
        _add_leaves(job, first, stop, np.empty(2 * job.tile + 3 * _SMALL_TREE, np.int64))

    in_stretches(work, features.shape[0], cost=_NANOSECONDS_PER_TREE * len(trees))


@helper
def _step(table: Values, is_double: int, at: int, steps: Words, node: int) -> int:
    at += steps[node]
    value = table.doubles[at] if is_double else table.singles[at]
    return steps[_SMALL_TREE + node] + (value > as_float(steps[2 * _SMALL_TREE + node]))


@helper
def _descend(table: Values, is_double: int, row: int, depth: int, steps: Words, out: Words) -> None:
    """Take eight rows down. Each call is compiled for its constant ``is_double``."""
    width = table.width
    at, a, b, c, d, e, f, g, h = row * width, 0, 0, 0, 0, 0, 0, 0, 0
    for _ in range(depth):
        a = _step(table, is_double, at, steps, a)
        b = _step(table, is_double, at + width, steps, b)
        c = _step(table, is_double, at + 2 * width, steps, c)
        d = _step(table, is_double, at + 3 * width, steps, d)
        e = _step(table, is_double, at + 4 * width, steps, e)
        f = _step(table, is_double, at + 5 * width, steps, f)
        g = _step(table, is_double, at + 6 * width, steps, g)
        h = _step(table, is_double, at + 7 * width, steps, h)
    out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h


@kernel
def _in_step(job: _Prediction, root: int, size: int, first: int, rows: int, reached: Words) -> int:
    """Take rows with no NaN down a small tree with no sets, and return how many were taken.

    In a copy of the tree each leaf leads to itself, so every row takes the same number of steps.
    """
    steps, depth, level_end, last_child = reached + job.tile, 0, 0, 0
    onward, bounds = steps + _SMALL_TREE, steps + 2 * _SMALL_TREE
    for node in range(size):
        if job.has_sets and job.set_number[root + node] >= 0:
            return 0
        steps[node], onward[node], bounds[node] = 0, node, as_bits(np.inf)
        if job.feature[root + node] >= 0:
            steps[node], onward[node] = job.feature[root + node], job.left[root + node]
            bounds[node] = as_bits(job.threshold[root + node])
            last_child = max(last_child, onward[node] + 1)
        if node == level_end and last_child > node:
            depth, level_end = depth + 1, last_child
    for row in range(0, rows - _ROWS_IN_STEP + 1, _ROWS_IN_STEP):
        if job.table.is_double:
            _descend(job.table, 1, first + row, depth, steps, reached + row)
        else:
            _descend(job.table, 0, first + row, depth, steps, reached + row)
    return rows // _ROWS_IN_STEP * _ROWS_IN_STEP


@kernel
def _one_by_one(
    job: _Prediction, root: int, first: int, done: int, rows: int, reached: Words
) -> None:
    """Take the rows from ``done`` on down any tree, dropping each as it reaches a leaf."""
    live, count = reached + job.tile, rows - done if job.feature[root] >= 0 else 0
    for row in range(done, rows):
        reached[row], live[row - done] = 0, row
    while count:
        going = 0
        for i in range(count):
            row = live[i]
            node = root + reached[row]
            x = value_at(job.table, (first + row) * job.table.width + job.feature[node])
            right = np.int64(x > job.threshold[node])
            if job.has_sets:
                number = job.set_number[node]
                bin_ = (np.int64(min(x, 256.0) if x > 0 else 0.0) + 1) & LAST_BIN
                is_outside = ~job.sets[max(number, 0) * SET_WORDS + (bin_ >> 6)] >> (bin_ & 63) & 1
                right ^= (right ^ is_outside) & (number >= 0)
            if x != x:
                right = np.int64(not job.missing_left[node])
            child = reached[row] = job.left[node] + right
            live[going] = row
            going += job.feature[root + child] >= 0
        count = going


@kernel
def _add_leaves(job: _Prediction, first: int, stop: int, reached: Words) -> None:
    for start in range(first, stop, job.tile):
        rows, at = min(job.tile, stop - start), start * job.table.width
        end = at + rows * job.table.width
        while at < end and value_at(job.table, at) == value_at(job.table, at):
            at += 1
        for tree in range(job.first_tree, job.stop_tree):
            root, size, done = job.starts[tree], job.starts[tree + 1] - job.starts[tree], 0
            if at == end and size <= min(rows, _SMALL_TREE):
                done = _in_step(job, root, size, start, rows, reached)
            _one_by_one(job, root, start, done, rows, reached)
            totals = job.totals + (start * job.outputs + tree * job.values % job.outputs)
            for k in range(job.values):
                values = job.value + (root * job.values + k)
                for row in range(rows):
                    totals[row * job.outputs + k] += values[reached[row] * job.values]

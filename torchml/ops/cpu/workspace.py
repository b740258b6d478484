"""The state of a growing tree."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from torchml.ops.cpu.compiler import pasted
from torchml.ops.layout import BINS, SET_WORDS

# A node's notes: the rows in the leaves to its left; where the rows that this process holds start
# in the order, and their number; its depth; its random key; the histogram that it holds, or -1;
# whether it may split; and where the rows that the tree did not learn from start, and their number.
START, FIRST, HELD, DEPTH, KEY, SLOT, OPENS, FIRST_UNUSED, UNUSED = range(NOTES := 9)
# Its marks: its priority in the queue, and the bounds on its children's values.
PRIORITY, LOW, HIGH = range(MARKS := 3)
# A node with fewer rows is not worth waking other threads for.
ROWS_TO_SHARE = 4096
_LINE_BYTES = 64
_PADDING = 16  # so that workers seldom write to one cache line


class Workspace(NamedTuple):
    """The memory of one thread, reused from tree to tree; across processes, that of one tree."""

    order: np.ndarray  # (N,) rows, grouped by node
    spare: np.ndarray  # (N,)
    column: np.ndarray  # (1, N) which way each row goes, where no column of bins says so directly
    nodes: np.ndarray  # (capacity, 6 + K) in the order of their making
    sets: np.ndarray  # (capacity, 4 or 0)
    notes: np.ndarray  # (NOTES, capacity)
    marks: np.ndarray  # (MARKS, capacity)
    heap: np.ndarray  # (capacity,)
    # (capacity, 3) siblings yet to be searched: the smaller, the larger, and whether the larger
    # still has the histogram of both
    pairs: np.ndarray
    counts: np.ndarray  # nodes made, nodes waiting, leaves, free slots and pairs, during a pause
    kept: np.ndarray  # (slots, words) histograms that waiting nodes hold
    free: np.ndarray  # those slots that no node holds
    fresh: np.ndarray  # (slots,) whether a slot has been filled since the last pause
    blank: np.ndarray  # (words,) all zeros between searches
    partial: np.ndarray  # (threads that share a node, words)
    lefts: np.ndarray  # (threads that share a node,)
    scratch: np.ndarray  # room for the split search
    keys: np.ndarray  # (256,)


def workspaces(
    count: int,
    sharing: int,
    rows: int,
    size: int,
    pool: tuple[int, int],
    width: int,
    shape: tuple[int, int],
    set_words: int,
) -> Workspace:
    """A workspace with one more axis in front. ``pool`` and ``shape`` are of kept and nodes."""
    (slots, cells), capacity = pool, shape[0]

    def empty(*shape: int, dtype: type = np.int64) -> np.ndarray:
        return np.empty((count, *shape), dtype)

    def histograms(*shape: int, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
        """They start on a cache line, so that no bin lies across two."""
        total = count * math.prod(shape) * cells
        words = make(total + _LINE_BYTES // 8, np.int64)
        skipped = -words.ctypes.data % _LINE_BYTES // 8
        return words[skipped : skipped + total].reshape(count, *shape, cells)

    return Workspace(
        order=empty(rows, dtype=np.uint32),
        spare=empty(rows, dtype=np.uint32),
        column=empty(1, rows, dtype=np.uint8),
        nodes=empty(*shape),
        sets=empty(capacity, set_words),
        notes=empty(NOTES, capacity),
        marks=empty(MARKS, capacity, dtype=np.float64),
        heap=empty(capacity + _PADDING),
        pairs=empty(capacity + _PADDING, 3),
        counts=np.zeros((count, _PADDING), np.int64),
        kept=histograms(slots),
        free=empty(slots + _PADDING),
        fresh=np.zeros((count, slots + 8 * _PADDING), np.bool_),
        blank=histograms(make=np.zeros),
        partial=histograms(sharing),
        lefts=empty(sharing),
        scratch=empty(2 * SET_WORDS + 4 * size + BINS + width + _PADDING),
        keys=empty(BINS, dtype=np.float64),
    )


@pasted
def rows_of(space: Workspace, node: int) -> np.ndarray:
    first = space.notes[FIRST, node]
    return space.order[first : first + space.notes[HELD, node]]

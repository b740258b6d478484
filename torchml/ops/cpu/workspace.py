"""The state of a growing tree.

A row's statistics are two int64 words or a multiple of four, which are added as vectors: its
Hessian, its K gradients, and last its count. While they fit, count and Hessian share the first
word, so that boosting needs one addition per value. A histogram has a cell of those words for each
bin in use, feature after feature.
"""

import math
from typing import Any

import numpy as np

from torchml.core import processes
from torchml.ops.cpu.linking import helper
from torchml.ops.cpu.records import Bytes, Floats, Indices, Record, Words, room
from torchml.ops.cpu.table import Table, tables_of
from torchml.ops.cpu.team import new_team
from torchml.ops.layout import (
    BINS,
    DRAWN,
    GRADIENT,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    PENALTIES,
    SET_WORDS,
    Bins,
)

COUNT_BITS = 23
# A node's notes: the rows in the leaves to its left; where the rows that this process holds start
# in the order, and their number; the same for the rows that the tree does not learn from; its
# depth; its random key; the histogram that it holds, or -1; whether it may split; its parent;
# whether its rows have moved on to its children; and its index in the finished tree.
START, FIRST, HELD, FIRST_UNUSED, UNUSED, DEPTH, KEY, SLOT, OPENS, PARENT, HAS_MOVED, NUMBER = (
    range(NOTES := 12)
)
# Its marks: its priority in the queue, and the bounds on its children's values.
PRIORITY, LOW, HIGH = range(MARKS := 3)
# What lasts through a pause: nodes made, nodes waiting, leaves, free slots, and pairs listed.
MADE, WAITING, LEAVES, FREE, LISTED = range(5)
# What the parts of a step share: their number, the node, and a few more words.
PARTS, NODE, FROM, COUNTED, OTHER = range(5)
# A search's best cut: the code that breaks ties, the split, and then the words of its left side.
CODE, BEST_FEATURE, BEST_BIN, BEST_SIDE, LEFT_WORDS = range(5)

ROWS_PER_PART = 2048  # fewer are not worth another thread's while
# Rows are summed in tiles that stay in the second cache, for features whose cells fit the first.
TILE_ROWS, BLOCK_FEATURES, PASS_FEATURES = 1024, 32, 8
# Room for a feature's bins. The rest is for a vector that reads past them, and keeps the same bins
# of all features off the same sets of the cache.
RUN = BINS + 20
_VALUES_PER_THREAD = 2**18  # of a team: with fewer, handing out the steps takes all that it gains
_MOST_KEPT_BYTES = 256 * 2**20


class Scratch(Record):
    """The memory of one part of a step."""

    tile_bins: Bytes  # (TILE_ROWS, BLOCK_FEATURES)
    tile_stats: Words  # (TILE_ROWS, size)
    block: Words  # (BLOCK_FEATURES, RUN, size) the cells of a block of features
    histogram: Words  # this part's share of a node's rows
    cells: Words  # (PASS_FEATURES, RUN, size), all zeros between searches
    seen: Bytes  # (PASS_FEATURES, RUN) which of them are not
    occupied: Words  # (BINS,) the bins that a node's rows have, in the order of their cuts
    running: Words  # (size, RUN) their running sums
    missing: Words  # (2, size) zeros, and the cell of the missing values
    scores: Floats  # (RUN,)
    keys: Floats  # (BINS,)
    ranks: Words  # (2, BINS)
    best_score: Floats
    best: Words
    best_sets: Words  # (2, 4) the levels that go left, and all that the node has
    sides: Bytes  # (BINS,) 1 for each bin that goes right
    sums: Words  # (size + 1,) of this part's rows, and then the number of those in the tree


class Workspace(Record):
    """The memory of one team, reused from tree to tree; across processes, that of one tree."""

    tables: list[Table]
    team: Words
    threads: int
    scratch: list[Scratch]  # for each of them
    step: Words
    outputs: int
    size: int  # the words of a cell
    count_word: int
    count_mask: int
    hessian_shift: int
    criterion: int
    is_shared: int  # among processes
    sorts_leaves: int  # whether the rows move even where both children are leaves
    has_targets: int
    targets: Floats  # (F, N)
    limits: Words
    penalties: Floats
    stats: Words  # (N, size), all zeros for a row that the tree does not learn from
    order: Indices  # (N,) rows, grouped by node
    spare: Indices  # (2, N)
    columns: int  # of a node
    nodes: Words  # (capacity, 6 + K) in the order of their making
    set_words: int
    sets: Words  # (capacity, 4 or 0)
    notes: Words  # (capacity, NOTES)
    marks: Floats  # (capacity, MARKS)
    heap: Words  # (capacity,)
    # (capacity, 3) siblings yet to be searched: the smaller, the larger, and whether the larger
    # still has the histogram of both
    pairs: Words
    counts: Words
    features: Words  # (D + 1,) those that a node tries
    allowed: Words  # (W,) the sets of interactions that it is in
    slots: int
    slot_words: int
    kept: Words  # (slots, slot_words) histograms that waiting nodes hold
    free: Words  # those slots that no node holds
    fresh: Bytes  # (slots,) whether a slot has been filled since the last pause
    totals: Words  # the sums of a node, as the words of a cell
    blank: Words  # a histogram for entries, all zeros between searches
    seen: Bytes  # which of its cells are not
    touched: Bytes  # (D,) and which of its features


def is_packable(rows: int, hessian: int) -> bool:
    """Whether a count of up to so many ``rows`` and their ``hessian`` sum fit in one word."""
    return rows < 2**COUNT_BITS and hessian < 2 ** (63 - COUNT_BITS)


def words_for(outputs: int, packed: bool) -> int:
    """The words in a cell."""
    needed = outputs + (1 if packed else 2)
    return needed if needed == 2 else -(-needed // 4) * 4


class Plan:
    """The layout of the bins, and the room, for trees with any of these ``limits``."""

    def __init__(
        self, bins: Bins, limits: np.ndarray, all_rows: int, outputs: int, packed: bool
    ) -> None:
        self.bins, self._outputs, self._packed = bins, outputs, packed
        self.rows, self.is_shared = bins.by_row.shape[1], processes.count() > 1
        depth, limited = limits[:, MAX_DEPTH], limits[:, MAX_LEAVES] > 0
        most = np.minimum(2 ** depth.clip(max=40), all_rows // limits[:, MIN_LEAF] + 1)
        most = np.minimum(most, np.where(limited, limits[:, MAX_LEAVES], most))
        self.capacity, self.size = 2 * int(most.max()), words_for(outputs, packed)
        # A node that waits to split has its children already.
        self._nodes_made = self.capacity * (1 + int(limited.any()))
        # Dense rows are summed for all features in large nodes, and for those tried in small ones.
        summed = 0 if self.is_shared else math.sqrt(limits[:, DRAWN].min() * bins.sizes.shape[1])
        self.tables = tables_of(bins, int(limits[:, MIN_LEAF].min()), summed)
        self._cells = max(int(table.offsets[-1]) for table in self.tables)
        self._slot_words = -(-max(1, self._cells * self.size) // 8) * 8
        fit = _MOST_KEPT_BYTES // (8 * self._slot_words)
        if self.is_shared:
            self._slots = min(2 + int(most.max()), max(2, fit // len(limits)))
        else:
            deepest = depth.clip(max=self.rows.bit_length())
            self._slots = min(2 + int(np.where(limited, most, deepest).max()), fit)

    @property
    def shape(self) -> tuple[Any, ...]:
        """Equal for plans of the same bins whose workspaces are alike."""
        return self.tables[0], self._outputs, self._packed, self._nodes_made, self._slots

    @property
    def values_per_row(self) -> int:
        """The bins or the entries that a row adds to a histogram."""
        table = self.tables[0]
        entries = table.starts[-1] - table.starts[0] if table.has_entries else 0
        return max(1, int(entries) // self.rows) if table.has_entries else table.width

    def team_size(self, threads: int, jobs: int) -> int:
        """How many of ``threads`` should work on each of so many ``jobs``."""
        parts = self.rows * max(self.values_per_row, BLOCK_FEATURES) // _VALUES_PER_THREAD
        return max(1, min(threads // jobs, parts))

    def workspace(
        self, threads: int, criterion: int = 0, targets: np.ndarray | None = None,
        sorts_leaves: bool = False, team: np.ndarray | None = None, stats: np.ndarray | None = None,
    ) -> Workspace:  # fmt: skip
        """A workspace for a team of so many ``threads``."""
        size, made, table = self.size, self._nodes_made, self.tables[0]
        width, columns = self.bins.sizes.shape[1], GRADIENT + self._outputs
        return Workspace(
            tables=self.tables,
            team=new_team() if team is None else team,
            threads=threads,
            scratch=[self._scratch() for _ in range(threads)],
            step=room(OTHER + 1),
            outputs=self._outputs,
            size=size,
            count_word=0 if self._packed else size - 1,
            count_mask=2**COUNT_BITS - 1 if self._packed else -1,
            hessian_shift=COUNT_BITS * self._packed,
            criterion=criterion,
            is_shared=self.is_shared,
            sorts_leaves=sorts_leaves or not table.width,
            has_targets=targets is not None,
            targets=targets,
            limits=room(MAX_LEAVES + 1),
            penalties=room(PENALTIES, float),
            stats=room(self.rows * size) if stats is None else stats,
            order=room(self.rows, np.int32),
            spare=room(2 * self.rows, np.int32),
            columns=columns,
            nodes=room(made * columns),
            set_words=self.bins.set_words,
            sets=room(made * self.bins.set_words),
            notes=room(made * NOTES),
            marks=room(made * MARKS, float),
            heap=room(made),
            pairs=room(3 * made),
            counts=room(LISTED + 1, make=np.zeros),
            features=room(width + 1),
            allowed=room(table.interaction_words),
            slots=self._slots,
            slot_words=self._slot_words,
            kept=room(self._slots * self._slot_words),
            free=room(self._slots),
            fresh=room(self._slots, np.uint8, np.zeros),
            totals=room(size),
            blank=room(self._slot_words * table.has_entries, make=np.zeros),
            seen=room(self._cells * table.has_entries, np.uint8, np.zeros),
            touched=room(width * table.has_entries, np.uint8, np.zeros),
        )

    def _scratch(self) -> Scratch:
        size = self.size
        return Scratch(
            tile_bins=room(TILE_ROWS * BLOCK_FEATURES, np.uint8),
            tile_stats=room(TILE_ROWS * size),
            block=room(BLOCK_FEATURES * RUN * size),
            histogram=room(self._slot_words),
            cells=room(PASS_FEATURES * RUN * size, make=np.zeros),
            seen=room(PASS_FEATURES * RUN, np.uint8, np.zeros),
            occupied=room(BINS),
            running=room(size * RUN),
            missing=room(2 * size, make=np.zeros),
            scores=room(RUN, float),
            keys=room(BINS, float),
            ranks=room(2 * BINS),
            best_score=room(1, float),
            best=room(LEFT_WORDS + size),
            best_sets=room(2 * SET_WORDS),
            sides=room(BINS, np.uint8),
            sums=room(size + 1),
        )


@helper
def parts_for(space: Workspace, rows: int) -> int:
    """Into how many parts to cut a pass over so many ``rows``."""
    return max(1, min(space.threads, rows // ROWS_PER_PART))

"""Summing the rows of a dense table into histograms.

The histogram of all features is far larger than the first cache, and a miss there costs more than
two additions. So a tile of rows is copied together, and is then gone through once for every few
features, while the rows of the next tile are on their way from memory.
"""

from torchml.ops.cpu.linking import address_of, helper, kernel, optional
from torchml.ops.cpu.records import Bytes, Indices, Words, clear, copy, fetch
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.team import share_out
from torchml.ops.cpu.vectors import add_to, as_mask, load, load_word, store
from torchml.ops.cpu.workspace import (
    BLOCK_FEATURES,
    FIRST,
    HELD,
    NODE,
    NOTES,
    OTHER,
    PARTS,
    RUN,
    SLOT,
    TILE_ROWS,
    Scratch,
    Workspace,
    parts_for,
)
from torchml.ops.layout import FOLD, WIDTH

_ROWS_AHEAD = 16
_ROWS_PER_FETCH = 24  # few enough for the requests to memory not to queue up
_ROWS_IN_CACHE = 1024  # a node of so few rows is still there from its parent's turn


@kernel
def subtract(part: Words, whole: Words, words: int) -> None:
    for word in range(0, words, 2):
        store(whole + word, load(whole + word, 2) - load(part + word, 2))


@helper
def _fetch_row(space: Workspace, table: Table, row: int, feature: int) -> None:
    bins = table.by_row + (row * table.width + feature)
    fetch(bins)
    fetch(bins + (min(table.width, BLOCK_FEATURES) - 1))
    fetch(space.stats + row * space.size)


@kernel
def _gather(
    space: Workspace, own: Scratch, rows: Indices, count: int, feature: int, fetched: int
) -> None:
    """Copy the statistics of ``rows``, and their bins from ``feature`` on, into the tile."""
    table, size = space.tables[space.limits[FOLD]], space.size
    last, done = table.rows * table.width - BLOCK_FEATURES, 0
    if size == 2 and fetched == count and rows[count - 1] * table.width + feature <= last:
        bins, done = table.by_row + feature, count
        for i in range(count):
            row = rows[i]
            store(
                own.tile_bins + i * BLOCK_FEATURES, load(bins + row * table.width, BLOCK_FEATURES)
            )
            store(own.tile_stats + 2 * i, load(space.stats + 2 * row, 2))
    for i in range(done, count):
        if fetched <= i + _ROWS_AHEAD < count:
            _fetch_row(space, table, rows[i + _ROWS_AHEAD], feature)
        row, into = rows[i], own.tile_bins + i * BLOCK_FEATURES
        at = row * table.width + feature
        if at <= last:
            store(into, load(table.by_row + at, BLOCK_FEATURES))
        else:
            copy(table.by_row + at, into, last + BLOCK_FEATURES - at)
        if size == 2:
            store(own.tile_stats + 2 * i, load(space.stats + 2 * row, 2))
        for word in range(0, size * (size > 2), 4):
            store(own.tile_stats + (i * size + word), load(space.stats + (row * size + word), 4))


@helper
def _add_four(into: Words, word: int, stats: Words) -> None:
    pair = load(stats, 2)
    add_to(into + 2 * (word & 255), pair)
    add_to(into + 2 * (RUN + (word >> 8 & 255)), pair)
    add_to(into + 2 * (2 * RUN + (word >> 16 & 255)), pair)
    add_to(into + 2 * (3 * RUN + (word >> 24 & 255)), pair)


@kernel
def _add_pairs(
    bins: Bytes, stride: int, stats: Words, count: int, into: Words, features: int
) -> None:
    """Add rows to cells of two words, for four ``features`` or eight."""
    if features > 4:
        for i in range(count):
            word = load_word(bins + i * stride)
            _add_four(into, word, stats + 2 * i)
            _add_four(into + 8 * RUN, word >> 32, stats + 2 * i)
    else:
        for i in range(count):
            _add_four(into, load_word(bins + i * stride), stats + 2 * i)


@optional
def add_wide_cells(
    bins: Bytes, stride: int, stats: Words, count: int, into: Words, size: int
) -> None:
    """The same for larger cells, and four features."""
    for at in range(0, size, 4):
        a, b, c, d = (
            into + at,
            into + (size * RUN + at),
            into + (2 * size * RUN + at),
            into + (3 * size * RUN + at),
        )
        for i in range(count):
            word, four = load_word(bins + i * stride), load(stats + (size * i + at), 4)
            add_to(a + size * (word & 255), four)
            add_to(b + size * (word >> 8 & 255), four)
            add_to(c + size * (word >> 16 & 255), four)
            add_to(d + size * (word >> 24 & 255), four)


@kernel
def _add_block(space: Workspace, own: Scratch, rows: Indices, held: int, feature: int) -> None:
    """Add ``held`` rows to ``own.block``, for the block of features from ``feature`` on."""
    table, size, fetched = space.tables[space.limits[FOLD]], space.size, 0
    span, at_once = min(BLOCK_FEATURES, space.limits[WIDTH] - feature), 8 if size == 2 else 4
    for start in range(0, held, TILE_ROWS):
        count, row = min(TILE_ROWS, held - start), rows[start]
        bins, stride, stats = own.tile_bins, BLOCK_FEATURES, own.tile_stats
        is_run = rows[start + count - 1] - row < count and row + count + 8 <= table.rows
        if is_run and table.width <= BLOCK_FEATURES:
            bins, stride = table.by_row + row * table.width, table.width
            stats = space.stats + row * size
        else:
            _gather(space, own, rows + start, count, feature, fetched)
        ahead, coming, fetched = rows + (start + count), min(TILE_ROWS, held - start - count), 0
        for group in range(0, span, at_once):
            for first in range(0, count, _ROWS_PER_FETCH):
                for _ in range(min(_ROWS_PER_FETCH // 4, coming - fetched)):
                    _fetch_row(space, table, ahead[fetched], feature)
                    fetched += 1
                some, their = bins + (first * stride + group), stats + first * size
                into, length = own.block + group * RUN * size, min(_ROWS_PER_FETCH, count - first)
                if size == 2:
                    _add_pairs(some, stride, their, length, into, span - group)
                else:
                    add_wide_cells(some, stride, their, length, into, size)


@helper
def _is_wide(space: Workspace) -> int:
    """Whether the parts share out the features, which needs enough for even shares, or the rows."""
    return space.limits[WIDTH] >= 4 * BLOCK_FEATURES * (space.step[PARTS] - 1)


@kernel
def _add_part(space: Workspace, part: int) -> None:
    """Sum a share of the node's rows for every feature, or all of them for a share of these."""
    table, size, width = space.tables[space.limits[FOLD]], space.size, space.limits[WIDTH]
    own, notes = space.scratch[part], space.notes + space.step[NODE] * NOTES
    parts, whole = space.step[PARTS], space.step[OTHER]
    first, stop, low, high = 0, notes[HELD], 0, width
    into, rows = space.kept + notes[SLOT] * space.slot_words, space.order + notes[FIRST]
    if _is_wide(space):
        blocks = (width + BLOCK_FEATURES - 1) // BLOCK_FEATURES
        low = blocks * part // parts * BLOCK_FEATURES
        high = min(width, blocks * (part + 1) // parts * BLOCK_FEATURES)
    else:
        first, stop, whole = stop * part // parts, stop * (part + 1) // parts, -1
        into = own.histogram if part else into
    for feature in range(low, high, BLOCK_FEATURES):
        offsets, span = table.offsets + feature, min(BLOCK_FEATURES, high - feature)
        for k in range(span):
            clear(own.block + k * RUN * size, size * (offsets[k + 1] - offsets[k]))
        _add_block(space, own, rows + first, stop - first, feature)
        for k in range(span):
            base, words = size * offsets[k], size * (offsets[k + 1] - offsets[k])
            copy(own.block + k * RUN * size, into + base, words)
            if whole >= 0:
                subtract(into + base, space.kept + (whole * space.slot_words + base), words)


@kernel
def add_rows(space: Workspace, node: int, whole: int) -> None:
    """Fill the histogram of ``node``, and take it off that in the slot ``whole``, unless -1."""
    notes, width = space.notes + node * NOTES, space.limits[WIDTH]
    parts = parts_for(space, notes[HELD] * max(1, width // 8) + 8 * width)
    space.step[PARTS], space.step[NODE], space.step[OTHER] = parts, node, whole
    share_out(space.team, address_of(_add_part), address_of(space), parts)
    if not _is_wide(space):
        into = space.kept + notes[SLOT] * space.slot_words
        words = space.size * space.tables[space.limits[FOLD]].offsets[width]
        for part in range(1, parts):
            other = space.scratch[part].histogram
            for word in range(0, words, 2):
                add_to(into + word, load(other + word, 2))
        if whole >= 0:
            subtract(into, space.kept + whole * space.slot_words, words)


@kernel
def add_rows_for(space: Workspace, own: Scratch, node: int, features: Words, count: int) -> None:
    """Sum the rows of ``node`` into ``own.cells``, for a few ``features`` alone."""
    table, size, notes = space.tables[space.limits[FOLD]], space.size, space.notes + node * NOTES
    rows, held, cells, seen = space.order + notes[FIRST], notes[HELD], own.cells, own.seen
    for i in range(held):
        if i + _ROWS_AHEAD < held and held > _ROWS_IN_CACHE:
            _fetch_row(space, table, rows[i + _ROWS_AHEAD], features[0] * (table.width > 64))
        bins, stats = table.by_row + rows[i] * table.width, space.stats + rows[i] * size
        if size == 2:
            pair, slot = load(stats, 2), 0
            while slot < count:
                cell = slot * RUN + bins[features[slot]]
                add_to(cells + 2 * cell, pair)
                seen[cell] = 1
                slot += 1
            continue
        for at in range(0, size, 4):
            four, slot = load(stats + at, 4), 0
            while slot < count and as_mask(four != 0):  # of a forest's classes, one is not zero
                cell = slot * RUN + bins[features[slot]]
                add_to(cells + (size * cell + at), four)
                seen[cell] = 1
                slot += 1

"""Summing the rows of a dense table into histograms.

The histogram of all features is far larger than the first cache, and a miss there costs more than
two additions. So a tile of rows is copied together, and is then gone through once for every few
features, while the rows of the next tile are on their way from memory.
"""

from torchml.ops.cpu.linking import address_of, helper, kernel
from torchml.ops.cpu.records import Indices, Words, clear, copy, fetch
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.team import share_out
from torchml.ops.cpu.vectors import add_to, as_mask, load, store
from torchml.ops.cpu.workspace import (
    BLOCK_FEATURES,
    FIRST,
    HELD,
    NODE,
    NOTES,
    OTHER,
    PARTS,
    SLOT,
    TILE_ROWS,
    Scratch,
    Workspace,
    parts_for,
)
from torchml.ops.layout import BINS, FOLD, WIDTH

_ROWS_AHEAD = 16
_BLOCK_WORDS = BLOCK_FEATURES // 8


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
def _gather(space: Workspace, own: Scratch, rows: Indices, count: int, feature: int) -> None:
    """Copy the statistics of ``rows``, and their bins from ``feature`` on, into the tile."""
    table, size = space.tables[space.limits[FOLD]], space.size
    last = table.rows * table.width - BLOCK_FEATURES
    for i in range(count):
        _fetch_row(space, table, rows[min(i + _ROWS_AHEAD, count - 1)], feature)
        row, into = rows[i], own.tile_bins + i * _BLOCK_WORDS
        at = row * table.width + feature
        if at <= last:
            store(into, load(table.by_row + at, BLOCK_FEATURES))
        else:
            copy(table.by_row + at, own.sides, last + BLOCK_FEATURES - at)
            store(into, load(own.sides, BLOCK_FEATURES))
        if size == 2:
            store(own.tile_stats + 2 * i, load(space.stats + 2 * row, 2))
        else:
            copy(space.stats + row * size, own.tile_stats + i * size, size)


@kernel
def _add_eight(
    space: Workspace, own: Scratch, count: int, group: int, feature: int, into: Words,
    ahead: Indices, coming: int,
) -> None:  # fmt: skip
    """Add the tile for eight features with cells of two words, and fetch ``coming`` rows."""
    table = space.tables[space.limits[FOLD]]
    offsets, bins, stats = (
        table.offsets + (feature + group),
        own.tile_bins + group // 8,
        own.tile_stats,
    )
    a, b, c, d = (
        into + 2 * offsets[0],
        into + 2 * offsets[1],
        into + 2 * offsets[2],
        into + 2 * offsets[3],
    )
    e, f, g, h = (
        into + 2 * offsets[4],
        into + 2 * offsets[5],
        into + 2 * offsets[6],
        into + 2 * offsets[7],
    )
    for start in range(0, count, 16):
        for i in range(start >> 2, min(coming, (start >> 2) + 4)):
            _fetch_row(space, table, ahead[i], feature)
        for i in range(start, min(count, start + 16)):
            word, pair = bins[i * _BLOCK_WORDS], load(stats + 2 * i, 2)
            add_to(a + 2 * (word & 255), pair)
            add_to(b + 2 * (word >> 8 & 255), pair)
            add_to(c + 2 * (word >> 16 & 255), pair)
            add_to(d + 2 * (word >> 24 & 255), pair)
            add_to(e + 2 * (word >> 32 & 255), pair)
            add_to(f + 2 * (word >> 40 & 255), pair)
            add_to(g + 2 * (word >> 48 & 255), pair)
            add_to(h + 2 * (word >> 56 & 255), pair)


@kernel
def _add_four(
    space: Workspace, own: Scratch, count: int, group: int, feature: int, into: Words,
    ahead: Indices, coming: int,
) -> None:  # fmt: skip
    """The same for up to four features, with cells of any size."""
    table, size = space.tables[space.limits[FOLD]], space.size
    offsets, left = table.offsets + (feature + group), space.limits[WIDTH] - feature - group
    bins, shift, stats = own.tile_bins + group // 8, 8 * (group & 4), own.tile_stats
    a = into + size * offsets[0]
    b = into + size * offsets[1] if left > 1 else own.spill
    c = into + size * offsets[2] if left > 2 else own.spill
    d = into + size * offsets[3] if left > 3 else own.spill
    for i in range(count):
        if i & 3 == 0 and i >> 2 < coming:
            _fetch_row(space, table, ahead[i >> 2], feature)
        word = bins[i * _BLOCK_WORDS] >> shift
        if size == 2:
            pair = load(stats + 2 * i, 2)
            add_to(a + 2 * (word & 255), pair)
            add_to(b + 2 * (word >> 8 & 255), pair)
            add_to(c + 2 * (word >> 16 & 255), pair)
            add_to(d + 2 * (word >> 24 & 255), pair)
            continue
        at = 0
        while at < size:
            four = load(stats + (size * i + at), 4)
            add_to(a + (size * (word & 255) + at), four)
            add_to(b + (size * (word >> 8 & 255) + at), four)
            add_to(c + (size * (word >> 16 & 255) + at), four)
            add_to(d + (size * (word >> 24 & 255) + at), four)
            at += 4


@kernel
def _add_part(space: Workspace, part: int) -> None:
    """Sum a share of the node's rows for every feature, or all of them for a share of these."""
    table, size, width = space.tables[space.limits[FOLD]], space.size, space.limits[WIDTH]
    own, notes = space.scratch[part], space.notes + space.step[NODE] * NOTES
    parts, whole = space.step[PARTS], space.step[OTHER]
    first, stop, low, high = 0, notes[HELD], 0, width
    into, rows = space.kept + notes[SLOT] * space.slot_words, space.order + notes[FIRST]
    if width >= parts * BLOCK_FEATURES:
        low = (width + 7) // 8 * part // parts * 8
        high = min(width, (width + 7) // 8 * (part + 1) // parts * 8)
    else:
        first, stop, whole = stop * part // parts, stop * (part + 1) // parts, -1
        into = own.histogram if part else into
    for feature in range(low, high, BLOCK_FEATURES):
        span = min(BLOCK_FEATURES, high - feature)
        base = size * table.offsets[feature]
        words = size * table.offsets[feature + span] - base
        clear(into + base, words)
        for start in range(first, stop, TILE_ROWS):
            count, group = min(TILE_ROWS, stop - start), 0
            _gather(space, own, rows + start, count, feature)
            ahead = start + count
            while group < span:
                coming = min(TILE_ROWS // 4, min(stop, start + 2 * TILE_ROWS) - ahead)
                if size == 2 and span - group >= 8:
                    _add_eight(space, own, count, group, feature, into, rows + ahead, coming)
                    group += 8
                else:
                    _add_four(space, own, count, group, feature, into, rows + ahead, coming)
                    group += 4
                ahead += coming
        if whole >= 0:
            subtract(into + base, space.kept + (whole * space.slot_words + base), words)


@kernel
def add_rows(space: Workspace, node: int, whole: int) -> None:
    """Fill the histogram of ``node``, and take it off that in the slot ``whole``, unless -1."""
    notes, width = space.notes + node * NOTES, space.limits[WIDTH]
    parts = parts_for(space, notes[HELD] * max(1, width // 8) + 8 * width)
    space.step[PARTS], space.step[NODE], space.step[OTHER] = parts, node, whole
    share_out(space.team, address_of(_add_part), address_of(space), parts)
    if width < parts * BLOCK_FEATURES:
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
        if i + _ROWS_AHEAD < held:
            _fetch_row(space, table, rows[i + _ROWS_AHEAD], features[0] * (table.width > 64))
        bins, stats = table.by_row + rows[i] * table.width, space.stats + rows[i] * size
        if size == 2:
            pair, slot = load(stats, 2), 0
            while slot < count:
                cell = slot * BINS + bins[features[slot]]
                add_to(cells + 2 * cell, pair)
                seen[cell] = 1
                slot += 1
            continue
        for at in range(0, size, 4):
            four, slot = load(stats + at, 4), 0
            while slot < count and as_mask(four != 0):  # of a forest's classes, one is not zero
                cell = slot * BINS + bins[features[slot]]
                add_to(cells + (size * cell + at), four)
                seen[cell] = 1
                slot += 1

"""Histograms and splits of a table that is held as the entries which are not zero.

The cell of a feature's zero gets whatever part of the node's sums its other cells lack.
"""

from torchml.ops.cpu.compiler import lowest_bit
from torchml.ops.cpu.linking import helper, optional
from torchml.ops.cpu.records import Bytes, Indices, Words, clear, copy
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.vectors import add_to, as_mask, load, store
from torchml.ops.cpu.workspace import FIRST, HELD, NOTES, SLOT, Workspace
from torchml.ops.layout import FOLD, WIDTH


@helper
def seen_bits(seen: Bytes, count: int) -> int:
    """A bit for each of the next ``count`` cells, up to 64, that is marked."""
    bits = as_mask(load(seen, 64) != 0)
    return bits if count >= 64 else bits & ((1 << count) - 1)


@optional
def add_entries(space: Workspace, node: int, into: Words, marks: int) -> None:
    """Add the entries of a node's rows to a histogram, and note where if it ``marks``.

    It also writes the node's ``totals``.
    """
    table, size, notes = space.tables[space.limits[FOLD]], space.size, space.notes + node * NOTES
    columns, cells, seen, touched = table.columns, table.cells, space.seen, space.touched
    clear(space.totals, size)
    for i in range(notes[FIRST], notes[FIRST] + notes[HELD]):
        row = space.order[i]
        first, stop = table.starts[row], table.starts[row + 1]
        for at in range(0, size, 2):
            pair = load(space.stats + (row * size + at), 2)
            add_to(space.totals + at, pair)
            for entry in range(first, stop if as_mask(pair != 0) else first):
                cell = cells[entry]
                add_to(into + (size * cell + at), pair)
                if marks:
                    seen[cell] = touched[columns[entry]] = 1


@optional
def fill_from_entries(space: Workspace, node: int) -> None:
    """Fill the histogram that ``node`` holds."""
    table, size, width = space.tables[space.limits[FOLD]], space.size, space.limits[WIDTH]
    into = space.kept + space.notes[node * NOTES + SLOT] * space.slot_words
    clear(into, size * table.offsets[width])
    add_entries(space, node, into, 0)
    for at in range(0, size, 2):
        for feature in range(width):
            cell, stop = table.offsets[feature], table.offsets[feature + 1]
            if cell < stop:
                zero, rest = cell + table.zeros[feature], load(space.totals + at, 2)
                while cell < stop:
                    rest, cell = rest - load(into + (size * cell + at), 2), cell + 1
                add_to(into + (size * zero + at), rest)


@optional
def count_zeros(space: Workspace, cells: Words, seen: Bytes, bins: int, zero: int) -> None:
    """Complete the ``cells`` of one feature in the blank histogram."""
    size, at = space.size, 0
    while at < size:
        rest, origin = load(space.totals + at, 2), 0
        while origin < bins:
            bits = seen_bits(seen + origin, bins - origin)
            while bits:
                rest = rest - load(cells + (size * (origin + lowest_bit(bits)) + at), 2)
                bits &= bits - 1
            origin += 64
        add_to(cells + (size * zero + at), rest)
        at += 2
    seen[zero] = cells[size * zero] != 0


@optional
def list_touched(space: Workspace) -> int:
    """List all features that the entries have touched, forget that they have, and count them."""
    width, count = space.limits[WIDTH], 0
    for origin in range(0, width, 64):
        bits = seen_bits(space.touched + origin, width - origin)
        while bits:
            space.features[count] = origin + lowest_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    clear(space.touched, width)
    return count


@optional
def remove_entries(space: Workspace, node: int) -> None:
    """Make the blank histogram all zeros again."""
    table, size, notes = space.tables[space.limits[FOLD]], space.size, space.notes + node * NOTES
    zeros = load(space.scratch[0].missing, 2)
    for i in range(notes[FIRST], notes[FIRST] + notes[HELD]):
        row = space.order[i]
        for entry in range(table.starts[row], table.starts[row + 1]):
            cell = table.cells[entry]
            space.seen[cell] = space.touched[table.columns[entry]] = 0
            store(space.blank + size * cell, zeros)
            if size > 2:
                clear(space.blank + size * cell, size)


@optional
def split_by_entries(
    table: Table, feature: int, sides: Bytes, rows: Indices, count: int, spare: Indices
) -> int:
    """Put the ``rows`` that go left first and count them, by a search in each one's entries."""
    lefts = 0
    for i in range(count):
        row = rows[i]
        low, high = table.starts[row], table.starts[row + 1]
        stop = high
        while low < high:
            middle = (low + high) >> 1
            if table.columns[middle] < feature:
                low = middle + 1
            else:
                high = middle
        is_entry = low < stop and table.columns[low] == feature
        rows[lefts] = spare[i - lefts] = row
        lefts += 1 - sides[table.values[low] if is_entry else table.zeros[feature]]
    copy(spare, rows + lefts, count - lefts)
    return lefts


@optional
def peel(
    table: Table, feature: int, sides: Bytes, rows: Indices, count: int, spare: Indices
) -> int:
    """The same by the few entries of a column whose zeros go left. Rows rise."""
    done = rights = 0
    for entry in range(table.firsts[feature], table.firsts[feature + 1]):
        row, at, size = table.holders[entry], done, (count - done) * sides[table.held[entry]]
        while size > 1:
            at += (size >> 1) * (rows[at + (size >> 1)] <= row)
            size -= size >> 1
        if size and rows[at] == row:
            copy(rows + done, rows + (done - rights), at - done)
            spare[rights] = row
            done, rights = at + 1, rights + 1
    copy(rows + done, rows + (done - rights), count - done)
    copy(spare, rows + (count - rights), rights)
    return count - rights

"""Moving a node's rows to its two children, in their order.

The bin of a row is ``bins.flat[origin + row * stride]``, so a table may lie either way round.
"""

import numpy as np
from numba import prange

from torchml.ops.cpu.compiler import inlined, inner, inner_threaded, peek, prefetch
from torchml.ops.layout import LAST_BIN

_ROWS_AHEAD = 32


@inlined
def goes_right(bin_: int, cut: int, missing_left: int) -> bool:
    # Turning the wheel of bins by one moves the missing bin from first to last.
    turn = 1 - missing_left
    return ((bin_ - turn) & LAST_BIN) > cut - turn


@inner
def _split_rows(
    bins: np.ndarray, origin: int, stride: int, cut: int, missing_left: int, rows: np.ndarray,
    spare: np.ndarray,
) -> int:  # fmt: skip
    """Gather the left rows at the front of ``rows`` and the right ones in ``spare``."""
    lefts = rights = 0
    for i in range(len(rows)):
        row = peek(rows, i)
        if stride == 1:
            bin_ = peek(bins, origin + row)
        else:
            prefetch(bins, origin + peek(rows, min(i + _ROWS_AHEAD, len(rows) - 1)) * stride)
            bin_ = peek(bins, origin + row * stride)
        right = goes_right(np.int64(bin_), cut, missing_left)
        rows[np.uint64(lefts)] = spare[np.uint64(rights)] = row
        lefts += 1 - right
        rights += right
    return lefts


@inner
def mark_outside(
    bins: np.ndarray, origin: int, stride: int, levels: np.ndarray, rows: np.ndarray,
    marks: np.ndarray,
) -> None:  # fmt: skip
    """Mark each of ``rows`` with whether the bit of its bin is off in the set ``levels``."""
    for i in range(len(rows)):
        row = peek(rows, i)
        bin_ = np.int64(peek(bins, origin + row * stride))
        marks[row] = ~peek(levels, bin_ >> 6) >> (bin_ & 63) & 1


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inner
def partition(
    bins: np.ndarray, origin: int, stride: int, cut: int, missing_left: int, rows: np.ndarray,
    spare: np.ndarray,
) -> int:  # fmt: skip
    """Put the rows that go left before those that go right, and count them."""
    lefts = _split_rows(bins, origin, stride, cut, missing_left, rows, spare)
    _copy(spare[: len(rows) - lefts], rows[lefts:])
    return lefts


@inner
def peel(
    holders: np.ndarray,
    held: np.ndarray,
    cut: int,
    missing_left: int,
    lefts: int,
    rows: np.ndarray,
    spare: np.ndarray,
) -> None:
    """``partition`` by the few entries of a sparse column whose zeros go left. Rows rise."""
    done = rights = 0
    for entry in range(len(holders)):
        if not goes_right(np.int64(peek(held, entry)), cut, missing_left):
            continue
        row, at, size = np.int64(peek(holders, entry)), done, len(rows) - done
        while size > 1:
            at += (size >> 1) * (peek(rows, at + (size >> 1)) <= row)
            size -= size >> 1
        if size and peek(rows, at) == row:
            _copy(rows[done:at], spare[done - rights :])
            spare[lefts + rights] = row
            done, rights = at + 1, rights + 1
    _copy(rows[done:], spare[done - rights :])
    _copy(spare[: len(rows)], rows)


@inner_threaded
def partition_threaded(
    bins: np.ndarray, origin: int, stride: int, cut: int, missing_left: int, rows: np.ndarray,
    spare: np.ndarray, lefts: np.ndarray,
) -> int:  # fmt: skip
    """``partition`` with a share of the rows for each of ``len(lefts)`` threads."""
    threads, size = len(lefts), len(rows)
    for turn in prange(threads):
        thread = np.int64(turn)
        start, stop = size * thread // threads, size * (thread + 1) // threads
        own, room = rows[start:stop], spare[start:stop]
        lefts[thread] = _split_rows(bins, origin, stride, cut, missing_left, own, room)
    at = lefts[0]
    for other in range(1, threads):
        begin = size * other // threads
        _copy(rows[begin : begin + lefts[other]], rows[at:])
        at += lefts[other]
    all_lefts = at
    for other in range(threads):
        begin, end = size * other // threads, size * (other + 1) // threads - lefts[other]
        _copy(spare[begin:end], rows[at:])
        at += end - begin
    return all_lefts

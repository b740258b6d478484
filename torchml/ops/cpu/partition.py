"""Moving a node's rows to its two children, in their order."""

import numpy as np
from numba import prange

from torchml.ops.cpu.compiler import inlined, inner, peek, threaded
from torchml.ops.layout import LAST_BIN


@inlined
def goes_right(bin_: int, cut: int, missing_left: int) -> bool:
    # Turning the wheel of bins by one moves the missing bin from first to last.
    turn = 1 - missing_left
    return ((bin_ - turn) & LAST_BIN) > cut - turn


@inner
def _sift(
    column: np.ndarray, cut: int, missing_left: int, rows: np.ndarray, spare: np.ndarray
) -> int:
    """Gather the left rows at the front of ``rows`` and the right ones in ``spare``."""
    lefts = rights = 0
    for i in range(len(rows)):
        row = peek(rows, i)
        right = goes_right(np.int64(peek(column, row)), cut, missing_left)
        rows[np.uint64(lefts)] = spare[np.uint64(rights)] = row
        lefts += 1 - right
        rights += right
    return lefts


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inner
def partition(
    column: np.ndarray, cut: int, missing_left: int, rows: np.ndarray, spare: np.ndarray
) -> None:
    """Put the rows that go left before those that go right."""
    lefts = _sift(column, cut, missing_left, rows, spare)
    _copy(spare[: len(rows) - lefts], rows[lefts:])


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


@threaded
def partition_threaded(
    column: np.ndarray,
    cut: int,
    missing_left: int,
    rows: np.ndarray,
    spare: np.ndarray,
    lefts: np.ndarray,
) -> None:
    """``partition`` with a share of the rows for each of ``len(lefts)`` threads."""
    threads, size = len(lefts), len(rows)
    for turn in prange(threads):
        thread = np.int64(turn)
        start, stop = size * thread // threads, size * (thread + 1) // threads
        lefts[thread] = _sift(column, cut, missing_left, rows[start:stop], spare[start:stop])
    at = lefts[0]
    for other in range(1, threads):
        begin = size * other // threads
        _copy(rows[begin : begin + lefts[other]], rows[at:])
        at += lefts[other]
    for other in range(threads):
        begin, end = size * other // threads, size * (other + 1) // threads - lefts[other]
        _copy(spare[begin:end], rows[at:])
        at += end - begin

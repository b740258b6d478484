"""Summing rows into histograms.

A row's statistics are an even number of int64 words, added two at a time: its Hessian, its K
gradients, and its count. While they fit, count and Hessian share the first word, so that
boosting needs one addition per value. A histogram holds those words for each bin in use,
feature after feature, with ``offsets`` giving the first word of each feature.
"""

import numpy as np
from numba import prange

from torchml.ops.cpu.compiler import add_pair, inlined, inner, peek, prefetch, threaded
from torchml.ops.cpu.table import Table

COUNT_BITS = 23
_ROWS_AHEAD = 16


@inlined
def unpack(first: int, last: int, packed: bool) -> tuple[int, int]:
    """Count and Hessian from the first and last word of a sum."""
    if packed:
        return first & ((1 << COUNT_BITS) - 1), first >> COUNT_BITS
    return last, first


@inner
def add_rows(
    by_row: np.ndarray, words: np.ndarray, rows: np.ndarray, offsets: np.ndarray, into: np.ndarray
) -> None:
    """Clear the histogram ``into``, and add ``rows`` to it for every feature."""
    stride, size, width = by_row.shape[1], words.shape[1], len(offsets) - 1
    for word in range(offsets[width]):
        into[word] = 0
    paired = len(rows) // 2 * 2 if size == 2 else 0
    # Two rows at a time share each feature's offset, and their additions overlap.
    for i in range(0, paired, 2):
        _fetch_ahead(by_row, words, rows, i, width)
        _fetch_ahead(by_row, words, rows, i + 1, width)
        one, other = np.int64(peek(rows, i)), np.int64(peek(rows, i + 1))
        a, b = peek(words, 2 * one), peek(words, 2 * one + 1)
        c, d = peek(words, 2 * other), peek(words, 2 * other + 1)
        for feature in range(width):
            base = peek(offsets, feature)
            here = base + 2 * peek(by_row, one * stride + feature)
            there = base + 2 * peek(by_row, other * stride + feature)
            add_pair(into, here, a, b)
            add_pair(into, there, c, d)
    for i in range(paired, len(rows)):
        _fetch_ahead(by_row, words, rows, i, width)
        row = np.int64(peek(rows, i))
        for word in range(0, size, 2):
            first, second = peek(words, row * size + word), peek(words, row * size + word + 1)
            if first | second:  # of many classes, all but one are zero
                for feature in range(width):
                    at = peek(offsets, feature) + size * peek(by_row, row * stride + feature)
                    add_pair(into, at + word, first, second)


@inlined
def _fetch_ahead(
    by_row: np.ndarray, words: np.ndarray, rows: np.ndarray, i: int, width: int
) -> None:
    ahead = np.int64(peek(rows, min(i + _ROWS_AHEAD, len(rows) - 1)))
    prefetch(by_row, ahead * by_row.shape[1])
    prefetch(by_row, ahead * by_row.shape[1] + width - 1)
    prefetch(words, ahead * words.shape[1])


@inner
def add_rows_for(
    features: np.ndarray,
    by_row: np.ndarray,
    words: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    into: np.ndarray,
) -> None:
    """Add ``rows`` to the histogram ``into`` for some ``features`` alone."""
    stride, size = by_row.shape[1], words.shape[1]
    for i in range(len(rows)):
        ahead = np.int64(peek(rows, min(i + _ROWS_AHEAD, len(rows) - 1)))
        prefetch(by_row, ahead * stride)
        prefetch(words, ahead * size)
        row = np.int64(peek(rows, i))
        for word in range(0, size, 2):
            first, second = peek(words, row * size + word), peek(words, row * size + word + 1)
            if first | second:
                for slot in range(len(features)):
                    feature = peek(features, slot)
                    at = peek(offsets, feature) + size * peek(by_row, row * stride + feature)
                    add_pair(into, at + word, first, second)


@threaded
def add_rows_threaded(
    by_row: np.ndarray,
    words: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    into: np.ndarray,
    partial: np.ndarray,
) -> None:
    """``add_rows``, with a share of the rows and a ``partial`` histogram for each thread."""
    threads = len(partial)
    for turn in prange(threads):
        thread = np.int64(turn)
        share = rows[len(rows) * thread // threads : len(rows) * (thread + 1) // threads]
        add_rows(by_row, words, share, offsets, into if thread == 0 else partial[thread])
    for other in range(1, threads):
        for word in range(offsets[len(offsets) - 1]):
            into[word] += partial[other, word]


@inner
def add_entries(
    table: Table, words: np.ndarray, rows: np.ndarray, sign: int, into: np.ndarray
) -> None:
    """Add the entries of sparse ``rows`` to a histogram, or with ``sign`` -1 take them out."""
    size = words.shape[1]
    for i in range(len(rows)):
        row = np.int64(peek(rows, i))
        for word in range(0, size, 2):
            first, second = peek(words, row * size + word), peek(words, row * size + word + 1)
            if first | second:
                for entry in range(peek(table.starts, row), peek(table.starts, row + 1)):
                    at = peek(table.offsets, peek(table.columns, entry)) + word
                    add_pair(
                        into, at + size * peek(table.values, entry), sign * first, sign * second
                    )


@inlined
def count_zeros(histogram: np.ndarray, base: int, span: int, zero: int, totals: np.ndarray) -> None:
    """Give the bin of zero whatever part of the node's ``totals`` the other bins lack."""
    size = len(totals)
    for word in range(size):
        rest = peek(totals, word)
        for at in range(base + word, base + span, size):
            rest -= peek(histogram, at)
        histogram[np.uint64(base + size * zero + word)] += rest

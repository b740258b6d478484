"""Summing rows into histograms.

A row's statistics are an even number of int64 words, added two at a time: its Hessian, its K
gradients, and its count. While they fit, count and Hessian share the first word, so that
boosting needs one addition per value. A histogram holds those words for each bin in use,
feature after feature, with ``offsets`` giving the first word of each feature.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from torchml.ops.cpu.compiler import add_pair, inlined, inner, inner_threaded, peek, prefetch
from torchml.ops.cpu.table import Table

COUNT_BITS = 23
_ROWS_AHEAD = 16


class Statistics(NamedTuple):
    """What each row adds to a histogram."""

    gradients: np.ndarray  # (N, K)
    hessians: np.ndarray  # (N,)
    packed: bool  # whether count and Hessian share a word
    size: int  # words in a bin


@inlined
def unpack(first: int, last: int, packed: bool) -> tuple[int, int]:
    """Count and Hessian from the first and last word of a sum."""
    if packed:
        return first & ((1 << COUNT_BITS) - 1), first >> COUNT_BITS
    return last, first


@inlined
def _first_word(hessians: np.ndarray, row: int, packed: bool) -> int:
    return (peek(hessians, row) << COUNT_BITS) + 1 if packed else peek(hessians, row)


@inlined
def _two_words(stats: Statistics, row: int, word: int) -> tuple[Any, Any]:
    """An even ``word`` of a row's statistics, and the next."""
    gradients, outputs = stats.gradients, stats.gradients.shape[1]
    at = row * outputs + word
    if word == 0:
        return _first_word(stats.hessians, row, stats.packed), peek(gradients, at)
    if word < outputs:
        return peek(gradients, at - 1), peek(gradients, at)
    return peek(gradients, at - 1) if word == outputs else 0, np.int64(not stats.packed)


@inner
def add_rows(
    by_row: np.ndarray, stats: Statistics, rows: np.ndarray, offsets: np.ndarray, into: np.ndarray
) -> None:
    """Clear the histogram ``into``, and add ``rows`` to it for every feature."""
    stride, size, width = by_row.shape[1], stats.size, len(offsets) - 1
    for word in range(offsets[width]):
        into[word] = 0
    paired = len(rows) // 2 * 2 if stats.gradients.shape[1] == 1 else 0
    if stats.packed:  # each call is compiled for its constant
        _add_two_by_two(by_row, stats, rows, paired, offsets, into, np.bool_(True))
    else:
        _add_two_by_two(by_row, stats, rows, paired, offsets, into, np.bool_(False))
    for i in range(paired, len(rows)):
        _fetch_ahead(by_row, stats, rows, i, width)
        row = np.int64(peek(rows, i))
        for word in range(0, size, 2):
            first, second = _two_words(stats, row, word)
            if first | second:  # of many classes, all but one are zero
                for feature in range(width):
                    at = peek(offsets, feature) + size * peek(by_row, row * stride + feature)
                    add_pair(into, at + word, first, second)


@inlined
def _add_two_by_two(
    by_row: np.ndarray, stats: Statistics, rows: np.ndarray, count: int, offsets: np.ndarray,
    into: np.ndarray, packed: bool,
) -> None:  # fmt: skip
    """For one output. Two rows share each feature's offset, and their additions overlap."""
    stride, size, width = by_row.shape[1], 2 if packed else 4, len(offsets) - 1
    for i in range(0, count, 2):
        _fetch_ahead(by_row, stats, rows, i, width)
        _fetch_ahead(by_row, stats, rows, i + 1, width)
        one, other = np.int64(peek(rows, i)), np.int64(peek(rows, i + 1))
        a, b = _first_word(stats.hessians, one, packed), peek(stats.gradients, one)
        c, d = _first_word(stats.hessians, other, packed), peek(stats.gradients, other)
        for feature in range(width):
            base = peek(offsets, feature)
            here = base + size * peek(by_row, one * stride + feature)
            there = base + size * peek(by_row, other * stride + feature)
            add_pair(into, here, a, b)
            add_pair(into, there, c, d)
            if not packed:
                add_pair(into, here + 2, 0, 1)
                add_pair(into, there + 2, 0, 1)


@inlined
def _fetch_ahead(
    by_row: np.ndarray, stats: Statistics, rows: np.ndarray, i: int, width: int
) -> None:
    if i + _ROWS_AHEAD < len(rows):
        ahead = np.int64(peek(rows, i + _ROWS_AHEAD))
        prefetch(by_row, ahead * by_row.shape[1])
        prefetch(by_row, ahead * by_row.shape[1] + width - 1)
        prefetch(stats.hessians, ahead)
        prefetch(stats.gradients, ahead * stats.gradients.shape[1])


@inner
def add_rows_for(
    features: np.ndarray,
    by_row: np.ndarray,
    stats: Statistics,
    rows: np.ndarray,
    offsets: np.ndarray,
    into: np.ndarray,
) -> None:
    """Add ``rows`` to the histogram ``into`` for some ``features`` alone."""
    stride, size = by_row.shape[1], stats.size
    for i in range(len(rows)):
        _fetch_ahead(by_row, stats, rows, i, stride)
        row = np.int64(peek(rows, i))
        for word in range(0, size, 2):
            first, second = _two_words(stats, row, word)
            if first | second:
                for slot in range(len(features)):
                    feature = peek(features, slot)
                    at = peek(offsets, feature) + size * peek(by_row, row * stride + feature)
                    add_pair(into, at + word, first, second)


@inner_threaded
def add_rows_threaded(
    by_row: np.ndarray, gradients: np.ndarray, hessians: np.ndarray, packed: bool, size: int,
    rows: np.ndarray, offsets: np.ndarray, into: np.ndarray, partial: np.ndarray,
) -> None:  # fmt: skip
    """``add_rows``, with a share of the rows and a ``partial`` histogram for each thread."""
    threads = len(partial)
    for turn in prange(threads):
        thread, stats = np.int64(turn), Statistics(gradients, hessians, packed, size)
        share = rows[len(rows) * thread // threads : len(rows) * (thread + 1) // threads]
        add_rows(by_row, stats, share, offsets, into if thread == 0 else partial[thread])
    for other in range(1, threads):
        for word in range(offsets[len(offsets) - 1]):
            into[word] += partial[other, word]


@inner
def add_entries(
    table: Table, stats: Statistics, rows: np.ndarray, sign: int, into: np.ndarray
) -> None:
    """Add the entries of sparse ``rows`` to a histogram, or with ``sign`` -1 take them out."""
    size = stats.size
    for i in range(len(rows)):
        row = np.int64(peek(rows, i))
        for word in range(0, size, 2):
            first, second = _two_words(stats, row, word)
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

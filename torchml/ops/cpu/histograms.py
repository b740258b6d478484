"""Summing rows into histograms.

A row's statistics are two int64 words or a multiple of four, which are added as vectors: its
Hessian, its K gradients, and last its count. While they fit, count and Hessian share the first
word, so that boosting needs one addition per value. A histogram holds those words for each bin in
use, feature after feature, with ``offsets`` giving the first word of each feature.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from torchml.ops.cpu.compiler import add_words, inlined, inner, inner_threaded, peek, prefetch
from torchml.ops.cpu.table import Table

COUNT_BITS = 23
_ROWS_AHEAD = 16
_CACHED_BYTES = 2**20  # of a table whose rows are near enough without fetching them ahead


class Statistics(NamedTuple):
    """What each row adds to a histogram."""

    gradients: np.ndarray  # (N, K)
    hessians: np.ndarray  # (N,)
    packed: bool  # whether count and Hessian share a word
    size: int  # words in a bin


def words_for(outputs: int, packed: bool) -> int:
    """The words in a bin."""
    needed = outputs + (1 if packed else 2)
    return needed if needed == 2 else -(-needed // 4) * 4


@inlined
def unpack(first: int, last: int, packed: bool) -> tuple[int, int]:
    """Count and Hessian from the first and last word of a sum."""
    if packed:
        return first & ((1 << COUNT_BITS) - 1), first >> COUNT_BITS
    return last, first


@inlined
def _two_words(stats: Statistics, row: int, factor: int) -> tuple[Any, Any]:
    """A row's statistics, where they are two words, times ``factor``."""
    first = (peek(stats.hessians, row) << COUNT_BITS) + 1
    return factor * first, factor * peek(stats.gradients, row)


@inlined
def _word(stats: Statistics, row: int, word: int) -> Any:
    outputs = stats.gradients.shape[1]
    if word == 0:
        hessian = peek(stats.hessians, row)
        return (hessian << COUNT_BITS) + 1 if stats.packed else hessian
    if word <= outputs:
        return peek(stats.gradients, row * outputs + word - 1)
    return np.int64((word == stats.size - 1) & (not stats.packed))


@inlined
def _four_words(stats: Statistics, row: int, word: int) -> tuple[Any, Any, Any, Any]:
    """A row's statistics from ``word`` on."""
    a, b = _word(stats, row, word), _word(stats, row, word + 1)
    return a, b, _word(stats, row, word + 2), _word(stats, row, word + 3)


@inner
def add_rows(
    by_row: np.ndarray, stats: Statistics, rows: np.ndarray, offsets: np.ndarray, into: np.ndarray
) -> None:
    """Clear the histogram ``into``, and add ``rows`` to it for every feature."""
    for word in range(offsets[len(offsets) - 1]):
        into[word] = 0
    _add(offsets, np.bool_(True), by_row, stats, rows, offsets, into)


@inner
def add_rows_for(
    features: np.ndarray, by_row: np.ndarray, stats: Statistics, rows: np.ndarray,
    offsets: np.ndarray, into: np.ndarray,
) -> None:  # fmt: skip
    """Add ``rows`` to the histogram ``into`` for some ``features`` alone."""
    _add(features, np.bool_(False), by_row, stats, rows, offsets, into)


@inlined
def _add(
    features: np.ndarray, is_all: bool, by_row: np.ndarray, stats: Statistics, rows: np.ndarray,
    offsets: np.ndarray, into: np.ndarray,
) -> None:  # fmt: skip
    """Each call is compiled for its constant ``is_all``."""
    stride, size, count = by_row.shape[1], stats.size, len(features) - is_all
    is_far = len(by_row) * (stride + 8 * size) > _CACHED_BYTES
    # Two rows share each feature's offset, and their additions overlap. An odd last row is
    # paired with itself, which then adds nothing.
    for i in range(0, len(rows) * (size == 2), 2):
        if is_far:
            _fetch_ahead(by_row, stats, rows, i)
            _fetch_ahead(by_row, stats, rows, i + 1)
        step = np.int64(i + 1 < len(rows))
        one, other = np.int64(peek(rows, i)), np.int64(peek(rows, i + step))
        first, second = _two_words(stats, one, np.int64(1)), _two_words(stats, other, step)
        for slot in range(count):
            feature = slot if is_all else peek(features, slot)
            base = peek(offsets, feature)
            here = base + 2 * peek(by_row, one * stride + feature)
            there = base + 2 * peek(by_row, other * stride + feature)
            add_words(into, here, first)
            add_words(into, there, second)
    for i in range(len(rows) * (size > 2)):
        if is_far:
            _fetch_ahead(by_row, stats, rows, i)
        row = np.int64(peek(rows, i))
        for word in range(0, size, 4):
            words = _four_words(stats, row, word)
            if words[0] | words[1] | words[2] | words[3]:  # of a forest's classes, one is not zero
                for slot in range(count):
                    feature = slot if is_all else peek(features, slot)
                    at = peek(offsets, feature) + size * peek(by_row, row * stride + feature)
                    add_words(into, at + word, words)


@inlined
def _fetch_ahead(by_row: np.ndarray, stats: Statistics, rows: np.ndarray, i: int) -> None:
    if i + _ROWS_AHEAD < len(rows):
        ahead, stride = np.int64(peek(rows, i + _ROWS_AHEAD)), by_row.shape[1]
        prefetch(by_row, ahead * stride)
        prefetch(by_row, ahead * stride + stride - 1)
        prefetch(stats.hessians, ahead)
        prefetch(stats.gradients, ahead * stats.gradients.shape[1])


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
        first, stop = peek(table.starts, row), peek(table.starts, row + 1)
        if size == 2:
            pair = _two_words(stats, row, sign)
            for entry in range(first, stop):
                at = peek(table.offsets, peek(table.columns, entry))
                add_words(into, at + 2 * peek(table.values, entry), pair)
            continue
        for word in range(0, size, 4):
            a, b, c, d = _four_words(stats, row, word)
            if a | b | c | d:
                words = sign * a, sign * b, sign * c, sign * d
                for entry in range(first, stop):
                    at = peek(table.offsets, peek(table.columns, entry)) + word
                    add_words(into, at + size * peek(table.values, entry), words)


@inlined
def count_zeros(histogram: np.ndarray, base: int, span: int, zero: int, totals: np.ndarray) -> None:
    """Give the bin of zero whatever part of the node's ``totals`` the other bins lack."""
    size = len(totals)
    for word in range(size):
        rest = peek(totals, word)
        for at in range(base + word, base + span, size):
            rest -= peek(histogram, at)
        histogram[np.uint64(base + size * zero + word)] += rest

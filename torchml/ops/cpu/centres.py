"""Distances from points to a few centres. Hamerly's bounds spare most of them in k-means."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from torchml.core.sparse import Matrix, Sparse
from torchml.ops.cpu.compiler import array, inlined, inner, peek, threaded, torch_threads
from torchml.ops.cpu.neighbors import QUERIES, VECTOR_BYTES, in_blocks, squared_sums
from torchml.ops.plain import centres as plain

_GROUP, _LANES = QUERIES, VECTOR_BYTES // 8  # the centres and the points measured at once
_LEAST_ROWS, _MOST_PARTS = 1024, 32
_signed: Any = np.int64  # prange counts in unsigned integers


def squared_distances(points: Matrix, centres: Tensor) -> Tensor:
    if isinstance(points, Sparse):
        return plain.squared_distances(points, centres)
    result = centres.new_empty(len(centres), len(points))
    with torch_threads():
        _measure(array(points), in_blocks(centres, _GROUP, 0), result.numpy())
    return result


def reassign(
    points: Matrix, weights: Tensor, centres: Tensor, drift: Tensor, members: plain.Membership
) -> tuple[Tensor, Tensor]:
    if isinstance(points, Sparse):
        return plain.reassign(points, weights, centres, drift, members)
    runs, count, width = centres.shape
    # The rows are cut alike for any number of threads, and so the sums come out alike.
    parts = min(_MOST_PARTS, 1 + len(points) // max(_LEAST_ROWS, 16 * count))
    changes = np.zeros((runs, parts, count, width + 1))
    groups = np.stack([in_blocks(own, _GROUP, torch.inf) for own in centres])
    given = array(points), array(weights), array(centres), groups, array(drift)
    with torch_threads():
        _reassign(*given, *(own.numpy() for own in members), changes)
    total = torch.from_numpy(changes.sum(1))
    return total[..., :-1], total[..., -1]


@inlined
def _load(points: Any, row: int, block: Any, lane: int) -> None:
    width = points.shape[1]
    for column in range(width):
        block[0, np.uint64(column), np.uint64(lane)] = peek(points, row * width + column)


@threaded
def _measure(points: Any, groups: Any, result: Any) -> None:
    count, rows = result.shape
    for task in prange((rows + _LEAST_ROWS - 1) // _LEAST_ROWS):
        block, out = np.zeros((1, points.shape[1], _LANES)), np.zeros((_GROUP, _LANES))
        start = _signed(task) * _LEAST_ROWS
        for first in range(start, min(rows, start + _LEAST_ROWS), _LANES):
            lanes = min(_LANES, rows - first)
            for lane in range(lanes):
                _load(points, first + lane, block, lane)
            for group in range(len(groups)):
                squared_sums(groups, group, block, 0, out, out)
                for member in range(min(_GROUP, count - group * _GROUP)):
                    centre = np.uint64(group * _GROUP + member)
                    for lane in range(lanes):
                        result[centre, np.uint64(first + lane)] = peek(out, member * _LANES + lane)


@inner
def _two_nearest(groups: Any, block: Any, out: Any, found: Any) -> None:
    """Into ``found``, each point's least squared distance, its second least, and its centre."""
    for lane in range(_LANES):
        found[0, lane], found[1, lane], found[2, lane] = np.inf, np.inf, 0
    for group in range(len(groups)):
        squared_sums(groups, group, block, 0, out, out)
        for lane in range(_LANES):
            least, second = peek(found, lane), peek(found, _LANES + lane)
            centre = peek(found, 2 * _LANES + lane)
            for member in range(_GROUP):
                value = peek(out, member * _LANES + lane)
                centre = group * _GROUP + member if value < least else centre
                second, least = min(second, max(least, value)), min(least, value)
            found[0, lane], found[1, lane], found[2, lane] = least, second, centre


@inner
def _pull(points: Any, row: int, weight: float, centres: Any, label: int, changes: Any) -> None:
    width, at = points.shape[1], np.uint64(label)
    for column in range(width):
        gap = peek(points, row * width + column) - peek(centres, label * width + column)
        changes[at, np.uint64(column)] += weight * gap
    changes[at, np.uint64(width)] += weight


@threaded
def _reassign(
    points: Any, weights: Any, centres: Any, groups: Any, drift: Any,
    labels: Any, near: Any, far: Any, changes: Any,
) -> None:  # fmt: skip
    (runs, parts), rows = changes.shape[:2], len(points)
    for task in prange(runs * parts):
        part, run = _signed(task) // runs, _signed(task) % runs
        own, moves, sums, grouped = centres[run], drift[run], changes[run, part], groups[run]
        label, upper, lower, most = labels[run], near[run], far[run], 0.0
        for move in moves:
            most = max(most, move)
        start, stop, size = rows * part // parts, rows * (part + 1) // parts, 0
        unsure = np.empty(stop - start + 1, np.uint64)
        for row in range(np.uint64(start), np.uint64(stop)):
            upper[row] += peek(moves, max(0, label[row]))
            lower[row] -= most
            unsure[np.uint64(size)] = row
            size += (label[row] < 0) | (upper[row] >= lower[row])
        block, out = np.zeros((1, points.shape[1], _LANES)), np.zeros((_GROUP, _LANES))
        found = np.empty((3, _LANES))
        for first in range(0, size, _LANES):
            lanes = min(_LANES, size - first)
            for lane in range(lanes):
                _load(points, _signed(unsure[first + lane]), block, lane)
            _two_nearest(grouped, block, out, found)
            for lane in range(lanes):
                at, new = unsure[first + lane], _signed(found[2, lane])
                upper[at], lower[at] = np.sqrt(found[0, lane]), np.sqrt(found[1, lane])
                if new != label[at]:
                    _pull(points, _signed(at), weights[at], own, new, sums)
                    if label[at] >= 0:
                        _pull(points, _signed(at), -weights[at], own, _signed(label[at]), sums)
                    label[at] = new

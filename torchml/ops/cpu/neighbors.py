"""The nearest points to each query. Distances never leave the registers unless they are small."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from torchml.core.sparse import Matrix, Sparse
from torchml.ops.cpu.compiler import (
    address,
    array,
    inner,
    lowest_bit,
    peek,
    threaded,
    torch_threads,
)
from torchml.ops.plain.neighbors import ROUNDING

VECTOR_BYTES = 64
QUERIES = 6  # that share each load of the points; more would not fit AVX2's registers
_QUERIES_PER_TASK = 16 * QUERIES
_CACHED_BYTES = 2**17
_POINTS_PER_CHECK = 64
_signed: Any = np.int64  # prange counts in unsigned integers


def nearest(queries: Matrix, points: Matrix, count: int, power: int) -> tuple[Tensor, Tensor]:
    padded = -(-len(queries) // QUERIES) * QUERIES
    distances, rows = np.empty((padded, count)), np.empty((padded, count), np.int64)
    if isinstance(queries, Sparse) and isinstance(points, Sparse):
        own, others = queries.double(), points.double()
        sizes = [array(m.row_sums(m.values.abs().pow(power))) for m in (own, others)]
        entries = [array(t) for m in (own, others.transposed()) for t in _entries(m)]
        with torch_threads():
            _search_sparse(*entries, *sizes, power, distances, rows)
    else:
        assert isinstance(queries, Tensor) and isinstance(points, Tensor)
        lanes = VECTOR_BYTES // points.element_size()
        arguments = in_blocks(queries, QUERIES, 0), in_blocks(points, lanes, torch.inf)
        with torch_threads():
            _search_dense(*arguments, power, distances, rows)
    sums, order = torch.from_numpy(distances[: len(queries)]).sort(stable=True)
    return sums, torch.from_numpy(rows[: len(queries)]).gather(1, order)


def _entries(matrix: Sparse) -> tuple[Tensor, Tensor, Tensor]:
    return matrix.starts, matrix.columns, matrix.values


def in_blocks(matrix: Tensor, size: int, fill: float) -> np.ndarray:
    """(N / size, D, size): the same feature of neighbouring rows lies together."""
    whole, rest = divmod(len(matrix), size)
    blocks = matrix.new_empty(whole + bool(rest), matrix.shape[1], size)
    blocks[:whole] = matrix[: whole * size].unflatten(0, (whole, size)).mT
    if rest:
        blocks[whole] = fill
        blocks[whole, :, :rest] = matrix[whole * size :].T
    return blocks.numpy()


def _measuring(power: int) -> Any:
    @intrinsic
    def measure(
        typing: Any, queries: Any, group: Any, points: Any, block: Any, limits: Any, out: Any
    ) -> Any:
        """The distances from a group of queries to a block of points, into ``out``.

        Returns a bit for each query that has a distance under its limit.
        """

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            number, whole = context.get_value_type(points.dtype), ir.IntType(64)
            size = points.dtype.bitwidth // 8
            lanes = VECTOR_BYTES // size
            vector = ir.VectorType(number, lanes)

            def at(argument: int, index: Any) -> Any:
                return address(context, builder, signature.args[argument], args[argument], index)

            def spread(pointer: Any) -> Any:
                one = builder.insert_element(vector(ir.Undefined), builder.load(pointer), whole(0))
                return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), lanes)(None))

            def call(name: str, *values: Any) -> Any:
                kind, name = ir.FunctionType(vector, [vector] * len(values)), f"llvm.{name}"
                full = f"{name}.v{lanes}f{8 * size}"
                return builder.call(
                    cgutils.get_or_insert_function(builder.module, kind, full), values
                )

            shape = context.make_array(points)(context, builder, args[2]).shape
            width = builder.extract_value(shape, 1)
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(QUERIES)]
            with cgutils.for_range(builder, width) as loop:
                own, others = (builder.add(builder.mul(args[a], width), loop.index) for a in (1, 3))
                first = at(2, builder.mul(others, whole(lanes)))
                values = builder.load(builder.bitcast(first, vector.as_pointer()), align=size)
                first = at(0, builder.mul(own, whole(QUERIES)))
                for query, total in enumerate(sums):
                    gap = builder.fsub(values, spread(builder.gep(first, [whole(query)])))
                    if power == 2:
                        builder.store(call("fmuladd", gap, gap, builder.load(total)), total)
                    else:
                        builder.store(builder.fadd(call("fabs", gap), builder.load(total)), total)
            found = whole(0)
            for query, total in enumerate(map(builder.load, sums)):
                target = builder.bitcast(at(5, whole(query * lanes)), vector.as_pointer())
                builder.store(total, target, align=size)
                under = builder.fcmp_ordered("<", total, spread(at(4, whole(query))))
                mask = builder.bitcast(under, ir.IntType(lanes))
                bit = builder.zext(builder.icmp_unsigned("!=", mask, mask.type(0)), whole)
                found = builder.or_(found, builder.shl(bit, whole(query)))
            return found

        return types.int64(queries, types.int64, points, types.int64, limits, out), emit

    return measure


_absolute_sums, squared_sums = _measuring(1), _measuring(2)


@inner
def _keep_nearest(distances: Any, rows: Any, size: int, count: int, scratch: Any) -> float:
    """Cut a list of ``size`` points to the nearest ``count``, in their order. Returns its limit.

    A search lists every point under the limit, and cuts the list when it is full. Unlike a heap,
    that takes no branch on a distance.
    """
    for at in range(size):
        scratch[at] = peek(distances, at)
    here, there, left, rank = 0, len(scratch) // 2, size, count - 1
    while True:
        limit, less, more = peek(scratch, here + 3 * left // 8), 0, 0
        for at in range(left):
            value = peek(scratch, here + at)
            scratch[np.uint64(here + less)] = scratch[np.uint64(there + more)] = value
            less += value < limit
            more += value > limit
        if rank < less:
            left = less
        elif rank >= left - more:
            here, there, left, rank = there, here, more, rank - (left - more)
        else:
            break
    ties, kept = rank - less + 1, 0
    for at in range(size):
        value = peek(distances, at)
        distances[np.uint64(kept)], rows[np.uint64(kept)] = value, peek(rows, at)
        kept += (value < limit) | ((value == limit) & (ties > 0))
        ties -= value == limit
    return limit


@inner
def _finish(listed: Any, found: Any, size: int, scratch: Any, distances: Any, rows: Any) -> None:
    _keep_nearest(listed, found, size, len(rows), scratch)
    for at in range(len(rows)):
        distances[at], rows[at] = listed[at], found[at]


@threaded
def _search_dense(queries: Any, points: Any, power: int, distances: Any, rows: Any) -> None:
    blocks, width, lanes = points.shape
    count, run = distances.shape[1], max(1, _CACHED_BYTES // (width * VECTOR_BYTES))
    room = 2 * count + lanes
    for task in prange((len(distances) + _QUERIES_PER_TASK - 1) // _QUERIES_PER_TASK):
        start = _signed(task) * _QUERIES_PER_TASK
        own = min(len(distances) - start, _QUERIES_PER_TASK)
        listed, found = np.empty((own, room)), np.empty((own, room), np.int64)
        sizes, limits = np.zeros(own, np.int64), np.full(own, np.inf, points.dtype)
        out, scratch = np.empty((QUERIES, lanes), points.dtype), np.empty(2 * room)
        for first in range(0, blocks, run):
            for base in range(0, own, QUERIES):
                group, bounds = (start + base) // QUERIES, limits[base:]
                for block in range(first, min(blocks, first + run)):
                    if power == 2:
                        hits = squared_sums(queries, group, points, block, bounds, out)
                    else:
                        hits = _absolute_sums(queries, group, points, block, bounds, out)
                    while hits:
                        member = lowest_bit(hits)
                        hits &= hits - 1
                        query = np.uint64(base + member)
                        size, limit = sizes[query], limits[query]
                        for lane in range(lanes):
                            distance, at = peek(out, member * lanes + lane), np.uint64(size)
                            listed[query, at], found[query, at] = distance, block * lanes + lane
                            size += distance < limit
                        if size >= 2 * count:
                            limit = _keep_nearest(listed[query], found[query], size, count, scratch)
                            size, limits[query] = count, limit
                        sizes[query] = size
        for n in range(own):
            _finish(listed[n], found[n], sizes[n], scratch, distances[start + n], rows[start + n])


@threaded
def _search_sparse(
    starts: Any, columns: Any, values: Any, firsts: Any, holders: Any, held: Any,
    own_sizes: Any, sizes: Any, power: int, distances: Any, rows: Any,
) -> None:  # fmt: skip
    """``firsts``, ``holders`` and ``held`` list the points that have each column."""
    count, points = distances.shape[1], len(sizes)
    room = 2 * count + _POINTS_PER_CHECK
    for task in prange((len(own_sizes) + _QUERIES_PER_TASK - 1) // _QUERIES_PER_TASK):
        start, shared = _signed(task) * _QUERIES_PER_TASK, np.zeros(points)
        listed, found, scratch = np.empty(room), np.empty(room, np.int64), np.empty(2 * room)
        for query in range(start, min(len(own_sizes), start + _QUERIES_PER_TASK)):
            for entry in range(starts[query], starts[query + 1]):
                one = values[entry]
                for at in range(firsts[columns[entry]], firsts[columns[entry] + 1]):
                    two = peek(held, at)
                    saved = 2 * one * two if power == 2 else abs(one) + abs(two) - abs(one - two)
                    shared[np.uint64(peek(holders, at))] += saved
            own, size, limit = own_sizes[query], np.int64(0), np.inf
            for first in range(0, points, _POINTS_PER_CHECK):
                some, hits = min(_POINTS_PER_CHECK, points - first), 0
                for at in range(some):
                    hits += _apart(own, peek(sizes, first + at), peek(shared, first + at)) < limit
                for row in range(first, first + some if hits else first):
                    distance = _apart(own, peek(sizes, row), peek(shared, row))
                    listed[np.uint64(size)], found[np.uint64(size)] = distance, row
                    size += distance < limit
                if size >= 2 * count:
                    size, limit = count, _keep_nearest(listed, found, size, count, scratch)
            for row in range(points):
                shared[row] = 0
            _finish(listed, found, size, scratch, distances[query], rows[query])


@inner
def _apart(one: float, other: float, shared: float) -> float:
    distance = one + other - shared
    return distance if distance > ROUNDING * (one + other) else 0.0

"""Nodes that wait to split, as a heap: greatest ``priority`` first, then least ``start``."""

import numpy as np

from torchml.ops.cpu.compiler import inlined, peek


@inlined
def _precedes(one: int, other: int, priority: np.ndarray, start: np.ndarray) -> bool:
    if peek(priority, one) == peek(priority, other):
        return peek(start, one) < peek(start, other)
    return peek(priority, one) > peek(priority, other)


@inlined
def push(heap: np.ndarray, size: int, node: int, priority: np.ndarray, start: np.ndarray) -> None:
    at = size
    while at > 0 and _precedes(node, peek(heap, (at - 1) >> 1), priority, start):
        heap[at] = peek(heap, (at - 1) >> 1)
        at = (at - 1) >> 1
    heap[at] = node


@inlined
def pop(heap: np.ndarray, size: int, priority: np.ndarray, start: np.ndarray) -> int:
    first, node, at = peek(heap, 0), peek(heap, size - 1), 0
    while 2 * at + 2 < size:
        child = 2 * at + 1
        if child + 2 < size and _precedes(
            peek(heap, child + 1), peek(heap, child), priority, start
        ):
            child += 1
        if not _precedes(peek(heap, child), node, priority, start):
            break
        heap[at] = peek(heap, child)
        at = child
    heap[at] = node
    return first

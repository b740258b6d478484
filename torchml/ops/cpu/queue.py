"""Nodes that wait to split, as a heap: greatest priority first, then the leftmost."""

from torchml.ops.cpu.linking import helper, kernel
from torchml.ops.cpu.workspace import MARKS, NOTES, PRIORITY, START, WAITING, Workspace


@helper
def _precedes(space: Workspace, one: int, other: int) -> int:
    ours, theirs = space.marks[one * MARKS + PRIORITY], space.marks[other * MARKS + PRIORITY]
    if ours == theirs:
        return space.notes[one * NOTES + START] < space.notes[other * NOTES + START]
    return ours > theirs


@kernel
def push(space: Workspace, node: int) -> None:
    heap, at = space.heap, space.counts[WAITING]
    space.counts[WAITING] = at + 1
    while at > 0 and _precedes(space, node, heap[(at - 1) >> 1]):
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = node


@kernel
def pop(space: Workspace) -> int:
    heap, size = space.heap, space.counts[WAITING] - 1
    first, node, at, space.counts[WAITING] = heap[0], heap[size], 0, size
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _precedes(space, heap[child + 1], heap[child]) != 0
        if not _precedes(space, heap[child], node):
            break
        heap[at], at = heap[child], child
    heap[at] = node
    return first

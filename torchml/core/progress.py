"""How long work says how far it has come, and lets its caller pause it."""

from collections.abc import Callable, Generator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[float], None]
"""Called now and then with the share of the work that is done, from 0 to 1."""

Steps = Generator[float, None, T]
"""Work that yields the share that is done wherever it can pause, and returns its result.

It must not yield inside a ``with`` that changes the thread's state, such as ``torch.no_grad()``.
"""


def silent(done: float) -> None:
    """Ignore progress."""


def portion(progress: Progress, start: float, size: float) -> Progress:
    """Progress for a step that covers ``start`` to ``start + size`` of the whole."""
    # Rounded, so that one step's end is not past the next one's start.
    return lambda done: progress(round(start + size * done, 12))


def rescaled(steps: Steps[T], start: float, size: float) -> Steps[T]:
    """``steps`` as the part of a longer work that covers ``start`` to ``start + size``."""
    while True:
        try:
            done = next(steps)
        except StopIteration as end:
            return end.value
        yield start + size * done


def finish(steps: Steps[T], progress: Progress = silent) -> T:
    """Run ``steps`` to their end, and return the result."""
    while True:
        try:
            progress(next(steps))
        except StopIteration as end:
            return end.value

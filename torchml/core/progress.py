"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called now and then with the share of the work that is done, from 0 to 1."""


class OutOfTimeError(Exception):
    """The time that was allowed for the work has passed."""


def silent(done: float) -> None:
    """Ignore progress."""


def portion(progress: Progress, start: float, size: float) -> Progress:
    """Progress for a step that covers ``start`` to ``start + size`` of the whole."""
    return lambda done: progress(start + size * done)

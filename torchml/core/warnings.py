"""The kinds of warning, and giving or collecting them."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The packages that stand between a user's call and a warning.
_ON_THE_WAY = ("torchml", "sklearn", "joblib", "torch", "contextlib", "functools")

_collector = ContextVar[list[Warning] | None]("collector", default=None)


class TorchmlWarning(UserWarning):
    """The base of torchml's warnings. Where scikit-learn has a class for a case, that is used."""


class DataWarning(TorchmlWarning):
    """Something in the input was assumed, changed or left out, or looks wrong."""


class LeakageWarning(DataWarning):
    """The features or the splits may give the target away, so that scores are too good."""


class SearchWarning(TorchmlWarning):
    """A family, a candidate or an option was left out of a search, failed, or ran out of time."""


class ScoreWarning(TorchmlWarning):
    """A score is undefined, within noise of another, or unlikely to hold on new rows."""


class DeviceWarning(TorchmlWarning):
    """The work runs on another device, or with slower kernels, than was asked for."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep the call, unless a caller is collecting."""
    if (collector := _collector.get()) is not None:
        collector.append(category(message))
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _ON_THE_WAY:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collecting(into: list[Warning] | None = None) -> Iterator[list[Warning]]:
    """Put what ``warn`` is given into a list, and show none of it. Other threads are unaffected."""
    collected = [] if into is None else into
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)


def distinct(collected: Iterable[Warning]) -> list[Warning]:
    """The first warning of each kind and message, in order."""
    return list({(type(own), str(own)): own for own in collected}.values())


def reissue(collected: Iterable[Warning]) -> None:
    """Give collected warnings again, each once."""
    for warning in distinct(collected):
        warn(str(warning), type(warning))

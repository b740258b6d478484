"""The classes, other than the public estimators, that a model file may name."""

from typing import TypeVar

T = TypeVar("T", bound=type)

STORABLE: dict[str, type] = {}


def storable(kind: T) -> T:
    """Let model files hold this dataclass or estimator, under its name.

    Its name and its fields are then part of the file format. A class is known once its module is
    imported, so the module of the estimator that holds it must import that one.
    """
    known = STORABLE.setdefault(kind.__name__, kind)
    if known.__module__ != kind.__module__:
        raise TypeError(f"Model files already give the name {kind.__name__} to {known}.")
    STORABLE[kind.__name__] = kind
    return kind

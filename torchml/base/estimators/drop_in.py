"""scikit-learn's parameters that an estimator takes without offering all that they do there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from torchml.core.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Only:
    """The values of a parameter that give scikit-learn's model here, and what to do for others."""

    values: tuple[Any, ...]
    instead: str  # a sentence

    def check(self, owner: str, name: str, value: Any) -> None:
        plain = value.item() if isinstance(value, np.generic) else value
        if not (isinstance(plain, str | int | float | type | None) and plain in self.values):
            raise InputError(f"{owner} does not offer {name}={value!r}. {self.instead}")


def refuse_unsupported(estimator: Any) -> None:
    """Raise if a parameter in the estimator's ``_only`` has a value that would go unheeded."""
    for name, only in estimator._only.items():
        only.check(type(estimator).__name__, name, getattr(estimator, name))


def accepts(*ignored: str, **only: Only) -> Callable[[F], F]:
    """Give a function the ``_ignored`` and the ``_only`` of an estimator, for keyword arguments."""

    def declare(function: F) -> F:
        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            for name in only.keys() & options.keys():
                only[name].check(function.__name__, name, options[name])
            return function(*arguments, **options)

        vars(checked).update(_ignored=ignored, _only=only)
        return cast(F, checked)

    return declare

"""scikit-learn's parameters that an estimator takes without offering all that they do there."""

from dataclasses import dataclass
from typing import Any

from torchml.core.errors import InputError


@dataclass(frozen=True)
class Only:
    """The values of a parameter that give scikit-learn's model here, and what to do for others."""

    values: tuple[Any, ...]
    instead: str  # a sentence


def refuse_unsupported(estimator: Any) -> None:
    """Raise if a parameter in the estimator's ``_only`` has a value that would go unheeded."""
    for name, only in estimator._only.items():
        value = getattr(estimator, name)
        is_plain = value is None or isinstance(value, str | int | float)
        if not (is_plain and value in only.values):
            raise InputError(
                f"{type(estimator).__name__} does not offer {name}={value!r}. {only.instead}"
            )

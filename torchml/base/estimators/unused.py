"""Refusing parameters that the other parameters leave without any effect."""

from inspect import signature
from typing import Any

from torchml.core.errors import InputError


def changed_options(estimator: Any, *names: str) -> list[str]:
    """Those of the scalar parameters ``names`` that are not at their defaults."""
    parameters = signature(type(estimator)).parameters
    return [n for n in names if n in parameters and getattr(estimator, n) != parameters[n].default]


def refuse_unused(estimator: Any, *names: str, needs: str) -> None:
    """Raise if any of the parameters ``names`` is set. It ``needs`` a setting that is absent."""
    if changed := changed_options(estimator, *names):
        raise InputError(f"{changed[0]} has no effect without {needs}. Leave it out, or set that.")

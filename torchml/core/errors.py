"""The error that marks a user's mistake, and the checks of options that raise it."""

import difflib
import math
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """A mistake in the data, a file or an option. The command line shows only its message."""


def printable(text: str) -> str:
    """``text`` with control characters spelt out, so that a terminal does not act on them."""
    if text.isprintable():
        return text
    return "".join(c if _is_shown(c) else ascii(c)[1:-1] for c in text)


def _is_shown(character: str) -> bool:
    return character.isprintable() or character == "\n" or unicodedata.category(character) == "Zs"


def suggestion(wrong: object, known: Iterable[object]) -> str:
    """A sentence that offers the name nearest to ``wrong``, or lists the first few names."""
    names = {str(name).casefold(): str(name) for name in known}
    near = difflib.get_close_matches(str(wrong).casefold(), names, n=1)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    return f"Choose from {listing(names.values(), 16)}."


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few ``values``, quoted and joined by commas."""
    shown = [repr(str(value)[:60]) for value in values]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def check_choice(name: str, value: object, choices: Collection[Any]) -> None:
    """Refuse a ``value`` of the option ``name`` that is not among ``choices``."""
    if getattr(value, "ndim", 0) or value not in list(choices):  # an array compares by element
        raise InputError(f"Unknown {name} {value!r}. {suggestion(value, choices)}")


def read_choices(name: str, given: str | Iterable[str] | None, choices: Sequence[str]) -> list[str]:
    """The ``choices`` that a list, or text with commas, names; all of them for None."""
    if given is None:
        return list(choices)
    named = given.split(",") if isinstance(given, str) else given
    named = [str(value).strip().lower() for value in named]
    if not named:
        raise InputError(f"{name}s is empty. Name at least one.")
    for value in named:
        check_choice(name, value, choices)
    return [choice for choice in choices if choice in named]


def check_integer(name: str, value: Any, low: int, high: int | None = None) -> None:
    """Refuse a ``value`` that is not a whole number from ``low`` to ``high``."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, ends: str = "[)"
) -> None:
    """Refuse a ``value`` outside the interval, whose brackets ``ends`` gives."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise InputError(f"{name} must be a number in {interval}, not {value!r}.")

"""Counts, shares and cells as text, the same in a log, in a finding and on a page."""

from collections.abc import Iterable
from typing import Any

from torchml.core.errors import suggestion


def count_of(count: Any, thing: str = "row") -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    ending = "" if count == 1 else "es" if thing.endswith("s") else "s"
    return f"{count:,} {thing}{ending}"


def share_of(count: int, whole: int) -> str:
    """A percentage, which is never 0% for some nor 100% for most."""
    share = count / whole
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def number_text(value: float) -> str:
    """A number with its thousands marked, but only from 10,000: a smaller one may be a year."""
    return f"{value:,.10g}" if abs(value) >= 1e4 else f"{value:.10g}"


def unknown_level_message(level: str, column: str, levels: Iterable[str]) -> str:
    """Say that the user named a level which is none of the column's ``levels``."""
    return f"No row has {level!r} in {column!r}. {suggestion(level, levels)}"

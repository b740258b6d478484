"""Counts, shares and cells as text, the same in a log, in a finding and on a page."""

from collections.abc import Iterable
from typing import Any

from torchml.core.errors import suggestion


def count_of(count: Any, thing: str = "row") -> str:
    ending = "" if count == 1 else "es" if thing.endswith("s") else "s"
    return f"{count:,} {thing}{ending}"


def share_of(count: int, whole: int) -> str:
    """Never 0% for some, nor 100% for most."""
    share = count / whole
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def number_text(value: float) -> str:
    """Thousands are marked only from 10,000, since a smaller number may be a year."""
    return f"{value:,.10g}" if abs(value) >= 1e4 else f"{value:.10g}"


def absence_text(level: str, column: str, levels: Iterable[str]) -> str:
    """For a class that the user named, but that is none of the column's ``levels``."""
    return f"No row has {level!r} in {column!r}. {suggestion(level, levels)}"

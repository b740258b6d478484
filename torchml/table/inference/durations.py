"""Durations and times of day, which are read as seconds."""

import re
from functools import partial

import pyarrow.compute as pc

from torchml.table.cells import Text, map_cells
from torchml.table.inference.numbers import is_missing, leading_cells

HOURS, MINUTES = "h:mm", "m:ss"  # the two meanings of a cell like 12:30

_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<minus>-)?(?P<first>\d{1,6}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?(?: ?(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE | re.ASCII,
)


def is_duration(cell: str) -> bool:
    """Whether one cell is a duration or a time of day."""
    return bool(_DURATION.fullmatch(cell))


def duration_style(text: Text) -> str:
    """HOURS or MINUTES if every filled cell is a duration or a time of day; else nothing."""
    if not (leading := leading_cells(text)) or not all(map(is_duration, leading)):
        return ""
    style = HOURS
    for cell in text.unique().to_pylist():
        if not (match := _DURATION.fullmatch(cell)) and not is_missing(cell, True):
            return ""
        if match and not match["third"] and (match["fraction"] or int(match["first"]) > 24):
            style = MINUTES
    return style


def with_seconds(text: Text, style: str) -> Text:
    """``text`` with each duration written as its number of seconds."""
    return map_cells(text, pc.match_substring(text, ":"), partial(as_seconds, style=style))


def as_seconds(cell: str, style: str) -> str:
    """A duration as a numeral with no decimal mark. Any other cell stays as it is."""
    if not (match := _DURATION.fullmatch(cell)):
        return cell
    days, first, second, third = (int(match[n] or 0) for n in ("days", "first", "second", "third"))
    if match["half"]:
        first = first % 12 + 12 * (match["half"] in "pP")
    is_short = style == MINUTES and not (match["third"] or match["half"])
    seconds = 86_400 * days + (60 * first + second) * (1 if is_short else 60) + third
    fraction = match["fraction"] or ""
    scaled = seconds * 10 ** len(fraction) + int(fraction or 0)
    return f"{match['minus'] or ''}{scaled}" + f"e-{len(fraction)}" * bool(fraction)

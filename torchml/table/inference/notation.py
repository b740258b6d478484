"""Resolving cells that can be read in two ways, such as 1,234 and 01/02/2024."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from torchml.core.errors import InputError
from torchml.core.vectors import row_label
from torchml.table.cells import Text, contains_any, to_mask
from torchml.table.inference.dates import DAY_FIRST, MONTH_FIRST, ShortYears, read_dates
from torchml.table.inference.numbers import (
    BOOLEAN,
    COMMA,
    POINT,
    missing_mask,
    read_numbers,
)

Readings = dict[str, Any]  # a column's values under each spelling that fits all its cells

_READERS = {"number": read_numbers, "date": read_dates}
_KINDS = {POINT: "number", COMMA: "number", DAY_FIRST: "date", MONTH_FIRST: "date"}
_DESCRIPTIONS = {
    POINT: "a decimal point",
    COMMA: "a decimal comma",
    DAY_FIRST: "the day first",
    MONTH_FIRST: "the month first",
}
_FIXES = {
    "number": "Write numbers with a decimal point and no thousands separator.",
    "date": "Write dates as YYYY-MM-DD.",
}


@dataclass(frozen=True)
class _Ambiguity:
    """The first cell of a column that has two readings."""

    name: str
    kind: str
    mark: str  # the point or comma in a number
    description: str
    beside_integers: bool = False  # whether the column also has numbers with no mark, like 987
    is_padded: bool = False  # whether a cell ends in a zero after its mark, like 12.500

    def meaning(self, spelling: str) -> str:
        """The reading that a saved spelling gives the cell, if it covers such cells."""
        if self.kind == "date":
            return spelling if _KINDS.get(spelling) == "date" else ""
        return spelling[0] if self.mark in spelling else ""

    def error(self, reason: str) -> InputError:
        return InputError(
            f"Column {self.name!r} is ambiguous: {self.description}, {reason}. {_FIXES[self.kind]}"
        )


@dataclass
class Notation:
    """How one table writes its numbers and dates, as far as it has been read.

    A spelling is an order of day and month, or a decimal mark and then any thousands mark.
    After a semicolon may come a style, which the column's own cells decided, such as h:mm.
    A cell that the spelling at fit covers is read that way or refused, whatever its neighbours.
    """

    saved: Mapping[str, str] = field(default_factory=dict)  # by column, the spellings at fit
    separator: str = ""
    _shown: dict[str, str] = field(default_factory=dict)  # what a column's own cells prove
    _grouped: set[tuple[str, str]] = field(default_factory=set)
    _ambiguities: dict[str, _Ambiguity] = field(default_factory=dict)  # in the rows being read
    _taken: dict[tuple[str, str], tuple[_Ambiguity, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.saved = {name: split_spelling(own)[0] for name, own in self.saved.items()}

    def observe(self, name: str, readings: Readings, text: Text, index: pd.Index) -> None:
        """Take in some rows of a column. Observe all columns before choosing for any."""
        if not (kind := _KINDS.get(first := next(iter(readings)))):
            return
        for mark, thousands in ((POINT, COMMA), (COMMA, POINT)):
            if mark in readings and contains_any(text, thousands):
                self._grouped.add((name, mark))
        if len(readings) == 1:
            if self._shown.setdefault(name, first) != first:
                cell = _cell(text, index, _unread(kind, text)[self._shown[name]].argmax())
                raise InputError(
                    f"Column {name!r} mixes two spellings of {kind}s: {cell} has "
                    f"{_DESCRIPTIONS[first]}, unlike the lines above. {_FIXES[kind]}"
                )
            if not self._changed(name):
                return
            readings = _READERS[kind](text, coerce=True)
        one, other = readings.values()
        if (differs := (one != other) & (one == one) & (other == other)).any():
            row = int(differs.argmax())
            shown = [re.sub(r"(T00:00:00)?\.0+$", "", str(v[row])) for v in (one, other)]
            mark = "" if kind == "date" else COMMA if COMMA in text[row].as_py() else POINT
            description = f"{_cell(text, index, row)} could be {shown[0]} or {shown[1]}"
            ambiguity = _Ambiguity(name, kind, mark, description)
            if mark == POINT and self.separator == ";":
                integers = (one == other) & (one != 0)
                padded = differs & to_mask(pc.ends_with(text, "0"))
                ambiguity = replace(
                    ambiguity, beside_integers=integers.any(), is_padded=padded.any()
                )
            self._ambiguities[name] = ambiguity

    def choose(self, name: str, readings: Readings) -> str:
        """The key of the reading to take."""
        if not (ambiguity := self._ambiguities.pop(name, None)):
            return next(iter(readings))
        choice = self._decide(ambiguity)
        self._taken.setdefault((name, ambiguity.mark), (ambiguity, choice))
        return choice

    def spelling(self, name: str, choice: str, style: str = "") -> str:
        """What to save of a choice."""
        grouped = (name, choice) in self._grouped
        return choice + (COMMA if choice == POINT else POINT) * grouped + f";{style}" * bool(style)

    def check_earlier_rows(self) -> None:
        for ambiguity, choice in self._taken.values():
            if self._decide(ambiguity) != choice:
                raise ambiguity.error("and only lines far below it settle that")

    def _changed(self, name: str) -> bool:
        """Whether the cells of a column prove another spelling than it had at fit."""
        saved, shown = self.saved.get(name, ""), self._shown[name]
        return saved not in ("", BOOLEAN) and not saved.startswith(shown)

    def _decide(self, ambiguity: _Ambiguity) -> str:
        saved, own = self.saved.get(ambiguity.name), self._shown.get(ambiguity.name)
        shown = {name: s for name, s in self._shown.items() if _KINDS[s] == ambiguity.kind}
        if self.separator == "," and ambiguity.mark == POINT:
            # Between commas, a decimal comma in one column is weak evidence about another.
            shown = {name: s for name, s in shown.items() if s == POINT}
        if meant := ambiguity.meaning(saved or ""):
            changed = [s for name, s in shown.items() if self._changed(name)]
            for spelling in [own] if own else changed:
                if spelling != meant:
                    raise ambiguity.error(
                        f"since it had {_DESCRIPTIONS[meant]} at fit and other cells here have "
                        f"{_DESCRIPTIONS[spelling]}"
                    )
            return meant
        at_fit = {ambiguity.meaning(spelling) for spelling in self.saved.values()} - {""}
        if saved is not None and self.separator == ";" and ambiguity.mark == POINT:
            at_fit.discard(POINT)  # this column had no fractions, so these may be thousands
        for evidence in ({own} if own else set(), set(shown.values()), at_fit):
            if len(evidence) == 1:
                return evidence.pop()
        if saved is None and self.separator == ";" and ambiguity.mark:
            others = [*self._ambiguities.values(), *(own for own, _ in self._taken.values())]
            # Whatever pads 12.5 to 12.500 would also have written 987 as 987.000.
            if any(own.beside_integers and own.is_padded for own in [ambiguity, *others]):
                return COMMA
            if ambiguity.beside_integers:
                raise ambiguity.error("and no other cell settles it")
        is_usual = ambiguity.mark == POINT and (
            saved is None or (not saved and self.separator != ";")
        )
        if is_usual or (ambiguity.mark and self.separator == ","):
            return POINT
        raise ambiguity.error("and no other cell settles it")


def split_spelling(spelling: str) -> tuple[str, str]:
    """The marks or the order of a spelling, and its style."""
    marks, _, style = spelling.partition(";")
    return marks, style


def resolve(
    name: str, readings: Readings, text: Text, index: pd.Index, saved: str = "", style: str = ""
) -> tuple[str, Any]:
    """The spelling and the values of a column of text in a frame, which has no file to go by."""
    notation = Notation({name: {POINT: ".,", COMMA: ",."}.get(saved, saved)}, ",")
    notation.observe(name, readings, text, index)
    choice = notation.choose(name, readings)
    return notation.spelling(name, choice, style), readings[choice]


def mixture(name: str, kind: str, text: Text, index: pd.Index) -> str:
    """A sentence if each cell is of ``kind``, but under no single spelling; else nothing."""
    one, other = _unread(kind, text).values()
    if (one & other).any() or not (one.any() and other.any()):
        return ""
    first, second = (_cell(text, index, row) for row in sorted([one.argmax(), other.argmax()]))
    return f"Column {name!r} mixes two spellings of {kind}s: {first} and {second}. {_FIXES[kind]}"


def unreadable(name: str, kind: str, text: Text, index: pd.Index, style: str) -> InputError:
    """The error for ``text`` that is not of the kind that the column should be."""
    if mixed := mixture(name, kind, text, index):
        return InputError(mixed)
    row = int(np.logical_and(*_unread(kind, text, style).values()).argmax())
    return InputError(
        f"Column {name!r} is one of {kind}s, but {row_label(row, index)} holds "
        f"{text[row].as_py()[:60]!r}. Fix that cell, or leave it empty."
    )


def _unread(kind: str, text: Text, style: str = "") -> dict[str, np.ndarray]:
    """For each spelling, the filled cells that it cannot read."""
    filled = ~to_mask(missing_mask(text, True))
    if kind == "date":
        readings = read_dates(text, True, ShortYears.of_style(style))
    else:
        readings = read_numbers(text, True)
    return {spelling: filled & (values != values) for spelling, values in readings.items()}


def _cell(text: Text, index: pd.Index, row: Any) -> str:
    return f"{text[int(row)].as_py()[:60]!r} in {row_label(int(row), index)}"

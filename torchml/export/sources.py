"""Where a column's cells come from: an input, a block of numbers, or another column's levels."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.export.graph import ML, Value, side_by_side
from torchml.table.inference.numbers import MISSING_MARKERS
from torchml.table.schema import Column

# Gives an integer for each cell. The graph holds its results for the cells that can matter.
Rule = Callable[[pd.Series], np.ndarray]

# Each stands for any cell that the model has never seen.
_NEW_TEXT, _NEW_NUMBER = "\uffff", math.pi * 1e-300
_MARKERS = {*MISSING_MARKERS, "None"}  # ONNX Runtime makes that text of Python's None
# ONNX Runtime trims only spaces. Each of these is cut once, so a tab may stand at both ends.
_PADDING = "\t\t\r\n\u00a0"
_NO_RESULT = -2  # no rule gives it


class Source(ABC):
    """Columns that a step can read as numbers, or look up as levels."""

    @abstractmethod
    def numbers(self, indices: Sequence[int]) -> Value:
        """Some of its columns, as doubles (N, len(indices))."""

    def look_up(self, index: int, known: Sequence[str], rule: Rule) -> Value:
        """``rule`` of each cell (N,). It treats all cells alike that are not ``known``."""
        keys = np.unique(list(_as_numbers(known)) or [0.0])
        *results, new, missing = rule(pd.Series([*keys, _NEW_NUMBER, np.nan]))
        cells = self.numbers([index]).as_vector()
        return mapped(cells, keys, results, new).filled(cells.is_nan(), int(missing))

    def expect(self, column: Column, is_needed: bool) -> None:  # noqa: B027
        """Note how a step reads it, and whether that step needs it whatever follows."""


@dataclass(eq=False)
class Input(Source):
    """An input of the graph. The first step that reads it decides its type."""

    cells: Value
    kind: str = ""  # "number", "date", "local date" or "text"
    is_needed: bool = False
    markers: tuple[str, ...] = ()  # the texts that look missing, but were levels at fit

    def expect(self, column: Column, is_needed: bool) -> None:
        self.is_needed |= is_needed
        self.markers += tuple(_MARKERS.intersection(column.levels))
        if column.kind in ("number", "date"):
            self.kind = self.kind or ("local date" if column.has_own_offsets else column.kind)
        elif not self.kind and (column.kind == "category" or not column.numeric):
            # Doubles cannot tell long IDs apart.
            is_exact = len(set(_as_numbers(column.levels))) == len(column.levels)
            self.kind = "number" if column.numeric and is_exact else "text"

    def numbers(self, indices: Sequence[int]) -> Value:
        if self.kind == "text":
            raise InputError(
                f"Cannot export column {self.cells.name!r}: one part of the model reads it as "
                "text, and another as numbers."
            )
        return self.cells.columns(indices) if len(indices) > 1 else self.cells

    def look_up(self, index: int, known: Sequence[str], rule: Rule) -> Value:
        if self.kind != "text":
            self.kind = self.kind or "number"
            return super().look_up(index, known, rule)
        spellings = _spellings([*known, *sorted(self.markers)])
        *found, new = rule(pd.Series([*spellings.values(), _NEW_TEXT], dtype=object))
        texts, results = np.array(list(spellings), object), np.array(found)
        is_trimmed = np.array([text == text.strip() for text in texts])
        result = mapped(self._trimmed, texts[is_trimmed], results[is_trimmed], new)
        if is_trimmed.all():
            return result
        exact = mapped(self.cells.as_vector(), texts[~is_trimmed], results[~is_trimmed], _NO_RESULT)
        return exact.filled(exact.then("Equal", _NO_RESULT), result)

    @cached_property
    def _trimmed(self) -> Value:
        """The cells (N,) without the white space around them, which ``trim_texts`` provides."""
        graph = self.cells.graph
        return Value(graph, graph.free_name(f"trimmed/{self.cells.name}"))


def trim_texts(inputs: Iterable[Input], used: Container[str]) -> None:
    """Trim the ``inputs`` whose text is ``used``, all at once: that takes some forty operators."""
    if not (texts := [own for own in inputs if own.kind == "text" and own._trimmed.name in used]):
        return
    graph = texts[0].cells.graph
    with graph.at_start():
        column = side_by_side([own.cells for own in texts]).then("Reshape", [-1, 1])
        # If no cell has a second part, or a first, a split has no such column.
        blanks, cells = (
            graph.apply("Expand", np.array("", object), column.then("Shape")),
            column.as_vector(),
        )

        def split(cells: Value, **options: Any) -> list[Value]:
            parts = cells.then("StringSplit", spare_outputs=1, **options)
            padded = side_by_side([parts, blanks, blanks])
            return [padded.then("Gather", index, axis=1) for index in (0, 1)]

        for mark in _PADDING:
            head, tail = split(cells, delimiter=mark, maxsplit=1)
            for blank, rest in ((head, tail), (tail, head)):
                cells = cells.filled(blank.then("RegexFullMatch", pattern=f"[ {_PADDING}]*"), rest)
        table = split(cells, maxsplit=0)[0].then("Reshape", [-1, len(texts)])
        for index, own in enumerate(texts):
            graph.apply("Gather", table, index, axis=1, output=own._trimmed.name)


@dataclass(frozen=True, eq=False)
class Dense(Source):
    """A matrix of doubles."""

    values: Value  # (N, width)
    width: int

    def numbers(self, indices: Sequence[int]) -> Value:
        is_whole = len(indices) == self.width and list(indices) == list(range(self.width))
        return self.values if is_whole else self.values.columns(indices)


@dataclass(frozen=True, eq=False)
class OneHot(Source):
    """One-hot columns, which are built only if asked for, since there may be very many."""

    hot: Value  # (N,) the column that holds a one, or -1
    width: int

    def numbers(self, indices: Sequence[int]) -> Value:
        return self.hot.as_column().then("Equal", np.asarray(indices, np.int64)).double()

    def times(self, indices: Sequence[int], weights: np.ndarray) -> Value:
        table = np.zeros((self.width + 1, weights.shape[1]))
        np.add.at(table, list(indices), weights)
        return self.hot.rows_of(table)


@dataclass(frozen=True, eq=False)
class Relabelled(Source):
    """One column of ``source``, after a ``change`` that tells only the ``known`` levels apart."""

    source: Source
    index: int
    known: tuple[str, ...]
    change: Callable[[pd.Series], pd.Series]

    def numbers(self, indices: Sequence[int]) -> Value:
        raise InputError("Cannot export a model that reads categories as numbers.")

    def look_up(self, index: int, known: Sequence[str], rule: Rule) -> Value:
        return self.source.look_up(
            self.index, (*self.known, *known), lambda cells: rule(self.change(cells))
        )

    def expect(self, column: Column, is_needed: bool) -> None:
        self.source.expect(column, is_needed)


def mapped(cells: Value, keys: np.ndarray, results: Any, otherwise: int) -> Value:
    """The integer that goes with each cell's key. Keys are doubles or strings."""
    values = np.array(results, np.int64)
    kept = values != otherwise
    kept[0] = True  # the operator needs a key
    return cells.then(
        "LabelEncoder",
        domain=ML,
        keys_tensor=keys[kept],
        values_tensor=values[kept],
        default_tensor=np.array([otherwise], np.int64),
    )


def _spellings(known: Sequence[str]) -> dict[str, str | None]:
    """The texts to expect, each with the cell that it stands for."""
    forms = (str, str.lower, str.upper, str.title, str.capitalize)
    cases = {text: text for own in known for form in forms for text in [form(own.strip())]}
    # A caller's CSV reader may have made a number of a code such as 020.
    codes = [own for own in dict.fromkeys(known) if own.isdecimal()]
    counts = Counter(own.lstrip("0") for own in codes)
    plain = {own.lstrip("0") or "0": own for own in codes if counts[own.lstrip("0")] == 1}
    return {
        **cases,
        **plain,
        **dict.fromkeys(sorted(_MARKERS)),
        **{own: own for own in known},
    }


def _as_numbers(texts: Iterable[str]) -> Iterable[float]:
    for text in texts:
        with suppress(ValueError):
            if not math.isnan(number := float(text)):
                yield number

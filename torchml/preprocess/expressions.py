"""Formulas and conditions as trees of plain data, and their values on a table.

A condition is 1 where it holds, 0 where it does not, and NaN where that is unknown.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchml.core.records import storable
from torchml.preprocess.calendar import DAY
from torchml.preprocess.cells import Cells, levels_of
from torchml.preprocess.spellings import spelling_key
from torchml.table.schema import Column


@storable
@dataclass(frozen=True)
class Constant:
    value: float


@storable
@dataclass(frozen=True)
class ColumnValue:
    column: str
    kind: str  # "number" or "date"


@storable
@dataclass(frozen=True)
class IsMissing:
    column: str


@storable
@dataclass(frozen=True)
class IsIn:
    """Whether a cell is one of ``levels``, in any spelling but those ``excluded``."""

    column: str
    levels: tuple[str, ...]
    excluded: tuple[str, ...]


@storable
@dataclass(frozen=True)
class Not:
    operand: "Expression"


@storable
@dataclass(frozen=True)
class BinaryOperation:
    operator: str  # a key of OPERATIONS
    left: "Expression"
    right: "Expression"


Expression = Constant | ColumnValue | IsMissing | IsIn | Not | BinaryOperation


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], np.ndarray]:
    return lambda one, other: np.where(np.isnan(one) | np.isnan(other), np.nan, compare(one, other))


OPERATIONS: dict[str, Callable[[Any, Any], np.ndarray]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "and": lambda one, other: np.where((one == 0) | (other == 0), 0, one * other),
    "or": lambda one, other: np.where((one == 1) | (other == 1), 1, one + other),
    "==": _comparison(operator.eq),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
}


def evaluate(expression: Expression, cells: Cells) -> np.ndarray:
    """The value (N,) in each row. Dates count in days, and infinity becomes NaN."""
    with np.errstate(all="ignore"):
        values = _value(expression, cells)
    return np.where(np.isfinite(values), values, np.nan)


def _value(expression: Expression, cells: Cells) -> Any:
    match expression:
        case Constant(value):
            return np.float64(value)
        case ColumnValue(name, kind):
            return Column(name, kind).read(cells[name]) / (DAY if kind == "date" else 1)
        case IsMissing(name):
            return cells[name].isna().to_numpy(float)
        case IsIn(name, wanted, excluded):
            (codes, levels), keys = levels_of(cells[name]), set(map(spelling_key, wanted))
            holds = (spelling_key(level) in keys and level not in excluded for level in levels)
            return np.array([*holds, 0], float)[codes]
        case Not(operand):
            return 1 - _value(operand, cells)
        case BinaryOperation(sign, left, right):
            return OPERATIONS[sign](_value(left, cells), _value(right, cells))


def operands(expression: Expression) -> list[Expression]:
    if isinstance(expression, BinaryOperation):
        return [expression.left, expression.right]
    return [expression.operand] if isinstance(expression, Not) else []


def columns_in(expression: Expression) -> Iterator[str]:
    """The name of each column that ``expression`` reads."""
    if isinstance(expression, ColumnValue | IsMissing | IsIn):
        yield expression.column
    for operand in operands(expression):
        yield from columns_in(operand)

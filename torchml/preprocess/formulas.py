"""Parsing formulas and conditions into expressions. Their text is never run as code."""

import ast
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from torchml.core.errors import InputError
from torchml.preprocess.calendar import DAY
from torchml.preprocess.expressions import (
    BinaryOperation,
    ColumnValue,
    Constant,
    Expression,
    IsIn,
    IsMissing,
    Not,
    columns_in,
    operands,
)
from torchml.preprocess.formatting import unknown_level_message
from torchml.preprocess.log import Log
from torchml.preprocess.spellings import spelling_key
from torchml.table.cells import as_text
from torchml.table.clocks import written_offsets
from torchml.table.column_names import candidates, locate
from torchml.table.inference.dates import read_dates
from torchml.table.schema import Column

# Limits that keep evaluating and saving an expression within Python's limit on recursion.
_MAX_LENGTH, _MAX_DEPTH = 2000, 100
_TOO_DEEP = f"It has more than {_MAX_DEPTH} steps in a row. Group them in brackets, or split it."
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.And: "and", ast.Or: "or"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![<>=!])(=)(?!=)|([^\W\d]\w*)""")
_KEYWORDS = {"and", "or", "not", "in", "is", "missing"}
_ADVICE = (
    "Use columns (in `backticks` if they have spaces or signs), numbers, 'text', + - * /, "
    "== != < <= > >=, in [a, b], is missing, and, or, not, and brackets."
)


class Parser:
    """Parses formulas over ``columns``. Naming the ``target`` gets an error of its own."""

    def __init__(self, columns: Mapping[str, Column], target: Any = None) -> None:
        self._columns, self._target = columns, target
        self.log = Log()  # of the levels that a formula names, but no row holds

    def parse(self, option: str, text: Any, is_condition: bool) -> Expression:
        """Parse ``text``. An error calls it ``option``."""
        if not isinstance(text, str) or len(text) > _MAX_LENGTH:
            raise InputError(f"{option} must be text of at most {_MAX_LENGTH:,} characters.")
        self._names: list[str] = []
        try:
            tree = ast.parse(
                _TOKENS.sub(self._as_python, " ".join(text.splitlines())).strip(), mode="eval"
            )
            expression = (self._condition if is_condition else self._expression)(tree.body)
            if not any(columns_in(expression)):
                raise InputError("It names no column.")
            if _depth(expression) > _MAX_DEPTH:
                raise InputError(_TOO_DEEP)
        except InputError as error:
            raise InputError(f"{option}, {text[:80]!r}: {error}") from None
        except (RecursionError, MemoryError):  # the latter is from Python's parser
            raise InputError(f"{option}, {text[:80]!r}: {_TOO_DEEP}") from None
        except (SyntaxError, ValueError, OverflowError):
            raise InputError(f"{option}: Cannot read {text[:80]!r}. {_ADVICE}") from None
        return expression

    def _as_python(self, token: re.Match[str]) -> str:
        """Rewrite a token for Python's parser. Names are numbered, so ``class`` can be one."""
        quoted, sign, word = token.groups()
        follows_digit = token.string[: token.start()].rstrip(".")[-1:].isdigit()  # as in 1e5
        if word and not follows_digit and word.lower() in {*_KEYWORDS, "true", "false"}:
            return word.lower() if word.lower() in _KEYWORDS else word.capitalize()
        if quoted is None and (not word or follows_digit):
            return "==" if sign else token[0] if word else repr(token[0][1:-1])
        self._names.append(word or quoted)
        return f" _{len(self._names) - 1} "

    def _column(self, node: ast.expr) -> Column | None:
        if not isinstance(node, ast.Name) or not node.id.startswith("_"):
            return None
        name, names = self._names[int(node.id[1:])], list(self._columns)
        if name == self._target and name not in names:
            raise InputError(
                f"{name!r} is the target, which new rows lack. Only its lags can be used."
            )
        return self._columns[names[locate([name], names)[0]]]

    def _expression(self, node: ast.expr) -> Expression:
        if column := self._column(node):
            if column.kind not in ("number", "date"):
                raise InputError(
                    f"Column {column.name!r} holds categories. Compare it with == or in."
                )
            return ColumnValue(column.name, column.kind)
        match node:
            case ast.Constant(int() | float() as value):
                return Constant(float(value))
            case ast.Constant(str() as text):
                if len(dates := read_dates(np.array([text], object))) != 1:
                    raise InputError(f"{text!r} is neither a number nor a date like '2024-03-25'.")
                days = (dates.popitem()[1][0] - np.datetime64(0, "D")) / np.timedelta64(1, "D")
                return Constant(self._in_utc(float(days), text))
            case ast.UnaryOp(ast.USub(), inner):
                return BinaryOperation("-", Constant(0.0), self._expression(inner))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return BinaryOperation(
                    _OPERATORS[type(sign)], self._expression(left), self._expression(right)
                )
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self._condition(node)
        raise SyntaxError

    def _in_utc(self, days: float, text: str) -> float:
        """A date that is written with no zone is in that of the formula's columns."""
        found = chain.from_iterable(candidates(self._names, list(self._columns)))
        columns = list(self._columns.values())
        clock = next(filter(None, (columns[index].clock for index in found)), None)
        if clock is None or not np.isnan(written_offsets(as_text([text]))[0]):
            return days
        return days + (clock.to_utc(days * DAY) - days * DAY) / DAY

    def _condition(self, node: ast.expr) -> Expression:
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return Not(self._condition(inner))
            case ast.BoolOp(sign, parts):
                return _joined(_OPERATORS[type(sign)], list(map(self._condition, parts)))
            case ast.Compare(first, signs, others):
                steps = zip([first, *others], signs, others, strict=False)
                return _joined("and", [self._comparison(*step) for step in steps])
        return Not(BinaryOperation("==", self._expression(node), Constant(0.0)))

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Expression:
        opposite = {ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.NotEq: ast.Eq}.get(type(sign))
        if opposite:
            return Not(self._comparison(left, opposite(), right))
        column = self._column(left)
        match sign, right:
            case ast.Is(), ast.Name("missing") if column:
                return IsMissing(column.name)
            case ast.In(), ast.List(values) | ast.Tuple(values) if values:
                return self._is_in(column, left, values)
            case ast.Eq(), _:
                return self._is_in(column, left, [right])
            case _ if type(sign) in _COMPARISONS:
                return BinaryOperation(
                    _COMPARISONS[type(sign)], self._expression(left), self._expression(right)
                )
        raise SyntaxError

    def _is_in(self, column: Column | None, left: ast.expr, values: list[ast.expr]) -> Expression:
        if column is None or column.kind in ("number", "date"):
            pairs = ((self._expression(left), self._expression(value)) for value in values)
            return _joined("or", [BinaryOperation("==", *pair) for pair in pairs])
        if any(isinstance(value, ast.Name) for value in values):
            raise InputError(f"Column {column.name!r} holds categories. Put a level in 'quotes'.")
        wanted = Column.of_levels("", list(map(ast.literal_eval, values))).levels
        known = set(map(spelling_key, column.levels))
        for level in (level for level in wanted if known and spelling_key(level) not in known):
            message = unknown_level_message(level, column.name, column.levels)
            self.log.add("doubt", column.name, 0, message)
        keys = set(map(spelling_key, wanted))
        alike = [level for level in column.levels if spelling_key(level) in keys]
        # Spellings that the table keeps apart, such as Aa and AA, are levels of their own.
        loose = {spelling_key(level) for level in wanted if level not in alike}
        excluded = (own for own in alike if own not in wanted and spelling_key(own) not in loose)
        return IsIn(column.name, tuple(dict.fromkeys([*wanted, *alike])), tuple(excluded))


def _joined(sign: str, parts: list[Expression]) -> Expression:
    """``parts`` with ``sign`` between them, as a balanced tree."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return BinaryOperation(sign, _joined(sign, parts[:half]), _joined(sign, parts[half:]))


def _depth(expression: Expression) -> int:
    return 1 + max(map(_depth, operands(expression)), default=-1)

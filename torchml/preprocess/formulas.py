"""Arithmetic and conditions on columns. They are parsed into data, and never run as code."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from torchml.core.errors import InputError
from torchml.preprocess.calendar import DAY
from torchml.preprocess.formatting import absence_text
from torchml.preprocess.frames import Cells, levels_of
from torchml.preprocess.spellings import spelling_key
from torchml.table.inference.dates import read_dates
from torchml.table.schema import Column, locate

# ("number", value), ("column", name, kind), ("missing", name), ("among", name, spellings, *but),
# ("not", term), or one of OPERATIONS with two terms. Truth is 1 or 0, and NaN where unknown.
Term = tuple[Any, ...]

_LONGEST, _DEEPEST = 2000, 100
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.And: "and", ast.Or: "or"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_PIECES = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![<>=!])(=)(?!=)|([^\W\d]\w*)""")
_WORDS = {"and", "or", "not", "in", "is", "missing"}
_ADVICE = (
    "Use columns (in `backticks` if they have spaces or signs), numbers, 'text', + - * /, "
    "== != < <= > >=, in [a, b], is missing, and, or, not, and brackets."
)


def _compared(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], np.ndarray]:
    return lambda one, other: np.where(np.isnan(one) | np.isnan(other), np.nan, compare(one, other))


OPERATIONS: dict[str, Callable[[Any, Any], np.ndarray]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "and": lambda one, other: np.where((one == 0) | (other == 0), 0, one * other),
    "or": lambda one, other: np.where((one == 1) | (other == 1), 1, one + other),
    "==": _compared(operator.eq),
    "<": _compared(operator.lt),
    "<=": _compared(operator.le),
    ">": _compared(operator.gt),
    ">=": _compared(operator.ge),
}


def evaluate(term: Term, cells: Cells) -> np.ndarray:
    """The value (N,) of ``term`` in each row. Dates count in days, and infinity becomes NaN."""
    with np.errstate(all="ignore"):
        values = _value(term, cells)
    return np.where(np.isfinite(values), values, np.nan)


def _value(term: Term, cells: Cells) -> np.ndarray:
    match term:
        case ("number", value):
            return np.float64(value)  # type: ignore[return-value]
        case ("column", name, kind):
            return Column(name, kind).read(cells[name]) / (DAY if kind == "date" else 1)
        case ("missing", name):
            return cells[name].isna().to_numpy(float)
        case ("among", name, classes, *but):
            (codes, levels), keys = levels_of(cells[name]), set(map(spelling_key, classes))
            holds = (spelling_key(level) in keys and level not in but for level in levels)
            return np.array([*holds, 0], float)[codes]
        case ("not", inner):
            return 1 - _value(inner, cells)
    return OPERATIONS[term[0]](_value(term[1], cells), _value(term[2], cells))


def columns_in(term: Term) -> Iterator[str]:
    if term[0] in ("column", "missing", "among"):
        yield term[1]
    elif term[0] != "number":
        for inner in term[1:]:
            yield from columns_in(inner)


class Parser:
    """Reads formulas on some columns. ``doubts`` names the classes that no row holds."""

    def __init__(self, columns: Mapping[str, Column], target: Any = None) -> None:
        self._columns, self._target = columns, target
        self.doubts: list[tuple[str, str]] = []

    def parse(self, option: str, text: Any, is_condition: bool) -> Term:
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise InputError(f"{option} must be text of at most {_LONGEST:,} characters.")
        self._names: list[str] = []
        try:
            tree = ast.parse(
                _PIECES.sub(self._plain, " ".join(text.splitlines())).strip(), mode="eval"
            )
            term = (self._condition if is_condition else self._term)(tree.body)
            if not any(columns_in(term)):
                raise InputError("It names no column.")
            if _depth(term) > _DEEPEST:
                raise InputError(f"It has more than {_DEEPEST} steps in a row. Split it.")
        except InputError as error:
            raise InputError(f"{option}, {text[:80]!r}: {error}") from None
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise InputError(f"{option}: Cannot read {text[:80]!r}. {_ADVICE}") from None
        return term

    def _plain(self, piece: re.Match[str]) -> str:
        """Each name becomes a number, so that Python's own words can be names too."""
        quoted, sign, word = piece.groups()
        follows_digit = piece.string[: piece.start()].rstrip(".")[-1:].isdigit()  # as in 1e5
        if word and not follows_digit and word.lower() in {*_WORDS, "true", "false"}:
            return word.lower() if word.lower() in _WORDS else word.capitalize()
        if quoted is None and (not word or follows_digit):
            return "==" if sign else piece[0] if word else repr(piece[0][1:-1])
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

    def _term(self, node: ast.expr) -> Term:
        if column := self._column(node):
            if column.kind not in ("number", "date"):
                raise InputError(
                    f"Column {column.name!r} holds classes, not numbers. Compare it with == or in."
                )
            return "column", column.name, column.kind
        match node:
            case ast.Constant(int() | float() as value):
                return "number", float(value)
            case ast.Constant(str() as text):
                if len(dates := read_dates(np.array([text], object))) != 1:
                    raise InputError(f"{text!r} is neither a number nor a date like '2024-03-25'.")
                days = (dates.popitem()[1][0] - np.datetime64(0, "D")) / np.timedelta64(1, "D")
                return "number", float(days)
            case ast.UnaryOp(ast.USub(), inner):
                return "-", ("number", 0.0), self._term(inner)
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return _SIGNS[type(sign)], self._term(left), self._term(right)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self._condition(node)
        raise SyntaxError

    def _condition(self, node: ast.expr) -> Term:
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return "not", self._condition(inner)
            case ast.BoolOp(sign, parts):
                return _joined(_SIGNS[type(sign)], list(map(self._condition, parts)))
            case ast.Compare(first, signs, others):
                steps = zip([first, *others], signs, others, strict=False)
                return _joined("and", [self._comparison(*step) for step in steps])
        return "not", ("==", self._term(node), ("number", 0.0))

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Term:
        opposite = {ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.NotEq: ast.Eq}.get(type(sign))
        if opposite:
            return "not", self._comparison(left, opposite(), right)
        column = self._column(left)
        match sign, right:
            case ast.Is(), ast.Name("missing") if column:
                return "missing", column.name
            case ast.In(), ast.List(values) | ast.Tuple(values) if values:
                return self._among(column, left, values)
            case ast.Eq(), _:
                return self._among(column, left, [right])
            case _ if type(sign) in _COMPARISONS:
                return _COMPARISONS[type(sign)], self._term(left), self._term(right)
        raise SyntaxError

    def _among(self, column: Column | None, left: ast.expr, values: list[ast.expr]) -> Term:
        if column is None or column.kind in ("number", "date"):
            return _joined("or", [("==", self._term(left), self._term(value)) for value in values])
        if any(isinstance(value, ast.Name) for value in values):
            raise InputError(f"Column {column.name!r} holds classes. Put a class in 'quotes'.")
        classes = Column.of_levels("", list(map(ast.literal_eval, values))).levels
        known = set(map(spelling_key, column.levels))
        for level in (level for level in classes if known and spelling_key(level) not in known):
            self.doubts.append((column.name, absence_text(level, column.name, column.levels)))
        keys = set(map(spelling_key, classes))
        alike = [level for level in column.levels if spelling_key(level) in keys]
        # Spellings that the table keeps apart, such as Aa and AA, are classes of their own.
        loose = {spelling_key(level) for level in classes if level not in alike}
        but = (own for own in alike if own not in classes and spelling_key(own) not in loose)
        return "among", column.name, tuple(dict.fromkeys([*classes, *alike])), *but


def _joined(sign: str, terms: list[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    return sign, _joined(sign, terms[: len(terms) // 2]), _joined(sign, terms[len(terms) // 2 :])


def _depth(term: Term) -> int:
    return 1 + max(map(_depth, term[1:])) if term[0] in {*OPERATIONS, "not"} else 0

"""The cleaner and the feature builder as parts of a graph."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from torchml.core.errors import InputError, listing
from torchml.export.graph import Value
from torchml.export.sources import Dense, Relabelled
from torchml.export.table import Field, Table
from torchml.preprocess.calendar import DAY, PARTS, whole_parts
from torchml.preprocess.cleaning.category_map import CategoryMap
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.expressions import (
    OPERATIONS,
    BinaryOperation,
    ColumnValue,
    Constant,
    Expression,
    IsIn,
    IsMissing,
    Not,
    evaluate,
)
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.features.periods import CYCLES, Period
from torchml.preprocess.frame_transformer import FrameState

_ARITHMETIC = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_COMPARISONS = {
    "==": "Equal",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
}
_DAYS_BEFORE_1970 = 719_162  # from the start of the year 1


def cleaned(cleaner: TableCleaner, table: Table) -> Table:
    """The table that ``cleaner`` makes of ``table``."""
    state = cleaner.state_
    fields = _read(state, table)
    for name, field in fields.items():
        if name in state.category_maps:
            fields[name] = _mapped(state.category_maps[name], field)
        elif placeholders := state.placeholders.get(name):
            cells = field.as_read()
            is_missing = reduce(or_, (cells.then("Equal", own) for own in placeholders))
            fields[name] = _column(cells.filled(is_missing, np.nan), name)
    return Table(tuple(fields.values()))


def built(builder: FeatureBuilder, table: Table) -> Table:
    """The table that ``builder`` makes of ``table``."""
    state = builder.state_
    if state.lags:
        names = listing(feature.name for feature in state.lags.features)
        raise InputError(
            f"Cannot export {names}: lags and rolling means "
            "need earlier rows, and a graph sees each row alone. Compute them before the model, "
            "and fit on those columns."
        )
    fields = _read(state, table)
    for period in state.periods:
        local = fields[period.column.name].local_time(period.column)
        features = _period_features(period, local.finite())
        fields |= {n: _column(own, n) for n, own in zip(period.names, features, strict=True)}
    for name, expression in state.formulas.items():
        fields[name] = _column(_value(expression, fields).finite(), name)
    for name, pool in state.pools.items():
        field = fields[name]
        field.source.expect(pool.column, is_needed=False)
        pooled = Relabelled(field.source, field.index, pool.column.levels, pool.apply)
        fields[name] = Field(pooled, 0, name)
    return Table(tuple(fields[name] for name in state.output_names))


def _read(state: FrameState, table: Table) -> dict[str, Field]:
    names = state.schema.names
    if not table.has(names):
        table = table.matched(state.names)
    fields = dict(zip(names, table.matched(names).fields, strict=True))
    for column in state.schema.columns:
        fields[column.name].source.expect(column, is_needed=False)
    return fields


def _column(values: Value, name: str) -> Field:
    return Field(Dense(values, 1), 0, name)


def _mapped(category_map: CategoryMap, field: Field) -> Field:
    known = (*category_map.levels, *category_map.changes)
    if not category_map.is_ordered:
        source = Relabelled(field.source, field.index, known, category_map.apply)
        return replace(field, source=source, index=0)
    ranks = field.look_up(known, lambda cells: category_map.apply(cells).fillna(-1).to_numpy())
    numbers = ranks.rows_of(np.r_[: len(category_map.levels), np.nan][:, None])
    return replace(field, source=Dense(numbers, 1), index=0)


def _period_features(period: Period, numbers: Value) -> list[Value]:
    if period.is_cycle:
        length = float(CYCLES[period.part] if isinstance(period.part, str) else period.part)
        rest = numbers.then("Mod", length, fmod=1)
        angle = rest.filled(rest.then("Less", 0.0), rest + length) / length * (2 * np.pi)
        # Older runtimes have no Cos for doubles.
        waves = angle.then("Sin"), (angle + np.pi / 2).then("Sin")
        return [(wave * 1e12).then("Round") / 1e12 for wave in waves]
    seconds = numbers.floored()
    parts = dict(zip(PARTS[1:], whole_parts(seconds), strict=True))
    years = parts["year"] - 1
    new_year = 365 * years + years // 4 - years // 100 + years // 400 - _DAYS_BEFORE_1970
    parts |= {
        "quarter": (parts["month"] + 2) // 3,
        "dayofyear": seconds // DAY - new_year + 1,
        "weekend": parts["weekday"] // 5,
        "minute": seconds % 3600 // 60,
    }
    return [parts[str(period.part)].double().filled(numbers.is_nan(), np.nan)]


def _value(expression: Expression, fields: dict[str, Field]) -> Any:
    """An expression as a ``Value`` (N, 1), or as a number where it names no column."""
    match expression:
        case Constant(value):
            return np.float64(value)
        case ColumnValue(name, kind):
            numbers = fields[name].as_read()
            return numbers / float(DAY) if kind == "date" else numbers
        case IsMissing(name) | IsIn(name):
            known = expression.levels if isinstance(expression, IsIn) else ()
            holds = fields[name].look_up(known, lambda cells: evaluate(expression, {name: cells}))
            return holds.double().as_column()
        case Not(operand):
            return 1.0 - _value(operand, fields)
        case BinaryOperation(sign, left, right):
            return _operation(sign, [_value(left, fields), _value(right, fields)])


def _operation(sign: str, sides: list[Any]) -> Any:
    graph = next((own.graph for own in sides if isinstance(own, Value)), None)
    if graph is None:
        with np.errstate(all="ignore"):
            return np.float64(OPERATIONS[sign](*sides))
    one, other = map(graph.value, sides)
    if sign in _ARITHMETIC:
        return one.then(_ARITHMETIC[sign], other)
    if sign in _COMPARISONS:
        result = one.then(_COMPARISONS[sign], other).double()
        return result.filled(one.is_nan() | other.is_nan(), np.nan)
    decisive, result = (0.0, one * other) if sign == "and" else (1.0, one + other)
    return result.filled(one.then("Equal", decisive) | other.then("Equal", decisive), decisive)

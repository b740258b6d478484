"""The cleaner and the feature builder as parts of a graph."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

from torchml.core.errors import InputError, listing
from torchml.export.graph import Value
from torchml.export.sources import Dense, Relabelled
from torchml.export.table import Field, Table
from torchml.preprocess.calendar import DAY, PARTS, whole_parts
from torchml.preprocess.cleaning.category_map import Respelling
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.features.lags import step_name
from torchml.preprocess.features.periods import CYCLES, Period
from torchml.preprocess.formulas import OPERATIONS, Term, evaluate
from torchml.preprocess.frames import FrameStep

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
    fields = _read(cleaner, table)
    for name, field in fields.items():
        if name in cleaner._respellings:
            fields[name] = _respelt(cleaner._respellings[name], field)
        elif placeholders := cleaner._placeholders.get(name):
            cells = field.numbers()
            is_gap = reduce(or_, (cells.then("Equal", own) for own in placeholders))
            fields[name] = _column(cells.filled(is_gap, np.nan), name)
    return Table(tuple(fields.values()))


def built(builder: FeatureBuilder, table: Table) -> Table:
    if builder._lags:
        raise InputError(
            f"Cannot export {listing(map(step_name, builder._lags.steps))}: lags and rolling means "
            "need earlier rows, and a graph sees each row alone. Compute them before the model, "
            "and fit on those columns."
        )
    fields = _read(builder, table)
    for period in builder._periods:
        features = _of_period(period, fields[period.column.name].numbers().finite())
        fields |= {n: _column(own, n) for n, own in zip(period.names, features, strict=True)}
    for name, term in builder._terms.items():
        fields[name] = _column(_value(term, fields).finite(), name)
    for name, pool in builder._pools.items():
        field = fields[name]
        field.source.expect(pool.column, is_needed=False)
        pooled = Relabelled(field.source, field.place, pool.column.levels, pool.apply)
        fields[name] = Field(pooled, 0, name)
    return Table(tuple(fields[name] for name in builder._output_names()))


def _read(step: FrameStep, table: Table) -> dict[str, Field]:
    names = step._schema.names
    if not table.has(names):
        table = table.matched(step._names)
    fields = dict(zip(names, table.matched(names).fields, strict=True))
    for column in step._schema.columns:
        fields[column.name].source.expect(column, is_needed=False)
    return fields


def _column(values: Value, name: str) -> Field:
    return Field(Dense(values, 1), 0, name)


def _respelt(respelling: Respelling, field: Field) -> Field:
    known = (*respelling.levels, *respelling.changes)
    if not respelling.is_ordered:
        source = Relabelled(field.source, field.place, known, respelling.apply)
        return replace(field, source=source, place=0)
    places = field.look_up(known, lambda cells: respelling.apply(cells).fillna(-1).to_numpy())
    numbers = places.rows_of(np.r_[: len(respelling.levels), np.nan][:, None])
    return replace(field, source=Dense(numbers, 1), place=0)


def _of_period(period: Period, numbers: Value) -> list[Value]:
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


def _value(term: Term, fields: dict[str, Field]) -> Any:
    """As in ``formulas``: a ``Value`` (N, 1), or a number where no column is named."""
    match term:
        case ("number", value):
            return np.float64(value)
        case ("column", name, kind):
            numbers = fields[name].numbers()
            return numbers / float(DAY) if kind == "date" else numbers
        case ("missing" | "among", name, *classes):

            def holds(cells: pd.Series) -> np.ndarray:
                return evaluate(term, {name: cells})

            return fields[name].look_up(classes[0] if classes else (), holds).double().as_column()
        case ("not", inner):
            return 1.0 - _value(inner, fields)
    sign, sides = term[0], [_value(own, fields) for own in term[1:]]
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
    settling, result = (0.0, one * other) if sign == "and" else (1.0, one + other)
    return result.filled(one.then("Equal", settling) | other.then("Equal", settling), settling)

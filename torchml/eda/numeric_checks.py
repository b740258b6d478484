"""Checks for numbers that were not measured: placeholders, impossible values, caps and outliers."""

import re
from collections.abc import Iterator
from datetime import date

import numpy as np

from torchml.core.vectors import row_label
from torchml.eda.advice import cli_option, condition, config_line, indicator_line, operand
from torchml.eda.columns import ColumnData, ValueCounts
from torchml.eda.findings import Finding
from torchml.preprocess.calendar import DAY
from torchml.preprocess.cleaning.outliers import HUGE, fences
from torchml.preprocess.formatting import count_of, share_of

_PLACEHOLDER = re.compile(r"-1|-9|-?9{2,}(\.9+)?")
_NEIGHBOURS, _SPIKE = 5, 4  # a spike has four times the rows of each of the five values near it
_MIN_VALUES_FOR_A_CAP = 15  # on a shorter scale, such as a rating, the top is often the commonest
_MIN_ROWS_AT_A_CAP = 8  # fewer pile up by chance
_OUT_OF_STEP = 1.5  # the ratio from which one step or count clearly exceeds another
_MAX_LISTED = 5  # wrong values to mark one by one; for more, a range is advised
_DATE_GAP, _YEAR_GAP = 20 * 365 * DAY, 25  # which part a mistyped date or year from the others
_MAX_IMPOSSIBLE = 0.1  # a larger share means that the name was misread
_OLDEST = 122  # the greatest age on record

_AMOUNTS = {
    *("age", "area", "sqft", "sqm", "sf", "size", "length", "width", "height", "weight", "mass"),
    *("volume", "distance", "duration", "speed", "price", "cost", "salary", "wage", "rent"),
    *("count", "quantity", "qty", "rooms", "bedrooms", "bathrooms", "population", "mileage"),
}
# With one of these in its name, an amount may have any sign and size.
_DERIVED = {
    *("change", "diff", "difference", "delta", "growth", "gain", "net", "error", "residual"),
    *("log", "ln", "z", "std", "scaled", "norm", "normalized", "centered", "return", "gap"),
}
_PEOPLE = {"years", "yrs", "in", "patient", "customer", "client", "user", "employee", "person"}


def check_numbers(
    column: ColumnData, distinct: ValueCounts, is_target: bool
) -> tuple[list[Finding], ValueCounts]:
    """The findings about numbers or dates, and ``distinct`` less its placeholders."""
    findings = list(_infinities(column))
    for end in (0, -1):
        if column.kind == "number" and _is_placeholder(distinct, end):
            value, rows = distinct.values[end], int(distinct.counts[end])
            distinct = distinct[1:] if end == 0 else distinct[:-1]
            findings.append(_placeholder(column, value, rows, distinct, is_target))
    possible = distinct
    if len(distinct) > 1 and (wrong := _impossible(column, distinct)):
        findings.append(_impossible_finding(column, distinct, *wrong))
        possible = distinct[~wrong[0]]
    if column.kind == "number":
        caps = [end for end in (-1, 0) if _is_capped(possible, end)]
        findings += [_cap(column, possible, end, is_target) for end in caps]
        findings += _outliers(column, possible)
    return findings, distinct


def _locate(column: ColumnData, is_affected: np.ndarray) -> str:
    """How many rows are affected, and where the first is."""
    rows, first = int(is_affected.sum()), row_label(int(is_affected.argmax()), column.cells)
    return first if rows == 1 else f"{count_of(rows)}, the first in {first}"


def _missing_line(column: ColumnData, values: list[float]) -> str:
    return config_line("missing", column.name, f"[{', '.join(map(column.format, values))}]")


def _row_filter(column: ColumnData, test: str) -> str:
    missing = f" or {operand(column.name)} is missing" * bool(np.isnan(column.values).any())
    return config_line("rows", "keep", f"[{condition(column.name, test + missing)}]")


def _infinities(column: ColumnData) -> Iterator[Finding]:
    if (is_infinite := np.abs(column.values) >= HUGE).any():
        values = np.unique(column.values[is_infinite])[:_MAX_LISTED].tolist()
        yield Finding(
            "impossible",
            column.name,
            f"{column.name!r} holds {column.format(values[-1])} in {_locate(column, is_infinite)}, "
            "perhaps from a division by zero. Only trees can take that. Fix it, or mark it as "
            f"missing with {_missing_line(column, values)}.",
        )


def _extremes(distinct: ValueCounts, end: int) -> ValueCounts:
    """The value at one ``end`` and its neighbours, from the outside in."""
    return distinct[: _NEIGHBOURS + 1] if end == 0 else distinct[: -_NEIGHBOURS - 2 : -1]


def _is_spike(near: ValueCounts, least: int) -> bool:
    """Whether the outermost value has ``least`` rows, and far more than its neighbours."""
    return bool(near.counts[0] >= max(least, _SPIKE * near.counts[1:].max()))


def _is_placeholder(distinct: ValueCounts, end: int) -> bool:
    """Whether an end is -1 or all nines, and does not belong with the other values."""
    if len(distinct) < 4 or not _PLACEHOLDER.fullmatch(f"{distinct.values[end]:.15g}"):
        return False
    near = _extremes(distinct, end)
    (value, following), rows = near.values[:2], near.counts[0]
    if (value < 0) != (end == 0):
        return False
    gap, span = abs(value - following), abs(following - distinct.values[-1 - end])
    if value < 0 <= following:
        # Below values that are never negative, it need only be out of step with their spacing.
        is_apart = gap > _OUT_OF_STEP * np.abs(np.diff(near.values[1:])).max()
        return is_apart or (len(distinct) > 2 * _NEIGHBOURS and _is_spike(near, 5))
    # The more rows it has, the nearer to the other values it may be.
    return bool(gap > (1 if rows > 2 else 2) * span or (gap > span / 4 and _is_spike(near, 3)))


def _placeholder(
    column: ColumnData, value: float, rows: int, rest: ValueCounts, is_target: bool
) -> Finding:
    name, shown = column.name, column.format(value)
    low, high = map(column.format, rest.values[[0, -1]])
    advice = f"Mark it as missing with {_missing_line(column, [value])}"
    if not is_target and rows > rest.rows / 10:
        known = indicator_line(name, "known", "is not missing")
        advice += f", and keep what it says with {known}"
    return Finding(
        "placeholder",
        name,
        f"{name!r} is {shown} in {count_of(rows)} ({share_of(rows, len(column.values))}), and "
        f"otherwise runs from {low} to {high}, so "
        f"{shown} probably stands for none, unknown or too many. {advice}.",
    )


def _impossible(column: ColumnData, distinct: ValueCounts) -> tuple[np.ndarray, str] | None:
    """Which of the values cannot be, and why."""
    for is_wrong, reason in _limits(column, distinct):
        if 0 < distinct.counts[is_wrong].sum() <= _MAX_IMPOSSIBLE * distinct.rows:
            return is_wrong, reason
    return None


def _limits(column: ColumnData, distinct: ValueCounts) -> Iterator[tuple[np.ndarray, str]]:
    """For each limit that a column's name or kind implies, the values beyond it, and why."""
    values, words = distinct.values, set(column.words)
    if column.kind == "date":
        yield _is_isolated(distinct, _DATE_GAP), "that is decades from every other date"
    if column.kind == "date" or words & _DERIVED:
        return
    if words & {"year", "yr", "built"} and 1500 < distinct.quantiles(0.5)[0] < 2100:
        # A lease may end in the future, but then the years lead up to it.
        is_late = (values > date.today().year) & (np.diff(values, prepend=values[0]) > _YEAR_GAP)
        yield (is_late.cumsum() > 0) | (values < 1000), "that cannot be the year"
    elif "age" in words and words <= {"age", *_PEOPLE}:
        is_old = (values > _OLDEST) & (values > 1.2 * np.roll(values, 1))
        is_old &= distinct.quantiles(0.9)[0] < 100
        yield (is_old.cumsum() > 0) | (values < 0), "that cannot be an age"
    elif words & {"percent", "percentage", "pct"}:
        if (values < 0).sum() + (values > 100).sum() <= _MAX_LISTED:
            yield (values < 0) | (values > 100), "a percentage runs from 0 to 100"
    elif words & {"latitude", "lat"}:
        yield np.abs(values) > 90, "a latitude runs from -90 to 90"
    elif words & {"longitude", "lon", "lng"}:
        yield (values < -180) | (values > 360), "that cannot be a longitude"
    elif words & _AMOUNTS:
        yield values < 0, "such an amount cannot be negative"


def _is_isolated(distinct: ValueCounts, least: float) -> np.ndarray:
    """Whether each value is parted from the median by a gap wider than the values' bulk."""
    low, middle, high = distinct.quantiles(0.1, 0.5, 0.9)
    islands = (
        np.diff(distinct.values, prepend=distinct.values[0]) > max(least, high - low)
    ).cumsum()
    return islands != islands[np.searchsorted(distinct.values, middle)]


def _impossible_finding(
    column: ColumnData, distinct: ValueCounts, is_wrong: np.ndarray, reason: str
) -> Finding:
    name, wrong, right = column.name, distinct.values[is_wrong], distinct.values[~is_wrong]
    is_affected = np.isin(column.values, wrong)
    if column.kind == "date":
        advice = "Fix it, or leave the cell empty"
    elif len(wrong) <= _MAX_LISTED:
        advice = f"Fix it, or mark it as missing with {_missing_line(column, wrong.tolist())}"
    else:
        test = f">= {column.format(right[0])}" if wrong[0] < right[0] else ""
        if wrong[-1] > right[-1]:
            test += f" and {operand(name)} " * bool(test) + f"<= {column.format(right[-1])}"
        kept = _row_filter(column, test)
        advice = f"Fix them, or leave those rows out with {kept}"
    held = column.format(column.values[is_affected.argmax()]) + " or the like" * (len(wrong) > 1)
    message = f"{name!r} holds {held} in {_locate(column, is_affected)}, but {reason}. {advice}."
    return Finding("impossible", name, message)


def _is_capped(distinct: ValueCounts, end: int) -> bool:
    """Whether rows pile up at an end. They do so by nature at 0, and at a count of 1."""
    if len(distinct) < _MIN_VALUES_FOR_A_CAP:
        return False
    near = _extremes(distinct, end)
    if near.values[0] == 0 or (end == 0 and near.values[0] == 1 and distinct.is_whole):
        return False
    # Nor is it a cap where a steep tail starts, or where other round values are commoner still.
    is_steep = near.counts[1] >= max(_MIN_ROWS_AT_A_CAP, _OUT_OF_STEP * near.counts[2])
    if end == 0 and (is_steep or (distinct.counts > 2 * near.counts[0]).sum() > 1):
        return False
    return _is_spike(near, max(_MIN_ROWS_AT_A_CAP, distinct.rows // 1000))


def _cap(column: ColumnData, distinct: ValueCounts, end: int, is_target: bool) -> Finding:
    name, shown, rows = column.name, column.format(distinct.values[end]), int(distinct.counts[end])
    extreme, beyond, sign = ("highest", "more", "<") if end else ("lowest", "less", ">")
    kept = _row_filter(column, f"{sign} {shown}")
    if is_target:
        advice = (
            "A model cannot learn what lies beyond. If that matters, get the true values or "
            f"leave those rows out with {kept}."
        )
    else:
        marked = indicator_line(name, "capped", f"== {shown}")
        advice = f"Cap new rows alike, and mark these for linear models with {marked}."
    return Finding(
        "capped",
        name,
        f"{'The target ' * is_target}{name!r} looks capped at {shown}: {count_of(rows)} "
        f"({share_of(rows, distinct.rows)}) have exactly this {extreme} value, which probably "
        f"stands for {shown} or {beyond}. {advice}",
    )


def _outliers(column: ColumnData, distinct: ValueCounts) -> Iterator[Finding]:
    if not len(distinct):
        return
    is_possible = (column.values >= distinct.values[0]) & (column.values <= distinct.values[-1])
    low, high = fences(column.values[is_possible])
    is_far = (distinct.values < low) | (distinct.values > high)
    if not is_far.any():
        return
    far, near, name = distinct[is_far], distinct.values[~is_far], column.name
    worst = far.values[-1 if far.values[-1] - high > low - far.values[0] else 0]
    location = row_label(int(np.argmax(column.values == worst)), column.cells)
    yield Finding(
        "outliers",
        name,
        f"{name!r} has {count_of(far.rows, 'outlier')}, {'as far out as ' * (far.rows > 1)}"
        f"{worst:.7g} in {location}, while the rest runs from {near[0]:.7g} to {near[-1]:.7g}. "
        "True values can stay; leave wrong ones out with "
        f"{cli_option('drop-outliers', name)}.",
    )

"""Numbers that are not what was measured: placeholders, impossible values, caps and outliers."""

import re
from collections.abc import Iterator
from datetime import date

import numpy as np

from torchml.core.vectors import place_of
from torchml.eda.advice import condition, indicator, operand, option, setting
from torchml.eda.columns import Field, Tally
from torchml.eda.findings import Finding
from torchml.preprocess.calendar import DAY
from torchml.preprocess.cleaning.outliers import HUGE, fences
from torchml.preprocess.formatting import count_of, share_of

_PLACEHOLDER = re.compile(r"-1|-9|-?9{2,}(\.9+)?")
_NEIGHBOURS, _HEAP = 5, 4  # a heap has this many times the rows of each value near it
_LEAST_VALUES_FOR_A_CAP, _LEAST_ROWS_AT_A_CAP = 15, 8
_MOST_IMPOSSIBLE = 0.1  # a larger share means that the name was misread
_OLDEST = 122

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


def odd_numbers(field: Field, tally: Tally, is_target: bool) -> tuple[list[Finding], Tally]:
    """The findings, and the tally less its placeholders."""
    findings = list(_infinities(field))
    for end in (0, -1):
        if field.kind == "number" and _is_placeholder(tally, end):
            value, rows = tally.values[end], int(tally.counts[end])
            tally = tally[1:] if end == 0 else tally[:-1]
            findings.append(_placeholder(field, value, rows, tally, is_target))
    sound = tally
    if len(tally) > 1 and (wrong := _impossible(field, tally)):
        findings.append(_impossible_finding(field, tally, *wrong))
        sound = tally[~wrong[0]]
    if field.kind == "number":
        caps = [end for end in (-1, 0) if _is_capped(sound, end)]
        findings += [_cap(field, sound, end, is_target) for end in caps]
        findings += _outliers(field, sound)
    return findings, tally


def _where(field: Field, is_odd: np.ndarray) -> str:
    rows, first = int(is_odd.sum()), place_of(int(is_odd.argmax()), field.cells)
    return first if rows == 1 else f"{count_of(rows)}, the first in {first}"


def _as_missing(field: Field, values: list[float]) -> str:
    return setting("missing", field.name, f"[{', '.join(map(field.shown, values))}]")


def _keeping(field: Field, test: str) -> str:
    gaps = f" or {operand(field.name)} is missing" * bool(np.isnan(field.values).any())
    return setting("rows", "keep", f"[{condition(field.name, test + gaps)}]")


def _infinities(field: Field) -> Iterator[Finding]:
    if (is_infinite := np.abs(field.values) >= HUGE).any():
        values = np.unique(field.values[is_infinite])[:5].tolist()
        yield Finding(
            "impossible",
            field.name,
            f"{field.name!r} holds {field.shown(values[-1])} in {_where(field, is_infinite)}, "
            "perhaps from a division by zero. Only trees can take that. Fix it, or mark it as "
            f"missing with {_as_missing(field, values)}.",
        )


def _from_end(tally: Tally, end: int) -> Tally:
    """The value at one ``end`` and its neighbours, from the outside in."""
    return tally[: _NEIGHBOURS + 1] if end == 0 else tally[: -_NEIGHBOURS - 2 : -1]


def _is_heap(near: Tally, least: int) -> bool:
    return bool(near.counts[0] >= max(least, _HEAP * near.counts[1:].max()))


def _is_placeholder(tally: Tally, end: int) -> bool:
    """Whether an end is -1 or all nines, and does not belong with the other values."""
    if len(tally) < 4 or not _PLACEHOLDER.fullmatch(f"{tally.values[end]:.15g}"):
        return False
    near = _from_end(tally, end)
    (value, following), rows = near.values[:2], near.counts[0]
    if (value < 0) != (end == 0):
        return False
    gap, span = abs(value - following), abs(following - tally.values[-1 - end])
    if value < 0 <= following:
        is_apart = gap > 1.5 * np.abs(np.diff(near.values[1:])).max()
        return is_apart or (len(tally) > 2 * _NEIGHBOURS and _is_heap(near, 5))
    return bool(gap > (1 if rows > 2 else 2) * span or (gap > span / 4 and _is_heap(near, 3)))


def _placeholder(field: Field, value: float, rows: int, rest: Tally, is_target: bool) -> Finding:
    name, shown = field.name, field.shown(value)
    advice = f"Mark it as missing with {_as_missing(field, [value])}"
    if not is_target and rows > rest.rows / 10:
        known = indicator(name, "known", "is not missing")
        advice += f", and keep what it says with {known}"
    return Finding(
        "placeholder",
        name,
        f"{name!r} is {shown} in {count_of(rows)} ({share_of(rows, len(field.values))}), and "
        f"otherwise runs from {field.shown(rest.values[0])} to {field.shown(rest.values[-1])}, so "
        f"{shown} probably stands for none, unknown or too many. {advice}.",
    )


def _impossible(field: Field, tally: Tally) -> tuple[np.ndarray, str] | None:
    """Which of the values cannot be, and why."""
    for is_wrong, reason in _limits(field, tally):
        if 0 < tally.counts[is_wrong].sum() <= _MOST_IMPOSSIBLE * tally.rows:
            return is_wrong, reason
    return None


def _limits(field: Field, tally: Tally) -> Iterator[tuple[np.ndarray, str]]:
    """The limits that the name or the kind of a column implies."""
    values, words = tally.values, set(field.words)
    if field.kind == "date":
        yield _past_a_gap(tally, 20 * 365 * DAY), "that is decades from every other date"
    if field.kind == "date" or words & _DERIVED:
        return
    if words & {"year", "yr", "built"} and 1500 < tally.quantiles(0.5)[0] < 2100:
        # A lease may end in the future, but then the years lead up to it.
        is_late = (values > date.today().year) & (np.diff(values, prepend=values[0]) > 25)
        yield (is_late.cumsum() > 0) | (values < 1000), "that cannot be the year"
    elif "age" in words and words <= {"age", *_PEOPLE}:
        is_old = (values > _OLDEST) & (values > 1.2 * np.roll(values, 1))
        is_old &= tally.quantiles(0.9)[0] < 100
        yield (is_old.cumsum() > 0) | (values < 0), "that cannot be an age"
    elif words & {"percent", "percentage", "pct"}:
        if (values < 0).sum() + (values > 100).sum() <= _NEIGHBOURS:
            yield (values < 0) | (values > 100), "a percentage runs from 0 to 100"
    elif words & {"latitude", "lat"}:
        yield np.abs(values) > 90, "a latitude runs from -90 to 90"
    elif words & {"longitude", "lon", "lng"}:
        yield (values < -180) | (values > 360), "that cannot be a longitude"
    elif words & _AMOUNTS:
        yield values < 0, "such an amount cannot be negative"


def _past_a_gap(tally: Tally, least: float) -> np.ndarray:
    """Whether a gap, wider than the middle of the values is, parts each from the median."""
    low, middle, high = tally.quantiles(0.1, 0.5, 0.9)
    islands = (np.diff(tally.values, prepend=tally.values[0]) > max(least, high - low)).cumsum()
    return islands != islands[np.searchsorted(tally.values, middle)]


def _impossible_finding(field: Field, tally: Tally, is_wrong: np.ndarray, reason: str) -> Finding:
    name, wrong, right = field.name, tally.values[is_wrong], tally.values[~is_wrong]
    is_odd = np.isin(field.values, wrong)
    if field.kind == "date":
        advice = "Fix it, or leave the cell empty"
    elif len(wrong) <= _NEIGHBOURS:
        advice = f"Fix it, or mark it as missing with {_as_missing(field, wrong.tolist())}"
    else:
        test = f">= {field.shown(right[0])}" if wrong[0] < right[0] else ""
        if wrong[-1] > right[-1]:
            test += f" and {operand(name)} " * bool(test) + f"<= {field.shown(right[-1])}"
        kept = _keeping(field, test)
        advice = f"Fix them, or leave those rows out with {kept}"
    held = field.shown(field.values[is_odd.argmax()]) + " or the like" * (len(wrong) > 1)
    message = f"{name!r} holds {held} in {_where(field, is_odd)}, but {reason}. {advice}."
    return Finding("impossible", name, message)


def _is_capped(tally: Tally, end: int) -> bool:
    """Whether rows pile up at an end. They do so by nature at 0, and at a count of 1."""
    if len(tally) < _LEAST_VALUES_FOR_A_CAP:
        return False
    near = _from_end(tally, end)
    if near.values[0] == 0 or (end == 0 and near.values[0] == 1 and tally.is_whole):
        return False
    # Nor is it a cap where a steep tail starts, or where other round values are commoner still.
    is_steep = near.counts[1] >= max(_LEAST_ROWS_AT_A_CAP, 1.5 * near.counts[2])
    if end == 0 and (is_steep or (tally.counts > 2 * near.counts[0]).sum() > 1):
        return False
    return _is_heap(near, max(_LEAST_ROWS_AT_A_CAP, tally.rows // 1000))


def _cap(field: Field, tally: Tally, end: int, is_target: bool) -> Finding:
    name, shown, rows = field.name, field.shown(tally.values[end]), int(tally.counts[end])
    extreme, beyond, sign = ("highest", "more", "<") if end else ("lowest", "less", ">")
    kept = _keeping(field, f"{sign} {shown}")
    if is_target:
        advice = (
            "A model cannot learn what lies beyond. If that matters, get the true values or "
            f"leave those rows out with {kept}."
        )
    else:
        marked = indicator(name, "capped", f"== {shown}")
        advice = f"Cap new rows alike, and mark these for linear models with {marked}."
    return Finding(
        "capped",
        name,
        f"{'The target ' * is_target}{name!r} looks capped at {shown}: {count_of(rows)} "
        f"({share_of(rows, tally.rows)}) have exactly this {extreme} value, which probably means "
        f"that or {beyond}. {advice}",
    )


def _outliers(field: Field, tally: Tally) -> Iterator[Finding]:
    if not len(tally):
        return
    is_sound = (field.values >= tally.values[0]) & (field.values <= tally.values[-1])
    low, high = fences(field.values[is_sound])
    is_far = (tally.values < low) | (tally.values > high)
    if not is_far.any():
        return
    far, near, name = tally[is_far], tally.values[~is_far], field.name
    worst = far.values[-1 if far.values[-1] - high > low - far.values[0] else 0]
    place = place_of(int(np.argmax(field.values == worst)), field.cells)
    yield Finding(
        "outliers",
        name,
        f"{name!r} has {count_of(far.rows, 'outlier')}, {'as far out as ' * (far.rows > 1)}"
        f"{worst:.7g} in {place}, while the rest runs from {near[0]:.7g} to {near[-1]:.7g}. True "
        "values can stay; leave wrong ones out with "
        f"{option('drop-outliers', name)}.",
    )

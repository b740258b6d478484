"""Checks for features that are really IDs, groups, codes or indicators."""

from torchml.eda.advice import cli_option, indicator_line
from torchml.eda.column_checks import level_counts
from torchml.eda.columns import ColumnData, ValueCounts
from torchml.eda.findings import Finding
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.preprocess.cleaning.identifiers import has_id_name
from torchml.preprocess.formatting import count_of, share_of

_MIN_ROWS = 20  # for any claim about what a column is
_MAX_DISTINCT_SHARE = 0.95  # of the rows, in a column that repeats
_MIN_GROUPS = 50  # an ID with fewer values is more likely a code
_MOSTLY_ZERO = 0.9  # the share of rows from which the other values matter little
_MIN_AMOUNTS = 6  # distinct values; fewer are hardly more than an indicator already
_CODE_WORDS = {"code", "class", "type", "category", "kind", "zip", "zipcode", "postcode", "status"}
_CODE_WORDS |= {"region", "zone", "district", "state", "country", "department", "store", "group"}
_CYCLES = {"season": 4, "quarter": 4, "weekday": 7, "dow": 7, "month": 12, "mnth": 12}
_CYCLES |= {"mo": 12, "hour": 24, "hr": 24}
_AMOUNT_WORDS = {"per", "n", "num", "count", "total", "index"}


def check_role(column: ColumnData, distinct: ValueCounts) -> Finding | None:
    """A finding if the feature is really an ID, a group, a code or an indicator."""
    name = column.name
    if column.kind == "id":
        return Finding(
            "id",
            name,
            f"{name!r} only tells the rows apart, so it cannot predict new ones. fit leaves it "
            f"out, and predict carries it through with {cli_option('keep', name)}.",
        )
    if distinct.rows < _MIN_ROWS or len(distinct) < 2 or column.kind in ("date", "text"):
        return None
    holds_numbers, words = column.kind == "number", column.words
    if holds_numbers and not distinct.is_whole:
        return _indicator(column, distinct)
    repeats = len(distinct) <= _MAX_DISTINCT_SHARE * distinct.rows and not _AMOUNT_WORDS & {*words}
    is_id, is_code = has_id_name(name), bool(_CODE_WORDS & {*words[-1:]})
    if repeats and is_id and not _CODE_WORDS & {*words} and len(distinct) > _MIN_GROUPS:
        otherwise = f"; otherwise pass {cli_option('categorical', name)}" * holds_numbers
        return Finding(
            "group",
            name,
            f"{name!r} looks like an ID that repeats: {len(distinct):,} values in "
            f"{count_of(distinct.rows)}. A random split puts rows of one on both sides, which "
            f"flatters the score. If the model is for new ones, pass {cli_option('group', name)}"
            f"{otherwise}.",
        )
    if not holds_numbers:
        return _padded_code(column, distinct)
    if repeats and len(distinct) > 2 and (is_id or is_code):
        return code_finding(name, len(distinct), "is named like a code")
    period = max((_CYCLES.get(word, 0) for word in words), default=0)
    low, high = distinct.values[[0, -1]]
    if repeats and 2 < len(distinct) <= period and 0 <= low <= high <= period:
        return code_finding(name, len(distinct), "is a part of the calendar")
    return _indicator(column, distinct)


def code_finding(name: str, n_distinct: int, evidence: str) -> Finding:
    """The finding that a column of numbers holds categories."""
    return Finding(
        "code",
        name,
        f"{name!r} {evidence}, so its {n_distinct:,} numbers are probably categories, not amounts. "
        f"Pass {cli_option('categorical', name)}.",
    )


def _padded_code(column: ColumnData, distinct: ValueCounts) -> Finding | None:
    """A finding for digits that are read as text only because of their leading zeros."""
    levels = list(level_counts(column, distinct))
    padded = next((level for level in levels if level[:1] == "0" and level[1:]), None)
    if padded is None or not all(map(str.isdigit, levels)) or find_unparsed_cell(column.cells):
        return None
    return Finding(
        "code",
        column.name,
        f"{column.name!r} holds codes such as {padded[:60]!r}, which are taken as categories only "
        "because of their leading zeros. A spreadsheet would strip those, so make sure with "
        f"{cli_option('categorical', column.name)}.",
    )


def _indicator(column: ColumnData, distinct: ValueCounts) -> Finding | None:
    """A finding for numbers that have two values, or are nearly always zero."""
    name, zeros = column.name, int(distinct.counts[distinct.values == 0].sum())
    if len(distinct) == 2 and distinct.is_whole:
        message = (
            f"{name!r} holds only {' and '.join(map(column.format, distinct.values))}, so it is an "
            f"indicator. Models can take it as it is; {cli_option('categorical', name)} makes it a "
            "category."
        )
    elif len(distinct) >= _MIN_AMOUNTS and zeros >= _MOSTLY_ZERO * distinct.rows:
        message = (
            f"{name!r} is 0 in {share_of(zeros, distinct.rows)} of the rows, so it mostly tells "
            "whether there is any. Add that as a column with "
            f"{indicator_line(name, 'any', '!= 0')}."
        )
    else:
        return None
    return Finding("indicator", name, message)

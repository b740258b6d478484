"""Columns that are not what they seem: IDs, groups, codes, indicators and misspelt classes."""

from collections.abc import Iterator

import numpy as np

from torchml.core.errors import listing
from torchml.core.vectors import place_of
from torchml.eda.advice import indicator, option, setting, toml_key, toml_text
from torchml.eda.columns import Field, Tally
from torchml.eda.findings import Finding
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.preprocess.cleaning.identifiers import has_id_name
from torchml.preprocess.formatting import count_of, share_of
from torchml.preprocess.spellings import likely_typos, spelling_groups
from torchml.table.inference.numbers import is_number

_FEW_ROWS = 5
_LEAST_ROWS = 20  # for any claim about what a column is
_MOSTLY_MISSING, _MOSTLY_ZERO = 0.5, 0.9
_LEAST_GROUPS, _MOST_SPELT, _MOST_NAMED = 50, 20_000, 3
_IMBALANCE = 4  # rows of the commonest class to each of the rarest
_UNKNOWN = {"unknown", "missing", "not known", "unspecified"}
_CODE_WORDS = {"code", "class", "type", "category", "kind", "zip", "zipcode", "postcode", "status"}
_CODE_WORDS |= {"region", "zone", "district", "state", "country", "department", "store", "group"}
_CYCLES = {"season": 4, "quarter": 4, "weekday": 7, "dow": 7, "month": 12, "mnth": 12}
_CYCLES |= {"mo": 12, "hour": 24, "hr": 24}
_AMOUNT_WORDS = {"per", "n", "num", "count", "total", "index"}


def emptiness(field: Field, tally: Tally, is_target: bool) -> Iterator[Finding]:
    """Whether a column is constant or mostly missing, or a target has any gaps."""
    name, rows, drop = field.name, len(field.values), option("drop", field.name)
    gaps = int(np.isnan(field.values).sum())
    commonest = int(tally.counts.max(initial=0))
    others = rows - commonest - gaps * is_target  # a feature's gaps may say something
    advice = "Choose another --target." if is_target else f"Leave it out with {drop}."
    if gaps == rows:
        yield Finding("missing", name, f"{name!r} has no value in any row. {advice}")
    elif commonest > 1 and others <= min(_FEW_ROWS, rows // 200):
        held = field.shown(tally.values[tally.counts.argmax()])[:60]
        held = repr(held) if field.levels is not None else held
        where = f"all but {count_of(others)}" if others else "every row"
        says = "next to nothing" if others else "nothing"
        advice = advice if others or is_target else "fit leaves it out."
        yield Finding(
            "constant", name, f"{name!r} is {held} in {where}, so it says {says}. {advice}"
        )
    elif is_target and gaps:
        yield Finding(
            "missing",
            name,
            f"The target {name!r} is missing in {count_of(gaps)} ({share_of(gaps, rows)}), which "
            "fit leaves out. Fill them in if you can.",
        )
    elif not is_target:
        unknown = sum(n for text, n in _counts(field, tally).items() if text.lower() in _UNKNOWN)
        if gaps + unknown >= _MOSTLY_MISSING * rows:
            yield Finding(
                "missing",
                name,
                f"{name!r} is {'unknown' if unknown > gaps else 'missing'} in "
                f"{share_of(gaps + unknown, rows)} of the rows. Keep it if a gap means something, "
                f"such as none; otherwise leave it out with {drop}.",
            )


def disguise(field: Field, tally: Tally) -> Finding | None:
    """Whether a feature is really an ID, a group, a code or an indicator."""
    name = field.name
    if field.kind == "id":
        return Finding(
            "id",
            name,
            f"{name!r} only tells the rows apart, so it cannot predict new ones. fit leaves it "
            f"out, and predict carries it through with {option('keep', name)}.",
        )
    if tally.rows < _LEAST_ROWS or len(tally) < 2 or field.kind in ("date", "text"):
        return None
    holds_numbers, words = field.kind == "number", field.words
    if holds_numbers and not tally.is_whole:
        return _indicator(field, tally)
    repeats = len(tally) <= 0.95 * tally.rows and not _AMOUNT_WORDS & {*words}
    is_id, is_code = has_id_name(name), bool(_CODE_WORDS & {*words[-1:]})
    if repeats and is_id and not _CODE_WORDS & {*words} and len(tally) > _LEAST_GROUPS:
        otherwise = f"; otherwise pass {option('categorical', name)}" * holds_numbers
        return Finding(
            "group",
            name,
            f"{name!r} looks like an ID that repeats: {len(tally):,} values in "
            f"{count_of(tally.rows)}. A random split puts rows of one on both sides, which "
            f"flatters the score. If the model is for new ones, pass {option('group', name)}"
            f"{otherwise}.",
        )
    if not holds_numbers:
        return _padded_code(field, tally)
    if repeats and len(tally) > 2 and (is_id or is_code):
        return code_finding(name, len(tally), "is named like a code")
    period = max((_CYCLES.get(word, 0) for word in words), default=0)
    if repeats and 2 < len(tally) <= period and 0 <= tally.values[0] <= tally.values[-1] <= period:
        return code_finding(name, len(tally), "is a part of the calendar")
    return _indicator(field, tally)


def code_finding(name: str, distinct: int, evidence: str) -> Finding:
    return Finding(
        "code",
        name,
        f"{name!r} {evidence}, so its {distinct:,} numbers are probably classes, not amounts. "
        f"Pass {option('categorical', name)}.",
    )


def _padded_code(field: Field, tally: Tally) -> Finding | None:
    levels = list(_counts(field, tally))
    padded = next((level for level in levels if level[:1] == "0" and level[1:]), None)
    if padded is None or not all(map(str.isdigit, levels)) or find_unparsed_cell(field.cells):
        return None
    return Finding(
        "code",
        field.name,
        f"{field.name!r} holds codes such as {padded[:60]!r}, which are taken as classes only "
        "because of their leading zeros. A spreadsheet would strip those, so make sure with "
        f"{option('categorical', field.name)}.",
    )


def _indicator(field: Field, tally: Tally) -> Finding | None:
    name, zeros = field.name, int(tally.counts[tally.values == 0].sum())
    if len(tally) == 2 and tally.is_whole:
        message = (
            f"{name!r} holds only {' and '.join(map(field.shown, tally.values))}, so it is an "
            f"indicator. Models can take it as it is; {option('categorical', name)} makes classes "
            "of it."
        )
    elif len(tally) > 5 and zeros >= _MOSTLY_ZERO * tally.rows:
        message = (
            f"{name!r} is 0 in {share_of(zeros, tally.rows)} of the rows, so it mostly tells "
            "whether there is any. Add that as a column with "
            f"{indicator(name, 'any', '!= 0')}."
        )
    else:
        return None
    return Finding("indicator", name, message)


def _counts(field: Field, tally: Tally) -> dict[str, int]:
    """The rows of each class, for a category of a size that a person could have typed."""
    if field.kind != "category" or len(tally) > _MOST_SPELT:
        return {}
    return dict(zip(map(field.shown, tally.values), tally.counts.tolist(), strict=True))


def misspellings(field: Field, tally: Tally) -> Iterator[Finding]:
    name, counts = field.name, _counts(field, tally)
    if field.kind == "category" and (stray := find_unparsed_cell(field.cells)):
        row, kind = stray
        cell = str(field.cells.iloc[row])
        advice = "Fix that cell, and any others like it"
        if kind == "numbers" and is_number(cell):
            advice = f"If they are amounts, put {setting('kinds', name, toml_text('number'))}"
        yield Finding(
            "stray-text",
            name,
            f"{name!r} looks like {kind}, but {place_of(row, field.cells)} holds the text "
            f"{cell[:60]!r}, so it is taken as {count_of(len(tally), 'class')}. {advice}.",
        )
        return
    if groups := spelling_groups(counts):
        shown = "; ".join(listing(group, 4) for group in groups[:_MOST_NAMED])
        yield Finding(
            "spelling",
            name,
            f"{name!r} spells {count_of(len(groups), 'class')} in several ways"
            f"{', such as' if groups[_MOST_NAMED:] else ':'} {shown}. "
            "fit merges them, unless you pass --no-clean.",
        )
    if typos := list(likely_typos(counts).items()):
        named = typos[:_MOST_NAMED]
        shown = ", ".join(f"{a!r} ({count_of(counts[a])}) for {b!r}" for a, b in named)
        lines = " and ".join(f"{toml_text(a)} = {toml_text(b)}" for a, b in named)
        yield Finding(
            "typo",
            name,
            f"{name!r} may have {count_of(len(typos), 'typo')}"
            f"{', such as' if typos[_MOST_NAMED:] else ':'} {shown}. If so, put {lines} under "
            f"[merge.{toml_key(name)}] in --config.",
        )


def imbalance(target: Field, tally: Tally) -> Iterator[Finding]:
    counts = _counts(target, tally)
    for first, *others in spelling_groups(counts):
        counts[first] += sum(counts.pop(other) for other in others)
    if not 2 <= len(counts) <= tally.rows / 5:
        return
    rare, common = (pick(counts, key=counts.__getitem__) for pick in (min, max))
    least, most = counts[rare], counts[common]
    if most >= _IMBALANCE * least and most - least > 4 * (most + least) ** 0.5:
        metric = "average_precision" if len(counts) == 2 else "balanced_accuracy"
        yield Finding(
            "imbalance",
            target.name,
            f"The target {target.name!r} is imbalanced: {rare[:60]!r} has {count_of(least)} "
            f"({share_of(least, tally.rows)}). Always guessing {common[:60]!r} is right for "
            f"{share_of(most, tally.rows)}, so do not judge by accuracy. If the rare class "
            f"matters most, pass --metric {metric}.",
        )

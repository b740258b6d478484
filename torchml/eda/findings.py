"""What may be wrong with a table, in order of concern."""

from collections.abc import Iterable
from dataclasses import dataclass

# Each kind and its heading. The most serious come first.
HEADINGS = {
    "leak": "Columns that give the target away (leaks)",
    "impossible": "Impossible values",
    "stray-text": "Text among numbers or dates",
    "capped": "Capped values",
    "placeholder": "Numbers that stand for a missing value",
    "group": "Groups of rows",
    "duplicates": "Duplicates",
    "imbalance": "A rare class",
    "skew": "Skewed target",
    "typo": "Likely typos",
    "code": "Numbers that are codes",
    "spelling": "Spellings of one level",
    "id": "IDs",
    "constant": "Constant columns",
    "missing": "Missing values",
    "outliers": "Outliers",
    "indicator": "Numbers that say only yes or no",
}
# Unless the user acts on these, a model or its score may be wrong.
SERIOUS_KINDS = tuple(HEADINGS)[: list(HEADINGS).index("spelling")]


@dataclass(frozen=True)
class Finding:
    """One thing to know about a table.

    Attributes
    ----------
    kind : str
        Such as "leak", "capped" or "outliers".
    column : str or None
        None for a finding about whole rows.
    message : str
        What was found, and what to do about it.
    """

    kind: str
    column: str | None
    message: str


def by_severity(findings: Iterable[Finding], columns: list[str]) -> list[Finding]:
    """Sort findings by kind, and within a kind in the order of ``columns``."""
    kinds, indices = list(HEADINGS), {name: index for index, name in enumerate(columns)}
    return sorted(findings, key=lambda f: (kinds.index(f.kind), indices.get(f.column or "", -1)))

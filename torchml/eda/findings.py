"""What may be wrong with a table, in order of concern, and the words that findings share."""

import json
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from keyword import iskeyword

# Each kind and its heading. The gravest come first.
KINDS = {
    "leak": "Likely leak",
    "impossible": "Impossible values",
    "stray-text": "Stray text",
    "capped": "Capped values",
    "placeholder": "Placeholders",
    "group": "Groups of rows",
    "duplicates": "Duplicates",
    "imbalance": "Imbalance",
    "typo": "Likely typos",
    "code": "Numbers that are codes",
    "spelling": "Spellings of one class",
    "id": "IDs",
    "constant": "Constant columns",
    "missing": "Missing values",
    "outliers": "Outliers",
    "indicator": "Numbers that are indicators",
}
# Unless the user acts on these, a model or its score may be wrong.
GRAVE = tuple(KINDS)[: list(KINDS).index("spelling")]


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


def ranked(findings: Iterable[Finding], columns: list[str]) -> list[Finding]:
    """By kind, and within a kind in the order of ``columns``."""
    kinds, places = list(KINDS), {name: place for place, name in enumerate(columns)}
    return sorted(findings, key=lambda f: (kinds.index(f.kind), places.get(f.column or "", -1)))


def count_of(count: int, thing: str = "row") -> str:
    return (
        f"{count:,} {thing}{'es' if thing.endswith('s') else 's'}" if count != 1 else f"1 {thing}"
    )


def share_of(count: int, whole: int) -> str:
    """Never 0% for some, nor 100% for most."""
    share = count / whole
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def option(flag: str, column: str) -> str:
    """A command-line option as it can be pasted into a shell. Windows needs double quotes."""
    has_only_spaces = " " in column and re.fullmatch(r"[\w ./()-]+", column)
    return f'--{flag} "{column}"' if has_only_spaces else f"--{flag} {shlex.quote(column)}"


def toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_text(name)


def setting(table: str, key: str, value: str) -> str:
    """A line of the configuration file, and where it goes."""
    return f"{toml_key(key)} = {value} under [{table}] in --config"


def operand(column: str) -> str:
    return column if column.isidentifier() and not iskeyword(column) else f"`{column}`"


def condition(column: str, test: str) -> str:
    """A condition as the configuration file holds it."""
    return toml_text(f"{operand(column)} {test}")


def indicator(column: str, meaning: str, test: str) -> str:
    """The line that adds a condition on ``column`` as a column of its own."""
    name = re.sub(r"\W+", "_", f"{column}_{meaning}")
    return setting("indicators", name, condition(column, test))

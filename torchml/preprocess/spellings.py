"""Finding the levels that are spellings or typos of one category."""

import re
import unicodedata
from collections.abc import Mapping

NOT_APPLICABLE = "notapplicable"
_NOT_APPLICABLE = {"na", "#na", "notappl", "nonapplicable", "inapplicable", "doesnotapply"}
_DASHES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-") | {"\u2019": "'"}
)
_SEPARATORS = re.compile(r"[\s_\-.,/'\"():;]+")
# Shorter texts are often one edit apart by design, and longer ones are prose.
_MIN_TYPO_LENGTH, _MAX_TYPO_LENGTH = 5, 40
# How many times commoner the intended spelling must be: than a typo of a row or two, and than one
# that recurs.
_LONE_ROWS, _LONE_RATIO, _RECURRING_RATIO = 2, 5, 20
# A changed letter that recurs is a typo only if the two letters can sound alike.
_SOUND_ALIKE = ("aeiouy", "ckqsz", "mn", "dt", "bp", "fvw", "gj")


def spelling_key(text: str) -> str:
    """A key shared by texts that differ only in case, spacing or meaningless punctuation.

    >>> spelling_key("Shake Shingle") == spelling_key("shake-shingle")
    True
    >>> [spelling_key(text) for text in ("A+", "A-", "1.5", "<30", "N.A.")]
    ['a+', 'a-', '1.5', '<30', 'notapplicable']
    """
    plain = unicodedata.normalize("NFC", text).translate(_DASHES).casefold().strip()
    key = _SEPARATORS.sub(_meaningful_marks, plain) or plain
    is_sodium = text.strip() == "Na"
    return NOT_APPLICABLE if key in _NOT_APPLICABLE and not is_sodium else key


def _meaningful_marks(run: re.Match[str]) -> str:
    """What must stay of a run of separators: signs, and the marks in and around numbers."""
    before, after = run.string[: run.start()][-1:], run.string[run.end() :][:1]
    marks = "".join(run[0].split())
    if before.isdigit() and after.isdigit():
        return marks or " "
    if not after:
        return marks.strip(".,;:_" + ')"' * (not before.isdigit()))
    if not before:
        return marks if after.isdigit() else marks.strip('_("')
    if after.isdigit() and run[0][-2:] in (" -", "(-", "_-", " ."):
        return run[0][-1]
    return "-" if run[0][0] == "-" and len(run[0]) > 1 else ""  # as in "A- blood"


def spelling_groups(counts: Mapping[str, int]) -> list[list[str]]:
    """The categories that have several spellings, each with its commonest spelling first.

    ``counts`` gives the rows of each spelling.
    """
    groups: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
        groups.setdefault(spelling_key(text), []).append(text)
    return [group for group in groups.values() if len(group) > 1]


def likely_typos(counts: Mapping[str, int]) -> dict[str, str]:
    """Rare categories that are one edit from a common category, and that category.

    >>> likely_typos({"asphalt": 90, "ashpalt": 2, "metal": 40, "Zone 1": 50, "Zone 2": 1})
    {'ashpalt': 'asphalt'}
    """
    spellings: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        if _MIN_TYPO_LENGTH <= len(text) <= _MAX_TYPO_LENGTH:
            spellings.setdefault(spelling_key(text), []).append(text)
    rows = {key: sum(counts[text] for text in texts) for key, texts in spellings.items()}
    near: dict[str, list[str]] = {}
    for key in (key for key in spellings if rows[key] >= _LONE_RATIO):
        for shorter in _deletions(key):
            near.setdefault(shorter, []).append(key)
    typos = {}
    for key, (text, *_) in spellings.items() if near else ():
        common = {other for shorter in _deletions(key) for other in near.get(shorter, ())}
        is_lone = rows[key] <= _LONE_ROWS
        least = rows[key] * (_LONE_RATIO if is_lone else _RECURRING_RATIO)
        likely = (other for other in common if rows[other] >= least)
        meant = [other for other in likely if _is_one_edit(text, spellings[other][0], is_lone)]
        if len(meant) == 1:  # a category near several others is one of a series
            typos[text] = spellings[meant[0]][0]
    return typos


def _deletions(key: str) -> set[str]:
    return {key, *(key[:index] + key[index + 1 :] for index in range(len(key)))}


def _is_one_edit(one: str, other: str, is_lone: bool) -> bool:
    """Whether one letter was added, lost, changed or swapped. Codes differ like that by design."""
    if any(re.search(r"\d|[a-z][A-Z]|\b\w\b", text) for text in (one, other)):
        return False
    one, other = spelling_key(one), spelling_key(other)
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    if len(one) == len(other) == 1:
        return is_lone or any(one in near and other in near for near in _SOUND_ALIKE)
    is_swap = len(one) == 2 and one == other[::-1]
    return (one + other).isalpha() and (is_swap or len(one + other) == 1)

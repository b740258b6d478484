"""Finding the levels that are spellings or typos of one category."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain, compress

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
_LETTERS = re.compile(r"[^\W\d_]+")
# The distinct letters that make a word and not a code: in usual case, and in any, as in McDonald.
_WORD_LETTERS, _LONG_WORD_LETTERS = 3, 5
_SHORT_WORDS = {"no", "of", "off", "ok", "on", "up", "all"}
_SLIP_SHARE = 0.1  # the most of a level's rows that slips are taken to reach


def spelling_key(text: str) -> str:
    """A key shared by texts that differ only in case, spacing or meaningless punctuation.

    >>> spelling_key("Shake Shingle") == spelling_key("shake-shingle")
    True
    >>> [spelling_key(text) for text in ("A+", "A-", "1.5", "<30", "N.A.")]
    ['a+', 'a-', '1.5', '<30', 'notapplicable']
    """
    key, is_sodium = cased_key(text).casefold(), text.strip() == "Na"
    return NOT_APPLICABLE if key in _NOT_APPLICABLE and not is_sodium else key


def cased_key(text: str) -> str:
    """A key shared by texts that differ only in spacing or meaningless punctuation."""
    plain = unicodedata.normalize("NFC", text).translate(_DASHES).strip()
    return _SEPARATORS.sub(_meaningful_marks, plain) or plain


def _meaningful_marks(run: re.Match[str]) -> str:
    """What must stay of a run of separators: signs, and the marks in and around numbers."""
    start, end = run.span()
    before, after = run.string[max(0, start - 1) : start], run.string[end : end + 1]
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

    ``counts`` gives the rows of each spelling. The case of a word means nothing. That of a code or
    a unit does, unless the rest of the column shows it to be a slip.

    >>> spelling_groups({"tile": 9, "Tile": 8, "mW": 9, "MW": 1})
    [['tile', 'Tile']]
    """

    def commonest_first(texts: Iterable[str]) -> list[str]:
        return sorted(texts, key=lambda text: (-counts[text], len(text), text))

    has_codes = any(len(text) == 2 and text.isupper() and text != "NA" for text in counts)
    alike: dict[str, list[str]] = {}
    for text in commonest_first(counts):
        if not (has_codes and text.strip() == "NA"):  # as North America is, among regions
            alike.setdefault(spelling_key(text), []).append(text)
    groups = [alike.pop(NOT_APPLICABLE, [])]
    families = [_by_case(texts) for texts in alike.values() if len(texts) > 1]
    families, others = (
        [own for own in families if _differs_in_case(own) == wanted] for wanted in (True, False)
    )
    groups += chain.from_iterable(others)
    has_slips = any(len(group) > 1 for group in chain(groups, *families))
    for family, is_one in zip(families, _are_one(families, counts, has_slips), strict=True):
        groups += [commonest_first(chain.from_iterable(family))] if is_one else family
    return [group for group in groups if len(group) > 1]


def _by_case(texts: list[str]) -> list[list[str]]:
    """Split texts that share a key where their case differs, or their breaks: AB-C and A-BC."""
    found: dict[str, list[list[str]]] = {}
    for text in texts:
        same = found.setdefault(cased_key(text), [[]])
        one, other = _word_ends(text), _word_ends(same[0][0] if same[0] else text)
        if one <= other or other <= one:
            same[0].append(text)
        else:
            same.append([text])
    return list(chain.from_iterable(found.values()))


def _word_ends(text: str) -> set[int]:
    return set(accumulate(map(len, _LETTERS.findall(text))))


def _differs_in_case(family: list[list[str]]) -> bool:
    return 1 < len(family) == len({cased_key(group[0]) for group in family})


def _are_one(
    families: list[list[list[str]]], counts: Mapping[str, int], has_slips: bool
) -> list[bool]:
    """Whether each family of spellings, grouped by their case, is one category."""
    rows = [{group[0]: sum(map(counts.__getitem__, group)) for group in own} for own in families]
    worded = list(map(_is_wording, rows))
    codes = [own for own, is_word in zip(rows, worded, strict=True) if not is_word]
    if sum(not all(map(_has_usual_case, own)) for own in codes) > sum(worded):
        return [False] * len(rows)  # as in IDs of both cases, some of which look like words
    drift = sum(_minority(own) for own in compress(rows, worded)) / max(1, sum(counts.values()))
    slip_alike = len(codes) > 1 and all(map(_is_rarely_flipped, codes))  # as ny and ca might

    def has_slipped(code: dict[str, int]) -> bool:
        is_lone = _minority(code) == 1 < max(code.values()) and (has_slips or drift > 0)
        drifts_like_words = _minority(code) <= 2 * drift * sum(code.values())
        return all(map(_has_usual_case, code)) and (slip_alike or is_lone or drifts_like_words)

    return [is_word or has_slipped(own) for own, is_word in zip(rows, worded, strict=True)]


def _minority(rows: dict[str, int]) -> int:
    return sum(rows.values()) - max(rows.values())


def _is_rarely_flipped(rows: dict[str, int]) -> bool:
    is_flipped = all(text.islower() or text.isupper() for text in rows)
    return is_flipped and _minority(rows) <= _SLIP_SHARE * sum(rows.values())


def _is_wording(rows: dict[str, int]) -> bool:
    """Whether spellings with so many ``rows`` differ in the case of words, and not of a code."""
    first = max(rows, key=rows.__getitem__)
    for text in (text for text in rows if text != first):
        changed = set(_LETTERS.findall(first)) ^ set(_LETTERS.findall(text))
        letters = {part: len(set(part.lower())) for part in changed}
        if not any(
            n >= _WORD_LETTERS or part.lower() in _SHORT_WORDS for part, n in letters.items()
        ):
            return False
        unusual = (part for part in changed if not _has_usual_case(part))
        is_slip = rows[text] <= _LONE_ROWS and _has_usual_case(first)
        if not is_slip and any(letters[part] < _LONG_WORD_LETTERS for part in unusual):
            return False
    return True


def _has_usual_case(text: str) -> bool:
    """Whether each word is in lower, upper or title case, as mW and AaBb are not."""
    return all(
        word in (word.lower(), word.upper(), word.title()) for word in _LETTERS.findall(text)
    )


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

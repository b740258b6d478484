"""Splitting text into words, in any script, and lists into items."""

import re
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd
import torch

from torchml.base.data.device_table import FIRST_LEVEL
from torchml.core.sparse import Sparse
from torchml.table.schema import Column
from torchml.table.values import ITEM

_SEPARATORS = "|;,"
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
)
_FIRST_SYLLABLE = "\u0900"  # from here on, one character can be a whole word
_ASCII_WORD = re.compile(r"\w\w+")


@cache
def _word_pattern() -> re.Pattern[str]:
    # To Python, an accent or vowel sign that is a character of its own is no part of a word.
    marks = "".join(c for c in map(chr, range(0x300, 0x12000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}](?:[^\W{_UNSPACED}]|[{marks}])*)")


def folded(text: str) -> str:
    """``text`` in one case and one Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    """The words of two letters or more. A script without spaces gives each pair of characters."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    found = []
    for run, word in _word_pattern().findall(folded(text)):
        if run:
            found += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
        elif len(word) > 1 or word >= _FIRST_SYLLABLE:
            found.append(word)
    return found


def ngrams(text: str, analyzer: str, sizes: range) -> list[str]:
    """The runs of words or of characters in ``text`` that have one of the ``sizes``."""
    if analyzer == "word":
        tokens = words(text)
        spans = (tokens[at : at + size] for size in sizes for at in range(len(tokens) - size + 1))
        return tokens if sizes == range(1, 2) else list(map(" ".join, spans))
    pieces = folded(text).split()
    pieces = [" ".join(pieces)] if analyzer == "char" else [f" {piece} " for piece in pieces]
    return [p[at : at + size] for p in pieces for size in sizes for at in range(len(p) - size + 1)]


def separator_in(text: str) -> str:
    """The first of the usual separators that ``text`` holds, or "" for none."""
    return next((separator for separator in _SEPARATORS if separator in text), "")


def items(cell: str, separator: str) -> list[str]:
    """The distinct items of a list, of ``a|b``, or of a list as text: ``['a', 'b']``.

    An empty ``separator`` stands for any of the usual ones.
    """
    if cell.startswith(ITEM):
        parts = cell.split(ITEM)
    elif cell.startswith("[") and cell.endswith("]"):
        parts = [part.strip().strip("'\"") for part in cell[1:-1].split(",")]
    else:
        parts = cell.split(separator) if separator else re.split(f"[{_SEPARATORS}]", cell)
    return [part for part in dict.fromkeys(map(str.strip, parts)) if part]


@dataclass(frozen=True)
class Terms:
    """The terms of every level of a column, in the order of the text."""

    names: list[str]  # sorted
    term: torch.Tensor  # (T,) indices in ``names``
    slot: torch.Tensor  # (T,) the slot of the level that each is in
    counts: Sparse  # (slots, len(names))


def terms_of(
    column: Column, key: Hashable, split: Callable[[str], list[str]], device: torch.device
) -> Terms:
    """``split`` each level, once for all folds. ``key`` is equal where ``split`` does the same."""
    if (key, device) not in column.cache:
        tokenized = list(map(split, column.levels))
        term, names = pd.factorize(np.fromiter(chain.from_iterable(tokenized), object), sort=True)
        slot = np.repeat(FIRST_LEVEL + np.arange(len(tokenized)), list(map(len, tokenized)))
        slots, terms = (torch.as_tensor(own, dtype=torch.int64).to(device) for own in (slot, term))
        ones = torch.ones_like(terms, dtype=torch.float64)
        counts = Sparse.summed(slots, terms, ones, FIRST_LEVEL + len(tokenized), len(names))
        column.cache[key, device] = Terms(list(names), terms, slots, counts)
    return column.cache[key, device]


def renumbered(counts: Sparse, indices: np.ndarray, width: int) -> Sparse:
    """``counts`` with each column at its index among ``width``, or left out for -1."""
    columns = torch.as_tensor(indices, dtype=torch.int64).to(counts.device)[counts.columns]
    kept = (columns >= 0).nonzero()[:, 0]
    rows = counts.row_of_entries()[kept]
    return Sparse.summed(rows, columns[kept], counts.values[kept], len(counts), width)

"""Telling whether a column of text holds lists or free text."""

from itertools import chain

import numpy as np

from torchml.preprocess.text.tokenization import items, separator_in, words
from torchml.table.schema import Column
from torchml.table.values import ITEM

_MAX_SAMPLE = 2000  # the distinct cells that are examined
# Cells are lists if they hold this many items on average, and each item recurs this often.
_MIN_ITEMS_PER_CELL, _MIN_CELLS_PER_ITEM = 1.3, 2
# Cells of this many words are free text. Shorter ones are names or titles, which are categories
# if they recur, and text if a large share of the rows are distinct.
_PROSE_WORDS, _TITLE_WORDS, _DISTINCT_SHARE = 8, 3, 0.3


def text_encoder_for(column: Column, counts: np.ndarray, max_categories: int) -> str | None:
    """The name of the encoder for lists or for free text, if the column holds either.

    ``counts`` are the rows of each of the column's levels.
    """
    present = np.flatnonzero(counts)
    if column.numeric or not len(present):
        return None
    cells = [column.levels[level] for level in present[:: -(-len(present) // _MAX_SAMPLE)]]
    text = "".join(cells)
    separator = separator_in(text)
    found = list(chain.from_iterable(items(cell, separator) for cell in cells))
    distinct = len(set(found))
    enough = max(_MIN_ITEMS_PER_CELL * len(cells), _MIN_CELLS_PER_ITEM * distinct, 1)
    if ITEM in text or len(found) >= enough:
        return "multi-hot" if distinct <= max_categories else "tags"
    if len(present) <= max_categories:
        return None
    is_varied = len(present) >= _DISTINCT_SHARE * counts.sum()
    length = np.mean([len(words(cell)) for cell in cells])
    return "text" if length >= (_TITLE_WORDS if is_varied else _PROSE_WORDS) else None

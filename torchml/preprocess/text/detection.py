"""Telling from a column's cells how to encode it."""

from itertools import chain

import numpy as np

from torchml.base.data.device_table import FIRST_LEVEL
from torchml.preprocess.text.tokenization import items, separator_in, words
from torchml.table.schema import ITEM, Column

_MOST_READ = 2000
_LEAST_ROWS_TO_EMBED = 2000


def kind_of_cells(column: Column, counts: np.ndarray, most: int) -> str | None:
    """The encoder for lists or for free text, if the column holds either."""
    held, rows = np.flatnonzero(counts[FIRST_LEVEL:]), counts[FIRST_LEVEL:].sum()
    if column.numeric or not len(held):
        return None
    cells = [column.levels[level] for level in held[:: -(-len(held) // _MOST_READ)]]
    text = "".join(cells)
    separator = separator_in(text)
    found = list(chain.from_iterable(items(cell, separator) for cell in cells))
    distinct = len(set(found))
    if ITEM in text or len(found) >= max(1.3 * len(cells), 2 * distinct, 1):
        return "multi-hot" if distinct <= most else "tags"
    length = np.mean([len(words(cell)) for cell in cells]) if len(held) > most else 0
    # Titles and names that recur are IDs, unless they are long.
    return "text" if length >= 8 or (length >= 3 and len(held) >= 0.3 * rows) else None


def kind_of_levels(counts: np.ndarray, most: int, for_trees: bool) -> str:
    """The encoder for a category, given a target. Pooling is enough if it loses few rows."""
    sizes = np.sort(counts[FIRST_LEVEL:])[::-1]
    rows = sizes.sum()
    if sizes[:most].sum() >= 0.9 * rows or sizes[sizes > 1].sum() < 0.3 * rows:
        return "native"
    return "ids" if rows >= _LEAST_ROWS_TO_EMBED else "native" if for_trees else "target"

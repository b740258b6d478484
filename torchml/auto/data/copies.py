"""Finding the rows of a table that are copies, so that no split parts them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchml.auto.data.splits import Splitter, choose_splitter
from torchml.auto.data.table import LabeledTable
from torchml.base.data.copies import find_copies
from torchml.base.data.groups import Groups
from torchml.base.data.inputs import Target, holds_classes
from torchml.core.tensors import to_numpy
from torchml.core.warnings import DataWarning, LeakageWarning, warn
from torchml.preprocess.cleaning.duplicates import row_keys

_PROBED_ROWS = 1000  # in which most columns already repeat a value
# Training rows make way for the test rows that they copy only while this share of them is left.
_LEAST_KEPT = 0.2
_LEAST_TIMES = 15  # at which new rows appear, for the usual folds and a test set


def splitter_for(
    table: LabeledTable, target: Target, seed: int, dropped: Collection[str] = ()
) -> Splitter:
    """The table's splitter. It keeps copies together, whatever their IDs and ``dropped`` hold."""
    given = target, table.groups, table.time, seed
    copies = _copies(_as_frame(table.X).drop(columns=list(dropped)), table.y)
    splitter = choose_splitter(*given, copies)
    if copies is None:
        return splitter
    found = f"Rows that are copies of an earlier row: {len(copies) - copies.count:,}."
    if table.time is not None:
        plain = choose_splitter(*given)
        times, first_times = (len(np.unique(own.keys)) for own in (plain, splitter))
        if first_times < min(_LEAST_TIMES, times / 2):
            warn(
                f"{found} They recur over time, and too few later rows are new to test on, so the "
                "scores are for rows that were seen before. For new ones, split without the time.",
                LeakageWarning,
            )
            return plain
    warn(
        f"{found} Each stays on the same side of every split as its original, and counts as one "
        "more row. To count them once, drop them (--drop-duplicates, with --drop for any ID).",
        DataWarning,
    )
    return splitter


def rows_apart_from(test: LabeledTable, table: LabeledTable) -> np.ndarray:
    """The rows of ``table`` that may be trained on before ``test`` is scored."""
    frames = (_as_frame(own.X) for own in (table, test))
    X = pd.concat([own.set_axis(range(own.shape[1]), axis=1) for own in frames], ignore_index=True)
    copies, rows = _copies(X, pd.concat([table.y, test.y])), np.arange(len(table))
    if copies is None:
        return rows
    trained, tested = np.split(copies.codes, [len(table)])
    kept = rows[~np.isin(trained, tested)]
    found = f"Copies sit on both sides of a split (test rows: {np.isin(tested, trained).sum():,})"
    if len(kept) < _LEAST_KEPT * len(rows):
        warn(
            f"{found}, and too few training rows are without one. The test scores say nothing of "
            "new rows: give other test rows.",
            LeakageWarning,
        )
        return rows
    if left_out := len(rows) - len(kept):
        warn(f"{found}, so only the last fit uses those training rows: {left_out:,}.", DataWarning)
    return kept


def _as_frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X if isinstance(X, pd.DataFrame) else to_numpy(X), copy=False)


def _copies(X: pd.DataFrame, y: pd.Series) -> Groups | None:
    X = X.iloc[:, [not _only_names_rows(values) for _, values in X.items()]]
    if not X.shape[1] or len(pd.unique(row_keys(X))) == len(X):
        return None
    codes = [pd.factorize(_keys(own))[0].astype(np.int32) for _, own in X.items()]
    target = pd.factorize(y)[0]
    copies = find_copies(torch.from_numpy(np.stack(codes).T), target)
    return _without_whole_classes(copies, target) if copies and holds_classes(y) else copies


def _keys(cells: pd.Series) -> np.ndarray:
    """Values that are equal for equal cells. Numbers need no hashing."""
    is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biu"
    return cells.to_numpy() if is_plain else row_keys(cells.to_frame())


def _without_whole_classes(copies: Groups, classes: np.ndarray) -> Groups | None:
    """``copies`` but for those that are most of their class, which then could not be learned."""
    codes = copies.codes
    is_class = 2 * np.bincount(codes)[codes] > np.bincount(classes)[classes]
    kept = Groups(pd.factorize(np.where(is_class, -1 - np.arange(len(codes)), codes))[0])
    return kept if kept.count < len(kept) else None


def _only_names_rows(values: pd.Series) -> bool:
    """Whether no value repeats and none is a measurement, as with an ID or the time of loading."""

    def is_distinct(cells: pd.Series) -> bool:
        if cells.dtype.kind == "f" and (cells != cells.round()).any():
            return False
        return len(pd.unique(_keys(cells))) == len(cells)

    return is_distinct(values.iloc[:_PROBED_ROWS].dropna()) and is_distinct(values.dropna())

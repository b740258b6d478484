"""Finding the rows that repeat an earlier one."""

import numpy as np
import pandas as pd

from torchml.table.schema import Column, columns_of


def row_keys(frame: pd.DataFrame) -> np.ndarray:
    """A number (N,) that is equal for rows with equal cells."""
    keys = np.zeros(len(frame), np.uint64)
    for count, values in enumerate(columns_of(frame)):
        if count in (2, 8, 32, 128) and len(pd.unique(keys)) == len(keys):
            break  # further columns cannot make rows equal
        if values.dtype.kind in "biuf" and isinstance(values.dtype, np.dtype):
            cells = values.to_numpy()
            cells = (
                np.where(cells == cells, cells + 0, np.nan) if cells.dtype.kind == "f" else cells
            )
        else:
            try:
                cells = pd.factorize(values)[0]
            except (TypeError, NotImplementedError):  # lists
                cells = Column.learn(str(values.name), values, kind="category").read(values)
        keys = pd.util.hash_array(keys) ^ pd.util.hash_array(cells) * np.uint64(3) + np.uint64(1)
    return keys


def repeated_rows(frame: pd.DataFrame) -> np.ndarray:
    """Whether each row repeats an earlier one."""
    return pd.Series(row_keys(frame)).duplicated().to_numpy()

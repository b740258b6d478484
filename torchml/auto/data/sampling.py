"""A sample of rows in which no class is lost."""

import numpy as np
import pandas as pd


def with_rare_classes(
    order: np.ndarray, classes: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` rows that are earliest in their class, and how many rows each stands for."""
    codes = classes[order].astype(np.int64)
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    kept = np.argsort(turns, kind="stable")[:count]
    return order[kept], np.bincount(codes)[codes[kept]] / np.bincount(codes[kept])[codes[kept]]

"""Whether scores on the same folds differ by more than chance."""

import numpy as np
import pandas as pd
from scipy import stats

_LEVEL = 0.05


def fold_variance(pieces: np.ndarray) -> np.ndarray:
    """The variance of a fold's score, from scores (..., F, P) whose mean over P is the fold's.

    A few folds may agree by luck, and their pieces then show the noise that they hide.
    """
    pooled = pieces.var((-2, -1), ddof=1) / pieces.shape[-1]
    return np.maximum(pieces.mean(-1).var(-1, ddof=1), pooled)


def corrected_differences(differences: np.ndarray, test_over_train: float) -> pd.DataFrame:
    """For M comparisons on F folds (M, F): the mean, its interval and its adjusted p-value.

    The variance is Nadeau and Bengio's, since folds share training rows. The p-values are Holm's,
    and each interval has the level at which his procedure tested it, so it leaves out zero just
    where the difference is significant. Each fold may come in pieces (M, F, P).
    """
    pieces = np.atleast_3d(differences)
    (count, folds, _), mean, freedom = pieces.shape, pieces.mean((1, 2)), pieces[0].size - 1
    error = np.sqrt((1 / folds + test_over_train) * fold_variance(pieces))
    with np.errstate(divide="ignore", invalid="ignore"):
        p = np.nan_to_num(2 * stats.t.sf(np.abs(mean / error), freedom), nan=1)
    order, adjusted, tested_with = np.argsort(p, kind="stable"), np.empty(count), np.empty(count)
    remaining = np.arange(count, 0, -1)
    adjusted[order] = np.maximum.accumulate(p[order] * remaining).clip(max=1)
    tested_with[order] = np.maximum(remaining, count - (adjusted < _LEVEL).sum())
    margin = error * stats.t.isf(_LEVEL / 2 / tested_with, freedom)
    columns = {"difference": mean, "low": mean - margin, "high": mean + margin}
    return pd.DataFrame(columns | {"p_value": adjusted, "significant": adjusted < _LEVEL})

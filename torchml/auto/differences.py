"""Whether scores on the same folds differ by more than chance."""

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05


def corrected_differences(differences: np.ndarray, test_over_train: float) -> pd.DataFrame:
    """For M comparisons on F folds (M, F): the mean, its interval and its adjusted p-value.

    The variance is Nadeau and Bengio's, since folds share training rows. The p-values are Holm's,
    and each interval has the level at which his procedure tested it, so it leaves out zero just
    where the difference is significant.
    """
    count, folds = differences.shape
    mean = differences.mean(1)
    error = np.sqrt((1 / folds + test_over_train) * differences.var(1, ddof=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        p = np.nan_to_num(2 * stats.t.sf(np.abs(mean / error), folds - 1), nan=1)
    order, adjusted, rivals = np.argsort(p, kind="stable"), np.empty(count), np.empty(count)
    left = np.arange(count, 0, -1)
    adjusted[order] = np.maximum.accumulate(p[order] * left).clip(max=1)
    rivals[order] = np.maximum(left, count - (adjusted < LEVEL).sum())
    margin = error * stats.t.isf(LEVEL / 2 / rivals, folds - 1)
    columns = {"difference": mean, "low": mean - margin, "high": mean + margin}
    return pd.DataFrame(columns | {"p_value": adjusted, "significant": adjusted < LEVEL})

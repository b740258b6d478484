"""Prediction intervals from the errors on rows that a model did not see."""

import math
from typing import Any

import numpy as np

from torchml.core.errors import InputError, check_number
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, read_weights

_ROUNDING = 1e-12  # 0.9 * 10 / 9 must not come out above 1


def conformal_margin(residuals: Any, level: float, weights: Any = None) -> float:
    """The size that a new row's residual stays within, with a probability of at least ``level``.

    Of n absolute residuals it is the ``ceil((n + 1) * level)``-th smallest. Only the proportions
    of ``weights`` count: n is then the effective number of rows, ``sum(w)**2 / sum(w**2)``.

    Examples
    --------
    >>> conformal_margin([1, -2, 3, -4, 5, -6, 7, -8, 9], 0.8)
    8.0
    """
    check_number("level", level, 0, 1, "()")
    sizes = np.abs(to_numpy(as_vector("residuals", residuals)).astype(np.float64))
    if np.isnan(sizes).any():
        raise InputError(f"residuals holds NaN in row {int(np.isnan(sizes).argmax())}.")
    shares = read_weights(weights, len(sizes), "weights")
    shares = shares / shares.max(initial=0)
    rows = shares.sum() ** 2 / np.square(shares).sum() if len(sizes) else 0
    needed = level / (1 - level) * (1 - _ROUNDING)
    if rows < needed:
        counted = "" if weights is None else ", allowing for their weights"
        raise InputError(
            f"An interval at level {level:g} needs at least {math.ceil(needed):,} calibration "
            f"rows, but there are {int(rows):,}{counted}. Lower the level, or give more rows."
        )
    order = sizes.argsort()
    below = shares[order].cumsum()
    wanted = below[-1] * min(1, level * (1 + 1 / rows)) * (1 - _ROUNDING)
    return float(sizes[order[np.searchsorted(below, wanted)]])

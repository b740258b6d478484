"""Telling when a target is better learned as its logarithm."""

import numpy as np

_LEAST_ROWS = 20
# As multiples of the median: the greatest value, and the ninth decile, which an outlier leaves be.
_LEAST_MAXIMUM, _LEAST_DECILE = 50, 3


def log_target_advice(values: np.ndarray, name: str | None = None) -> str | None:
    """What to say of a target that is never negative and spans orders of magnitude."""
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if len(positive) < _LEAST_ROWS or values.min() < 0:
        return None
    median, decile, greatest = np.quantile(positive, [0.5, 0.9, 1])
    if greatest < _LEAST_MAXIMUM * median or decile < _LEAST_DECILE * median:
        return None
    target = "The target" if name is None else f"The target {name!r}"
    return (
        f"{target} is heavily skewed: its greatest value is about "
        f"{float(f'{greatest / median:.2g}'):,.0f} times a typical one, so a few rows decide the "
        "fit and the scores. Pass --log-target (log_target=True in Python)."
    )

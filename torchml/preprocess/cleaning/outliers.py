"""Finding the numbers that lie far from the rest of their column."""

import math

import numpy as np

HUGE = 1e150  # past this a number cannot be squared, so it counts as infinite
_MIN_ROWS, _MIN_DISTINCT = 20, 10  # with fewer, the deciles say too little
_MAX_SAMPLE = 100_000  # enough to estimate the deciles


def fences(numbers: np.ndarray) -> tuple[float, float]:
    """The values beyond which a number is an outlier.

    Each lies past the outer decile by three times that decile's distance from the median,
    which is five standard deviations of a normal distribution. The tails of amounts are long by
    nature, so theirs must be as far out in ratio too. A crowd of zeros is left out.
    """
    rows = len(numbers)
    if rows > _MAX_SAMPLE:
        numbers = numbers[np.random.default_rng(0).integers(rows, size=_MAX_SAMPLE)]
    numbers = numbers[np.isfinite(numbers)]
    lowest = -np.inf
    if len(numbers) and np.mean(numbers == 0) > 0.1:
        numbers, lowest = numbers[numbers != 0], 0.0
    if len(numbers) < _MIN_ROWS or len(np.unique(numbers)) < _MIN_DISTINCT:
        return -np.inf, np.inf
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9]).tolist()
    if low == high:
        return -np.inf, np.inf
    # Few rows give the deciles only roughly, and many rows reach further by chance.
    reach = 3 + 15 / len(numbers) ** 0.5 + max(0, math.log10(rows) - 4) / 2
    below, above = (max(spread, (high - low) / 2) for spread in (middle - low, high - middle))
    least, most = low - reach * below, high + reach * above
    if low > 0:
        most = max(most, high * min(high / middle, 1e9) ** reach)
    return float(min(least, lowest) if lowest == 0 else least), float(max(most, lowest))


def outliers(numbers: np.ndarray) -> np.ndarray:
    """Whether each of ``numbers`` lies beyond the ``fences``."""
    low, high = fences(numbers)
    return (numbers < low) | (numbers > high)

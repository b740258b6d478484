"""Gains and lift: what the rows with the highest predictions really hold."""

from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd

from torchml.auto.diagnostics.outcomes import Outcomes, Quantity
from torchml.core.records import storable

_BANDS, _LEAST_ROWS_A_BAND = 10, 5
_MOST_QUANTITIES = 20  # of many classes, the commonest get a table


@storable
@dataclass(frozen=True)
class Band:
    """One of the equal parts of the rows, which are sorted from the highest prediction down."""

    of: str  # the target, or the class
    top: float  # the share of the rows that are in this band or above it
    predicted: float  # its mean
    actual: float
    # These three are NaN for a target that can be negative.
    lift: float  # its actual mean over that of all rows
    gain: float  # the share of the actual total that is in this band or above it
    cumulative_lift: float


def gains_table(outcomes: Outcomes) -> list[Band]:
    """The bands of each target or class. Rows count by their weight and exposure."""
    count, quantities = min(_BANDS, len(outcomes) // _LEAST_ROWS_A_BAND), outcomes.quantities()
    if len(quantities) > _MOST_QUANTITIES and outcomes.is_classes:
        quantities = sorted(quantities, key=lambda own: -own.actual.sum())[:_MOST_QUANTITIES]
    return [band for own in quantities if count > 1 for band in _bands(own, outcomes.sizes, count)]


def _bands(quantity: Quantity, sizes: np.ndarray, count: int) -> list[Band]:
    # Rows with equal predictions are shared among the bands in proportion.
    rank = np.unique(-quantity.predicted, return_inverse=True)[1]
    shares, tops = sizes / sizes.sum(), np.linspace(0, 1, count + 1)
    above, predicted, actual = (
        np.r_[0, np.bincount(rank, shares * own).cumsum()]
        for own in (1, quantity.predicted, quantity.actual)
    )
    predicted, actual = (np.interp(tops, above, own) for own in (predicted, actual))
    total = actual[-1] if actual[-1] > 0 and quantity.actual.min() >= 0 else np.nan
    means, gains = count * np.diff(actual), actual[1:] / total
    columns = tops[1:].round(6), count * np.diff(predicted), means, means / total, gains
    rows = np.column_stack([*columns, gains / tops[1:]]).tolist()
    return [Band(quantity.name, *row) for row in rows]


def gains_frame(bands: list[Band]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, bands), columns=[own.name for own in fields(Band)])

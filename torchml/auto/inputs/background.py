"""A few made-up rows that stand for the training table when a prediction is explained.

Each column holds even quantiles of its training cells. They are put in an order that gives the
columns the table's rank correlations (after Iman and Conover, 1982). So the rows come from those
two summaries alone, and none is a training row but by chance.
"""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from torchml.auto.inputs.columns import InputColumn
from torchml.core.records import storable
from torchml.table.schema import Column

_MOST_ROWS, _LEAST_ROWS_EACH = 64, 3  # made up; and the training rows that each stands for
_MOST_DISCRETE = 32  # a column with no more values keeps them, where others get means of ranges
_LEAST_TEXT_ROWS = 5  # a rarer text could be somebody's own words
# The rows that the correlations are taken from. The second is for a table that is wider than that.
_CORRELATED_ROWS, _FEWER_ROWS = 2000, 400
_DRAWS, _MOST_DRAWN_COLUMNS = 8, 150  # a wider table gets one draw
_CORRECTIONS = 3  # of the correlations, which ties weaken when the quantiles are put in order


@storable
@dataclass(frozen=True)
class Background:
    """The cells of B made-up rows, by column: numbers, seconds, or levels with None for a gap."""

    cells: dict[str, np.ndarray]
    earlier: dict[str, np.ndarray]  # the built features that come from other rows, such as lags

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The rows of all ``parts``, one below the other."""
        each = zip(*((own.cells, own.earlier) for own in parts), strict=True)
        return cls(
            *({k: np.concatenate([own[k] for own in all_]) for k in all_[0]} for all_ in each)
        )

    def frame(self, columns: Iterable[Column]) -> pd.DataFrame:
        """The rows as a table that a model with these ``columns`` can predict."""
        return pd.DataFrame({own.name: _typed(self.cells[own.name], own) for own in columns})


def draw_backgrounds(
    inputs: list[InputColumn], earlier: list[InputColumn], target: np.ndarray, weights: np.ndarray
) -> list[Background]:
    """A few backgrounds for some training rows. ``target`` (N,) only puts levels in order."""
    count, columns = min(_MOST_ROWS, max(1, len(weights) // _LEAST_ROWS_EACH)), inputs + earlier
    keys = [_sort_keys(column, target, count) for column in columns]
    quantiles = [_quantiles(*pair, weights, count) for pair in zip(columns, keys, strict=True)]
    most = _FEWER_ROWS if len(columns) > _FEWER_ROWS else _CORRELATED_ROWS
    step = -(-len(weights) // most)
    ranks = _standard_ranks(np.stack([own[::step] for own in keys], 1))
    sorted_ranks, drawn = _standard_ranks(np.stack([own for own, _ in quantiles], 1)), []
    for seed in range(_DRAWS if len(columns) <= _MOST_DRAWN_COLUMNS else 1):
        orders = _correlated_order(ranks, sorted_ranks, seed).T
        parts = zip(columns, quantiles, orders, strict=True)
        named = [(column.name, cells[order]) for column, (_, cells), order in parts]
        drawn.append(Background(dict(named[: len(inputs)]), dict(named[len(inputs) :])))
    return drawn


def _sort_keys(column: InputColumn, target: np.ndarray, count: int) -> np.ndarray:
    """What the cells are sorted by: a number's value, or a level's rank by its mean target."""
    if not column.has_levels:
        return np.where(np.isfinite(column.values), column.values, -np.inf)
    counts, is_known = column.counts(), ~np.isnan(column.values)
    sums = np.bincount(column.values[is_known].astype(np.int64), target[is_known], len(counts))
    ranks = rankdata(sums / counts.clip(1), "ordinal").astype(float)
    if column.kind == "text":
        ranks[counts < max(_LEAST_TEXT_ROWS, len(target) / count)] = -np.inf
    return column.per_row(ranks, -np.inf)


def _quantiles(
    column: InputColumn, keys: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sort keys and the cells of ``count`` even quantiles, of which the gaps are the first."""
    order = keys.argsort()
    below = weights[order].cumsum()
    rows = order[below.searchsorted((np.arange(count) + 0.5) * below[-1] / count)]
    is_known = keys[rows] > -np.inf
    if column.has_levels:
        levels = column.take(rows).per_row(np.array(column.levels, object), None)
        return keys[rows], np.where(is_known, levels, None)  # type: ignore[call-overload]
    cells, known = np.where(is_known, keys[rows], np.nan), order[keys[order] > -np.inf]
    values = keys[known]
    if column.kind == "number" and is_known.any() and len(np.unique(values)) > _MOST_DISCRETE:
        # Means of ranges keep the column's own mean, however long its tail is.
        below = np.r_[0, weights[known].cumsum()]
        bounds = np.linspace(0, below[-1], is_known.sum() + 1)
        sums = np.interp(bounds, below, np.r_[0, (weights[known] * values).cumsum()])
        least, most = (
            values[(below.searchsorted(own, side) - 1).clip(0, len(values) - 1)]
            for own, side in ((bounds[:-1], "right"), (bounds[1:], "left"))
        )
        cells[is_known] = (np.diff(sums) / np.diff(bounds)).clip(least, most)  # ties stay exact
    return keys[rows], cells


def _standard_ranks(keys: np.ndarray) -> np.ndarray:
    """Each column's ranks, centred and of length 1, so that their products are correlations."""
    ranks = rankdata(keys, axis=0) - (len(keys) + 1) / 2
    return ranks / np.linalg.norm(ranks, axis=0).clip(1e-300)


def _correlated_order(ranks: np.ndarray, sorted_ranks: np.ndarray, seed: int) -> np.ndarray:
    """An order (B, D) for each column of ``sorted_ranks`` that correlates them like ``ranks``."""
    (count, width), random = sorted_ranks.shape, np.random.default_rng(seed)
    axes = np.linalg.qr(np.c_[np.ones(count), random.normal(size=(count, count - 1))])[0][:, 1:]
    ties = 1e-9 * random.normal(size=(count, width))

    def order_by(factors: np.ndarray) -> np.ndarray:
        return (axes[:, : len(factors)] @ factors + ties).argsort(0).argsort(0)

    if width > _FEWER_ROWS:
        return order_by(np.linalg.eigh(ranks @ ranks.T)[1].T[::-1][: count - 1] @ ranks)
    wanted = asked = ranks.T @ ranks
    tried = []
    for _ in range(1 + _CORRECTIONS):
        sizes, directions = np.linalg.eigh(asked)
        order = order_by((directions * np.sqrt(sizes.clip(0))).T[::-1][: count - 1])
        got = np.take_along_axis(sorted_ranks, order, 0)
        tried.append((np.linalg.norm(miss := wanted - got.T @ got), order))
        asked = asked + miss / 2
    return min(tried, key=lambda pair: pair[0])[1]


def _typed(cells: np.ndarray, column: Column) -> Any:
    if column.kind != "date":
        return pd.to_numeric(cells) if column.numeric else cells
    times, clock = pd.to_datetime(cells, unit="s"), column.clock
    if clock and clock.offsets:
        return times.tz_localize(datetime.timezone(datetime.timedelta(seconds=clock.offsets[0])))
    return times.tz_localize("UTC").tz_convert(clock.zone) if clock and clock.zone else times

"""Which of the table's columns the winner leans on, and how its predictions follow them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.auto.data.experiment import Setting
from torchml.auto.ensemble.thresholds import decided
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table, take
from torchml.base.looping import predict_rows
from torchml.base.problem import Problem
from torchml.core.devices import device_of, resolve_device
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics.user_function import UserFunction
from torchml.preprocess.compose.blocks import TEXT_ENCODERS
from torchml.table.schema import Schema

_MOST_RANKED = 15
# A wider table is first shuffled in blocks of columns, of which the best quarter go on.
_MOST_SINGLY, _BLOCKS = 128, 64
# How many rows may be predicted in all: more for a long table, whose search is long too.
_PREDICTIONS_A_ROW, _PREDICTIONS, _MOST_CELLS = 20, (45_000, 400_000), 3 * 10**7
_LEAST_ROWS, _MOST_ROWS, _CELLS_AT_ONCE = 100, 5000, 2**20
_MOST_TRACED, _TRACED_ROWS, _GRID, _MOST_LEVELS, _MOST_CLASSES = 6, 120, 12, 8, 3


class TooSlowError(Exception):
    pass


def influence(
    setting: Setting, members: list[tuple[float, Any]], held: Problem, threshold: float | None,
    seconds: float,
) -> dict[str, Any]:  # fmt: skip
    """Permutation importance and partial dependence on the rows ``held``, within ``seconds``.

    ``members`` are the winner's fitted pipelines, with their shares. None has seen those rows.
    """
    width, end = setting.placed.X.shape[1], monotonic() + seconds
    budget = int(
        min(np.clip(_PREDICTIONS_A_ROW * len(setting.train), *_PREDICTIONS), _MOST_CELLS / width)
    )
    trials = min(width, 2 * _MOST_SINGLY) + 2 * min(width, _MOST_RANKED)
    rows = min(len(held.y), _MOST_ROWS, max(_LEAST_ROWS, budget // trials))
    shuffles = 5 if 2 * rows * trials <= budget else 3
    if rows > _LEAST_ROWS:
        with suppress(TooSlowError):  # half the time is kept for a try on fewer rows
            half = end - seconds / 2
            return _Probe(setting, members, held, threshold, rows, half).findings(shuffles)
        rows, shuffles = _LEAST_ROWS, 3
    return _Probe(setting, members, held, threshold, rows, end).findings(shuffles)


class _Probe:
    """Predicts for altered copies of a sample of the held-out rows, many copies to a call."""

    def __init__(
        self, setting: Setting, members: list[tuple[float, Any]], held: Problem,
        threshold: float | None, count: int, end: float,
    ) -> None:  # fmt: skip
        assert held.target is not None
        self._setting, self._members, self._held = setting, members, held
        self._threshold, self._end = threshold, end
        self._random, self._encoder = np.random.default_rng(0), members[0][1][0]
        order = self._random.permutation(len(held.y))
        weights = np.ones(len(order)) if held.weights is None else held.weights
        # Shuffled cells and the traced rows come from the plain sample. The other is scored.
        plain, scored, factors = order[:count], order[:count], np.ones(1)
        if held.target.class_count and not isinstance(setting.metrics[0].formula, UserFunction):
            scored, factors = _with_rare_classes(order, held.target.values, count)
        self._device = resolve_device(self._encoder.device)
        self._known = DeviceTable.of(take(setting.placed.X, setting.train[:1]), self._device)
        self._table = self._read(take(as_table(held.X), np.r_[scored, plain]))
        self._scored, self._plain = self._table.values.split([len(scored), len(plain)])
        self._unshuffled = self._predict(self._scored)
        self._truth, self._weights, self._plain_weights = (
            to_tensor(own, self._unshuffled.device)
            for own in (held.target.values[scored], weights[scored] * factors, weights[plain])
        )

    def _read(self, rows: Any) -> DeviceTable:
        """``rows`` as the training rows were read but with their own levels alone."""
        if isinstance(rows, DeviceTable):
            schema = rows.own_schema()
            return DeviceTable(rows.read_by(schema), schema)
        if isinstance(rows, Tensor) and self._known.schema is None:
            return DeviceTable.of(rows, self._device)
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(to_numpy(rows))
        known = self._known.schema or Schema(self._known.columns, named=False)
        texts = {p: replace(known.columns[p], kind="text") for p in known.indices("category")}
        schema = known.with_columns(texts).with_texts_of(frame)
        return DeviceTable(
            to_tensor(schema.read(frame), self._device), self._known.schema and schema
        )

    def findings(self, shuffles: int) -> dict[str, Any]:
        base = self._score(self._unshuffled[None])[0]
        if not np.isfinite(base):
            raise ArithmeticError(f"{self._setting.metrics[0].name} is undefined on these rows")
        places = np.arange(self._table.shape[1])
        while len(places) > _MOST_SINGLY:
            blocks = np.array_split(places, _BLOCKS)
            best = np.argsort(self._scores(blocks), kind="stable")[: _BLOCKS // 4]
            places = np.concatenate([blocks[block] for block in sorted(best)])
        first = self._scores(places[:, None])
        best = np.argsort(first, kind="stable")[:_MOST_RANKED]
        more = self._scores(places[best].repeat(shuffles - 1)[:, None]).reshape(len(best), -1)
        falls = base - np.column_stack([first[best], more])
        order = np.argsort(-falls.mean(1), kind="stable")
        places, falls, columns = places[best][order].tolist(), falls[order], self._known.columns
        matter = (place for place, own in zip(places, falls, strict=True) if own.mean() > 0)
        grids = [(place, grid) for place in matter if len(grid := self._grid(place)) > 1]
        try:
            traces = self._traces(grids[:_MOST_TRACED])
        except TooSlowError:
            traces = None
        return {
            "rows": len(self._scored),
            "width": len(columns),
            "names": [columns[place].name for place in places],
            "falls": falls,
            "traces": traces,  # None if there was no time
        }

    def _scores(self, shuffled: Any) -> np.ndarray:
        """The signed score with each set of columns in ``shuffled`` dealt to other rows."""

        def alter(copy: Tensor, trial: int) -> None:
            places, order = list(shuffled[trial]), self._random.permutation(len(copy))
            copy[:, places] = self._plain[:, places][to_tensor(order, self._device)]

        outputs = self._outputs(self._scored, self._unshuffled, alter, len(shuffled))
        return np.concatenate(list(map(self._score, outputs)))

    def _score(self, outputs: Tensor) -> np.ndarray:
        if self._threshold is not None:
            outputs = decided(outputs, self._setting.positive, self._threshold)
        return to_numpy(self._setting.scorers[0](self._truth[None], outputs, self._weights[None]))

    def _grid(self, place: int) -> np.ndarray:
        """The values at which to trace a column. Free text and lists have none."""
        column, cells = self._table.columns[place], to_numpy(self._plain[:, place])
        distinct, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
        if self._encoder.encoders_.get(column.name) in TEXT_ENCODERS:
            return distinct[:0]
        if column.kind == "category":
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            return distinct[commonest[counts[commonest] > 1]]
        if len(distinct) <= _GRID:
            return distinct
        shares = np.linspace(0.02, 0.98, _GRID)
        grid = np.unique(np.quantile(distinct.repeat(counts), shares))
        return grid if len(grid) > 2 else np.quantile(distinct, shares)

    def _traces(self, grids: list[tuple[int, np.ndarray]]) -> list[dict[str, Any]]:
        """The mean prediction, with every row's cell in one column set to each value in turn."""
        settings = [(place, value) for place, grid in grids for value in grid.tolist()]
        rows, weights = self._plain[:_TRACED_ROWS], self._plain_weights[:_TRACED_ROWS]

        def alter(copy: Tensor, trial: int) -> None:
            copy[:, settings[trial][0]] = settings[trial][1]

        scale = self._setting.posed.scale
        means = (
            own
            for output in self._outputs(rows, self._predict(rows), alter, len(settings))
            for own in to_numpy(weights @ (scale.back(output) if scale else output) / weights.sum())
        )
        return [
            self._trace(place, grid, np.stack([next(means) for _ in grid])) for place, grid in grids
        ]

    def _trace(self, place: int, grid: np.ndarray, means: np.ndarray) -> dict[str, Any]:
        """Of ``means`` (values, K), many classes keep those whose probability moves most."""
        column, shown = self._table.columns[place], [self._setting.positive]
        if means.shape[1] != 2:
            shown = sorted(np.argsort(-np.ptp(means, axis=0))[:_MOST_CLASSES].tolist())
        is_category = column.kind == "category"
        return {
            "name": self._known.columns[place].name,
            "kind": column.kind,
            "values": [column.levels[int(code)] for code in grid] if is_category else grid,
            "outputs": shown,
            "means": means.T[shown],
        }

    def _predict(self, values: Tensor) -> Any:
        start, table = monotonic(), replace(self._table, values=values)
        output: Any = 0
        for share, member in self._members:
            encoded = member[0].transform(table)
            # Given a tensor, a model leaves its predictions on the device.
            problem = replace(
                self._held, X=encoded.values if isinstance(encoded, DeviceTable) else encoded
            )
            output += share * to_tensor(predict_rows(member[1], problem, None), device_of(values))
        self._seconds_a_row = max(1e-9, (monotonic() - start) / len(values))
        return output

    def _outputs(
        self, rows: Tensor, usual: Tensor, alter: Callable[[Tensor, int], None], count: int
    ) -> Iterator[Tensor]:
        """Predictions (copies, N, K) for ``count`` altered copies of ``rows``.

        A row that stays as it was keeps its ``usual`` prediction. It stops once it will be late.
        """
        start, done = monotonic(), 0
        most = _CELLS_AT_ONCE // (len(rows) * max(32, rows.shape[1]))
        # No call takes much longer than this. Less is mostly overhead, and foretells nothing.
        stretch = (self._end - start) / 10
        while done < count:
            spent = monotonic() - start
            foreseen = spent * count / done if done and spent > stretch else spent
            if start + foreseen > self._end:
                raise TooSlowError
            affordable = int(stretch / self._seconds_a_row / len(rows))
            size = max(1, min(affordable, most, count - done))
            copies, outputs = rows.repeat(size, 1, 1), usual.repeat(size, 1, 1)
            for trial, copy in enumerate(copies, done):
                alter(copy, trial)
            differs = ((copies != rows) & ~(copies.isnan() & rows.isnan())).any(2)
            if differs.any():
                outputs[differs.to(outputs.device)] = self._predict(copies[differs])
            yield outputs
            done += size


def _with_rare_classes(
    order: np.ndarray, classes: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` rows that are earliest in their class, and how many rows each stands for."""
    codes = classes[order].astype(np.int64)
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    kept = np.argsort(turns, kind="stable")[:count]
    return order[kept], np.bincount(codes)[codes[kept]] / np.bincount(codes[kept])[codes[kept]]

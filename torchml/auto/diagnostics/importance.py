"""Which of the table's columns the winner depends on, and how its predictions follow them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.data.sampling import with_rare_classes
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.inputs.columns import dense_frame, with_own_levels
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table, take
from torchml.base.engine import Dataset, score_batch
from torchml.core.devices import resolve_device
from torchml.core.records import storable
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics.user_function import UserFunction
from torchml.preprocess.compose.recipes import TEXT_ENCODERS
from torchml.selection.importance import CopyPredictor, Replacement
from torchml.table.schema import Schema

_MOST_RANKED = 15
# A wider table is first shuffled in blocks of columns, of which the best quarter go on.
_MOST_SINGLY, _BLOCKS = 128, 64
# The rows that may be predicted in all go by the effort, and by the table's size within these.
_TRAINING_ROWS, _MOST_CELLS = (3000, 40_000), 3 * 10**7
_LEAST_ROWS, _MOST_ROWS = 100, 5000
# Partial dependence: for how many columns, on how many rows, and at how many values.
_MOST_EFFECTS, _EFFECT_ROWS, _GRID, _MOST_LEVELS, _MOST_CLASSES = 6, 120, 12, 8, 3


@storable
@dataclass(frozen=True)
class PartialDependence:
    """The mean prediction when every row's cell in one column is set to each of ``values``."""

    name: str
    kind: str
    values: Any  # numbers, or the levels of a category
    outputs: list[int]  # the classes that ``means`` has
    means: np.ndarray  # (outputs, values)


@storable
@dataclass(frozen=True)
class ColumnImportance:
    """The columns whose shuffling costs the score most, from the first down."""

    rows: int  # that were scored
    width: int  # how many columns the table has
    names: list[str]
    importances: np.ndarray  # (names, shuffles)
    effects: list[PartialDependence] | None  # None if there was no time


def column_importance(
    experiment: Experiment, predictor: Predictor, encoders: dict[str, str], held_out: Dataset,
    deadline: float,
) -> ColumnImportance:  # fmt: skip
    """Permutation importance and partial dependence on rows that ``predictor`` has not seen.

    It raises ``TimeoutError`` if even a small sample of them would not be done by ``deadline``.
    """
    width = experiment.dataset.X.shape[1]
    rate = experiment.options.effort.predictions_a_row
    copies = min(width, 2 * _MOST_SINGLY) + 2 * min(width, _MOST_RANKED)
    wanted = rate * max(_LEAST_ROWS * copies, np.clip(len(experiment.train), *_TRAINING_ROWS))
    budget = int(min(wanted, _MOST_CELLS / width))
    rows = min(len(held_out), _MOST_ROWS, max(_LEAST_ROWS, budget // copies))
    shuffles = 5 if 2 * rows * copies <= budget else 3
    if rows > _LEAST_ROWS:
        with suppress(TimeoutError):  # half the time is kept for a try on fewer rows
            half = (monotonic() + deadline) / 2
            return _Study(experiment, predictor, held_out, rows, half).run(shuffles, encoders)
        rows, shuffles = _LEAST_ROWS, 3
    return _Study(experiment, predictor, held_out, rows, deadline).run(shuffles, encoders)


class _Study:
    """Chooses the rows, the shuffles and the values at which the predictor is asked."""

    def __init__(
        self, experiment: Experiment, predictor: Predictor, held_out: Dataset, count: int,
        deadline: float,
    ) -> None:  # fmt: skip
        assert held_out.target is not None
        self._experiment, self._predictor, self._deadline = experiment, predictor, deadline
        self._random = np.random.default_rng(0)
        order, truth = self._random.permutation(len(held_out)), held_out.target.values
        weights = np.ones(len(order)) if held_out.weights is None else held_out.weights
        # Shuffled cells and partial dependence come from the plain sample. The other is scored.
        plain, scored, factors = order[:count], order[:count], np.ones(1)
        if experiment.class_count and not isinstance(experiment.metrics[0].formula, UserFunction):
            scored, factors = with_rare_classes(order, truth, count)
        device = resolve_device(experiment.encoder.device)
        self._known = DeviceTable.of(take(experiment.dataset.X, experiment.train[:1]), device)
        table = self._read(take(as_table(held_out.X), np.r_[scored, plain]))
        self._copies = CopyPredictor(predictor.outputs, table[: len(scored)], deadline)
        self._plain, self._plain_weights = table[len(scored) :], to_tensor(weights[plain], device)
        self._truth, self._weights = (
            to_tensor(own, device) for own in (truth[scored], weights[scored] * factors)
        )
        exposure = held_out.exposure
        self._exposure = None if exposure is None else to_tensor(exposure[scored], device)[None]

    def run(self, shuffles: int, encoders: dict[str, str]) -> ColumnImportance:
        unshuffled = self._score(self._copies.original[None]).item()
        if not np.isfinite(unshuffled):
            raise ArithmeticError(f"{self._experiment.metrics[0].name} is undefined on these rows")
        columns = self._known.columns
        indices = np.arange(len(columns))
        while len(indices) > _MOST_SINGLY:
            blocks = np.array_split(indices, _BLOCKS)
            best = np.argsort(self._shuffled_scores(blocks), kind="stable")[: _BLOCKS // 4]
            indices = np.concatenate([blocks[block] for block in sorted(best)])
        first = self._shuffled_scores(indices[:, None])
        best = np.argsort(first, kind="stable")[:_MOST_RANKED]
        more = self._shuffled_scores(indices[best].repeat(shuffles - 1)[:, None])
        importances = unshuffled - np.column_stack([first[best], more.reshape(len(best), -1)])
        order = np.argsort(-importances.mean(1), kind="stable")
        ranked, importances = indices[best][order].tolist(), importances[order]
        cells = to_numpy(self._plain.values[:, to_tensor(ranked, self._truth.device)]).T
        grids = [
            (index, grid)
            for index, own, values in zip(ranked, importances, cells, strict=True)
            if own.mean() > 0 and encoders.get(columns[index].name) not in TEXT_ENCODERS
            if len(grid := self._grid(index, values)) > 1
        ]
        effects = None
        with suppress(TimeoutError):
            effects = self._effects(grids[:_MOST_EFFECTS])
        names = [columns[index].name for index in ranked]
        return ColumnImportance(len(self._truth), len(columns), names, importances, effects)

    def _read(self, rows: Any) -> DeviceTable:
        """``rows`` as the training rows were read, but with their own levels alone."""
        device = self._known.values.device
        if isinstance(rows, DeviceTable):
            schema = rows.own_schema()
            return DeviceTable(rows.read_by(schema), schema)
        if isinstance(rows, Tensor) and self._known.schema is None:
            return DeviceTable.of(rows, device)
        known = self._known.schema or Schema(self._known.columns, named=False)
        table = with_own_levels(dense_frame(rows), known, device)
        return DeviceTable(table.values, self._known.schema and table.schema)

    def _shuffled_scores(self, column_sets: Iterable[Sequence[int] | np.ndarray]) -> np.ndarray:
        """The signed score with each set of columns shuffled."""
        count = len(self._plain)
        shuffles = [Replacement(list(own), self._random.permutation(count)) for own in column_sets]
        return to_numpy(torch.cat([*map(self._score, self._copies.outputs(shuffles, self._plain))]))

    def _score(self, outputs: Tensor) -> Tensor:
        metric, exposure = self._experiment.scorers[0], self._exposure
        if metric.reads == "class":
            outputs = self._predictor.link.decide(outputs)
        outputs = outputs if exposure is None else outputs * exposure[..., None]
        return score_batch(metric, self._truth[None], outputs, self._weights[None], exposure)

    def _grid(self, index: int, cells: np.ndarray) -> np.ndarray:
        """The values at which to take the partial dependence on a column with these ``cells``."""
        distinct, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
        if self._plain.columns[index].kind == "category":
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            return distinct[commonest[counts[commonest] > 1]]
        if len(distinct) <= _GRID:
            return distinct
        shares = np.linspace(0.02, 0.98, _GRID)
        grid = np.unique(np.quantile(distinct.repeat(counts), shares))
        return grid if len(grid) > 2 else np.quantile(distinct, shares)

    def _effects(self, grids: list[tuple[int, np.ndarray]]) -> list[PartialDependence]:
        if not grids:
            return []
        rows, weights = self._plain[:_EFFECT_ROWS], self._plain_weights[:_EFFECT_ROWS]
        columns = [index for index, grid in grids for _ in grid]
        # A donor row for each value, which holds it in every column.
        values = to_tensor(np.concatenate([grid for _, grid in grids]), weights.device)
        donors = DeviceTable(values.to(rows.values)[:, None].expand(-1, rows.shape[1]))
        settings = [Replacement([own], np.full(len(rows), row)) for row, own in enumerate(columns)]
        copies = CopyPredictor(self._predictor.outputs, rows, self._deadline)
        sums = [weights @ self._predictor.link.inverse(o) for o in copies.outputs(settings, donors)]
        means = iter(to_numpy(torch.cat(sums) / weights.sum()))
        return [self._effect(i, grid, np.stack([next(means) for _ in grid])) for i, grid in grids]

    def _effect(self, index: int, grid: np.ndarray, means: np.ndarray) -> PartialDependence:
        """The record of ``means`` (values, K). Of many classes, it keeps those that move most."""
        column, shown = self._plain.columns[index], [self._predictor.link.positive]
        if not self._experiment.class_count:
            shown = [0]  # the first of several targets
        elif means.shape[1] != 2:
            shown = sorted(np.argsort(-np.ptp(means, axis=0))[:_MOST_CLASSES].tolist())
        values = [column.levels[int(code)] for code in grid] if column.kind == "category" else grid
        name = self._known.columns[index].name
        return PartialDependence(name, column.kind, values, shown, means.T[shown])

"""Summing up the training table and the winner's errors on it, before the table is let go."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.data.experiment import Experiment
from torchml.auto.diagnostics.errors import ErrorAnalysis, analyze_errors
from torchml.auto.diagnostics.out_of_fold import OutOfFold, checksum_of, held_out_rows
from torchml.auto.diagnostics.outcomes import Outcomes, units_of
from torchml.auto.diagnostics.reference import Histogram, Reference, prediction_histograms
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.ensemble.selection import Selection
from torchml.auto.inputs.background import Background, draw_backgrounds
from torchml.auto.inputs.columns import InputColumn, Inputs, read_inputs, sample_of
from torchml.auto.inputs.prepared import PreparedRows
from torchml.auto.inputs.sources import builder_state, earlier_features
from torchml.base.data.inputs import as_table, take
from torchml.core.tensors import to_numpy
from torchml.preprocess.features.forecast import STEPS_AHEAD

_MOST_PREDICTED = 1000  # training rows, whose predictions show what the usual ones are


class TableStudy:
    """The parts of the evidence that need ``X``, the table as it was given."""

    def __init__(self, experiment: Experiment, selection: Selection, X: Any) -> None:
        self._experiment, self._selection, self._X = experiment, selection, as_table(X)
        self._sample = sample_of(len(experiment.dataset), self._X.shape[1])

    def out_of_fold(self) -> OutOfFold:
        rows, folds, outcomes = self._held_out
        index = self._X.index if isinstance(self._X, pd.DataFrame) else None
        return OutOfFold(
            rows=len(self._X),
            positions=self._experiment.table.positions[rows].astype(np.int32),
            folds=folds,
            outputs=outcomes.outputs,
            checksum=checksum_of(outcomes.truth),
            index=None if index is None or index.equals(pd.RangeIndex(len(index))) else index,
        )

    def errors(self, main_columns: list[str]) -> ErrorAnalysis:
        experiment, (rows, _, outcomes) = self._experiment, self._held_out
        _, searched, sampled = np.intersect1d(rows, self._sample, True, return_indices=True)
        bins = {own.bins.name: own.bins for own in self.reference.columns}
        names = dict.fromkeys([*(name for name in main_columns if name in bins), *bins])
        columns = [(bins[name], self._inputs[name].take(sampled)) for name in names]
        steps = self._built(STEPS_AHEAD, rows).values if experiment.options.horizon else None
        positions = experiment.table.positions[rows]
        return analyze_errors(outcomes, positions, experiment.metrics, searched, columns, steps)

    def background(self) -> Background:
        """Of a few draws, the one whose predictions have most nearly the usual mean and spread."""
        names = earlier_features(builder_state(self._selection.predictor))
        earlier = [self._built(name, self._sample) for name in names]
        outcomes = self._outcomes(self._sample, np.empty((len(self._sample), 0)))
        target = outcomes.truth.reshape(len(outcomes), -1)[:, 0]
        drawn = draw_backgrounds(list(self._inputs.values()), earlier, target, outcomes.weights)
        if len(drawn) == 1:
            return drawn[0]
        rows = PreparedRows.of_background(self._selection.predictor, Background.joined(drawn))
        outputs = self._predict(rows.frame).reshape(
            len(drawn), -1, self._held_out[2].outputs.shape[1]
        )
        held_out = self._held_out[2]
        usual = held_out.outputs / (1 if held_out.exposure is None else held_out.exposure[:, None])
        mean = np.average(usual, 0, held_out.weights)
        spread = np.sqrt(np.average(np.square(usual - mean), 0, held_out.weights))
        misses = np.abs(outputs.mean(1) - mean) + np.abs(outputs.std(1) - spread) / 4
        return drawn[(misses / spread.clip(1e-300)).sum(1).argmin()]

    @cached_property
    def reference(self) -> Reference:
        return Reference.of(self._inputs, self._experiment.preprocessor)

    def usual_predictions(self) -> list[Histogram]:
        experiment = self._experiment
        rows = np.sort(np.random.default_rng(0).permutation(self._sample)[:_MOST_PREDICTED])
        outputs = self._predict(take(experiment.dataset.X, rows))
        exposure = experiment.dataset.exposure
        fitted = self._outcomes(
            rows, outputs if exposure is None else outputs * exposure[rows, None]
        )
        held_out = self._held_out[2]
        return prediction_histograms(held_out.take(sample_of(len(held_out), 1)), fitted)

    @cached_property
    def _inputs(self) -> Inputs:
        rows = take(self._X, self._experiment.table.positions[self._sample])
        return read_inputs(self._selection.predictor, rows)

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray, Outcomes]:
        rows, folds, outputs = held_out_rows(self._experiment, self._selection.winner)
        return rows, folds, self._outcomes(rows, outputs)

    def _predict(self, prepared: Any) -> np.ndarray:
        """The final model's values, rates or probabilities (N, K)."""
        members, winner = self._selection.members, self._selection.winner
        final = Predictor.of([], members, winner.mixture, winner.link)
        return to_numpy(winner.link.inverse(final.outputs(prepared)))

    def _built(self, name: str, rows: np.ndarray) -> InputColumn:
        return InputColumn(name, "number", self._experiment.table.X[name].to_numpy(float)[rows])

    def _outcomes(self, rows: np.ndarray, outputs: np.ndarray) -> Outcomes:
        """The ``outputs`` for some of the dataset's ``rows``, with what else is known of those."""
        experiment = self._experiment
        dataset, target, groups = (
            experiment.dataset,
            experiment.task.target,
            experiment.splitter.groups,
        )
        names = list(target.names) or [experiment.table.target_name or "y"]
        return Outcomes(
            link=self._selection.winner.link,
            names=names if target.classes is None else list(map(str, target.classes.tolist())),
            is_classes=target.classes is not None,
            outputs=outputs,
            truth=target.values[rows],
            weights=np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows],
            exposure=None if dataset.exposure is None else dataset.exposure[rows],
            units=units_of(groups and groups[rows]),
        )

"""Checking a fitted model on new rows, or on its training rows out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from torchml.auto.diagnostics.errors import ErrorAnalysis, analyze_errors
from torchml.auto.diagnostics.evidence import Evidence
from torchml.auto.diagnostics.out_of_fold import OutOfFold, checksum_of
from torchml.auto.diagnostics.outcomes import LEVEL, Outcomes, units_of
from torchml.auto.diagnostics.segments import segments_by
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.explaining.explanations import summarize_contributions
from torchml.auto.inputs.bins import Bins
from torchml.auto.inputs.columns import InputColumn, Inputs, input_cells, read_inputs, sample_of
from torchml.auto.inputs.sources import builder_state
from torchml.auto.monitoring.drift import ColumnDrift, column_drift
from torchml.auto.monitoring.evaluation import Findings, ScoreCheck
from torchml.auto.monitoring.rows import columns_by, read_truth, relevant_rows, target_names
from torchml.auto.summary import Goal, MetricScores, Summary
from torchml.base.data.groups import Groups, read_groups
from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.core.vectors import read_weights, row_label
from torchml.core.warnings import DataWarning, ScoreWarning, warn
from torchml.metrics.scoring import Metric
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.features.forecast import STEPS_AHEAD
from torchml.table.column_names import candidates
from torchml.table.schema import first_step

OLDER_MODEL = "This model was saved by an older torchml, without {}. Fit it again."
NO_REFERENCE = OLDER_MODEL.format("the summaries that drift is found by")


@dataclass(frozen=True)
class RowTerms:
    """What the user may give for each row, beside its cells and its target."""

    weights: Any = None
    groups: Any = None
    exposure: Any = None


class Checker:
    """Checks the model with these parts on the table ``X``, whose ``y`` may be None."""

    def __init__(
        self, predictor: Predictor, summary: Summary, evidence: Evidence | None,
        metrics: Sequence[Metric], X: pd.DataFrame, y: Any, terms: RowTerms,
    ) -> None:  # fmt: skip
        self._predictor, self._summary, self._evidence = predictor, summary, evidence
        self._metrics, self._terms, self._has_target = metrics, terms, y is not None
        self._reference = evidence.reference if evidence else None
        self._inputs, self._y = read_inputs(predictor, X), y
        self._truth = read_truth(predictor, summary, self._reference, y, X.index)
        self._is_known = np.isfinite(self._truth.reshape(len(X), -1)).all(1)
        self._X = self._with_past(X)

    def on_new_rows(self, by: Any, goal: float | None) -> Findings:
        """Predict the rows, score those with a target, and look for drift in all."""
        if self._reference is None and not self._has_target:
            raise InputError(NO_REFERENCE)
        link = self._predictor.link
        rows = relevant_rows(self._summary, self._reference, self._X, self._y)
        X, is_cleaned = self._X, isinstance(first_step(self._predictor), TableCleaner)
        X = X if is_cleaned else pd.DataFrame(input_cells(self._predictor, X))  # and no others
        outcomes = self._outcomes(to_numpy(link.inverse(self._predictor.outputs(X))))
        if outcomes.exposure is not None:
            outcomes = replace(outcomes, outputs=outcomes.outputs * outcomes.exposure[:, None])
        if self._has_target and (lacking := (~self._is_known[rows]).sum()):
            warn(f"Rows without a target, which are not scored: {lacking:,}.", DataWarning)
        importances = self._importances()
        found = self._findings(outcomes, rows, by, importances)
        drift, prediction_drift = self._drift(outcomes.take(rows), rows, importances)
        judged = None if goal is None else self._goal(goal, found.scores)
        return replace(found, drift=drift, prediction_drift=prediction_drift, goal=judged)

    def out_of_fold(self, held_out: OutOfFold, by: Any) -> Findings:
        """Score the predictions ``held_out``, which must be those of these rows."""
        assert held_out.outputs is not None
        rows, truth = held_out.positions.astype(np.int64), self._truth
        if len(truth) != held_out.rows or not np.isclose(
            checksum_of(truth[rows]), held_out.checksum, rtol=1e-7, atol=0
        ):
            raise InputError(
                f"These are not the {held_out.rows:,} rows and targets that the model was fitted "
                "on, in the same order. For new rows, call evaluate."
            )
        outputs = np.zeros((len(truth), held_out.outputs.shape[1]))
        outputs[rows] = held_out.outputs
        found = self._findings(self._outcomes(outputs), rows, by, self._importances(), steps=False)
        scores = {name: replace(own, worse=False) for name, own in found.scores.items()}
        return replace(found, is_out_of_fold=True, scores=scores)

    def _with_past(self, X: pd.DataFrame) -> pd.DataFrame:
        """``X`` with the targets, if the model looks back on them."""
        builder, name = builder_state(self._predictor), target_names(self._summary)[0]
        name = self._reference.targets[0] if self._reference and self._reference.targets else name
        if self._has_target and builder and builder.lags and name in builder.lags.sources:
            truth = self._truth.reshape(len(X), -1)[:, 0]
            classes = getattr(self._predictor, "classes_", None)
            if classes is not None:
                truth = np.append(classes, np.nan)[np.nan_to_num(truth, nan=-1).astype(int)]
            return X.assign(**{name: truth})
        return X

    def _outcomes(self, outputs: np.ndarray) -> Outcomes:
        classes, count = getattr(self._predictor, "classes_", None), len(self._X)
        exposure = self._exposure()
        weights = self._role("sample_weight", self._terms.weights)
        if weights is None and self._has_target and "sample_weight" in (self._summary.roles or ()):
            warn("The scores at fit were weighted, but these rows have no weights.", ScoreWarning)
        groups = read_groups(self._role("groups", self._terms.groups), count)
        if (time := self._role("time")) is not None and time.notna().all():
            groups = Groups(pd.factorize(InputColumn.of(time).values, sort=True)[0], is_time=True)
        names = target_names(self._summary) if classes is None else classes.tolist()
        return Outcomes(
            link=self._predictor.link,
            names=list(map(str, names)),
            is_classes=classes is not None,
            outputs=outputs,
            truth=self._truth,
            weights=read_weights(weights, count),
            exposure=exposure,
            units=units_of(groups),
        )

    def _exposure(self) -> np.ndarray | None:
        """Each row's, for a model that has one. Only scores need it: drift is that of the rates."""
        name, given = self._summary.exposure, self._terms.exposure
        if name and given is None:
            if not self._has_target:
                given = 1
            elif (cells := self._column(name)) is None:
                raise InputError(f"To be scored, these rows need their exposure, {name!r}.")
            else:
                given = cells.mask(cells.isna() & ~self._is_known, 1)
        return self._predictor.exposure_of(self._X, given)

    def _role(self, role: str, given: Any = None) -> Any:
        """What was ``given``, or else the column that had this role at fit, if it is there."""
        name = (self._summary.roles or {}).get(role)
        return self._column(name) if name and given is None else given

    def _column(self, name: str) -> pd.Series | None:
        at = candidates([name], list(map(str, self._X.columns)))[0]
        return self._X.iloc[:, at[0]] if len(at) == 1 else None

    def _importances(self) -> dict[str, float]:
        """Each column's share of the contributions, from the largest down."""
        if self._evidence is None:
            return {}
        if found := summarize_contributions(self._predictor, self._evidence.background):
            return dict(zip(found.names, found.shares.tolist(), strict=True))
        if (shuffled := self._evidence.columns) is None:
            return {}
        losses = shuffled.importances.mean(1).clip(0)
        return dict(zip(shuffled.names, (losses / (losses.sum() or 1)).tolist(), strict=True))

    def _findings(
        self, every: Outcomes, rows: np.ndarray, by: Any, importances: dict[str, float],
        steps: bool = True,
    ) -> Findings:  # fmt: skip
        """All that concerns the scores of ``rows``."""
        scored = rows[self._is_known[rows] & (every.sizes[rows] > 0)]
        outcomes, errors, largest = every.take(scored), None, pd.DataFrame()
        metrics, shown = (self._metrics, scored) if len(scored) else ([], rows)
        if len(scored):
            errors = self._errors(outcomes, scored, importances, steps)
            largest = self._largest_errors(every, errors.largest_errors)
        columns = columns_by(by, self._X, self._inputs, self._target_columns(every))
        at_fit = self._summary.leaderboard[0].scores
        scores = {own.name: self._score(outcomes, own, at_fit[own.name]) for own in metrics}
        if metrics and metrics[0].power and np.isnan(scores[metrics[0].name].score):
            row = int(scored[outcomes.truth.reshape(len(scored), -1).min(1).argmin()])
            warn(
                f"{metrics[0].name} cannot score the target in {row_label(row, self._X.index)}, "
                f"{self._truth[row].min():g}, so it is undefined.",
                ScoreWarning,
            )
        return Findings(
            fit=self._summary,
            is_out_of_fold=False,
            rows=len(rows),
            scored_rows=len(scored),
            scores=scores,
            segments=[
                segment
                for column in columns
                for segment in segments_by(column.take(shown), every.take(shown), metrics)
            ],
            errors=errors,
            largest_errors=largest,
            drift=[],
            prediction_drift=[],
            goal=None,
            warnings=[],
        )

    def _target_columns(self, outcomes: Outcomes) -> Inputs:
        names, columns = target_names(self._summary), outcomes.truth.reshape(len(outcomes), -1).T
        kind, levels = ("category", outcomes.names) if outcomes.is_classes else ("number", [])
        pairs = zip(names, columns, strict=True) if self._has_target else ()
        return {name: InputColumn(name, kind, own, tuple(levels)) for name, own in pairs}

    def _errors(
        self, outcomes: Outcomes, rows: np.ndarray, importances: dict[str, float], steps: bool
    ) -> ErrorAnalysis:
        searched, inputs, ahead = sample_of(len(rows), len(self._inputs)), self._inputs, None
        names = dict.fromkeys([*(name for name in importances if name in inputs), *inputs])
        cells = [inputs[name].take(rows[searched]) for name in names]
        if steps and self._summary.horizon:
            ahead = self._predictor.prepared(self._X)[STEPS_AHEAD].to_numpy(float)[rows]
        columns = [(Bins.learn(own), own) for own in cells]
        return analyze_errors(outcomes, rows, self._metrics, searched, columns, ahead)

    def _largest_errors(self, every: Outcomes, rows: list[int]) -> pd.DataFrame:
        own, classes = every.take(np.array(rows)), getattr(self._predictor, "classes_", None)
        found: dict[str, Any] = {"row": rows}
        if classes is not None:
            actual = own.truth.astype(np.int64)
            found |= {"actual": classes[actual], "prediction": classes[own.decided]}
            found["probability_of_actual"] = own.outputs[np.arange(len(own)), actual]
            return pd.DataFrame(found, self._X.index[rows])
        for name, actual, predicted in zip(
            own.names, own.truth.reshape(len(own), -1).T, own.outputs.T, strict=True
        ):
            end = f"_{name}" * (len(own.names) > 1)
            found |= {f"actual{end}": actual, f"prediction{end}": predicted}
            found[f"error{end}"] = actual - predicted
        return pd.DataFrame(found, self._X.index[rows])

    def _score(self, outcomes: Outcomes, metric: Metric, at_fit: MetricScores) -> ScoreCheck:
        score, (low, high) = outcomes.scores([metric])[metric.name], outcomes.interval(metric)
        # The scores at fit are noisy too: the mean of the folds by its standard error.
        noise = stats.norm.ppf((1 + LEVEL) / 2) * at_fit.cv_std / np.sqrt(self._summary.folds - 1)
        margin = np.hypot(high - score if metric.sign > 0 else score - low, noise)
        least = np.fmin(metric.sign * at_fit.cv_score, metric.sign * at_fit.test_score)
        is_worse = bool(metric.sign * score + margin < least)
        return ScoreCheck(score, low, high, at_fit.cv_score, at_fit.test_score, is_worse)

    def _goal(self, value: float, scores: dict[str, ScoreCheck]) -> Goal:
        name = self._summary.metric
        if name not in scores:
            raise InputError(
                f"A goal is for {name}, which needs the target and the metric's function. To "
                "check rows without a target, use --fail-on-drift (drifted in Python)."
            )
        sign = 1 if self._summary.greater_is_better[name] else -1
        score = scores[name].score
        return Goal(float(value), score, "new", bool(sign * score >= sign * value))

    def _drift(
        self, outcomes: Outcomes, rows: np.ndarray, importances: dict[str, float]
    ) -> tuple[list[ColumnDrift], list[ColumnDrift]]:
        """Of the columns, from the most important down, and of the predictions."""
        if self._evidence is None or self._reference is None:
            warn(NO_REFERENCE, DataWarning)
            return [], []
        columns, usual = self._reference.columns, self._evidence.usual_predictions
        count, time = len(columns) + len(usual), (self._summary.roles or {}).get("time")
        drift = []
        for at_fit in columns:
            name = at_fit.bins.name
            importance = importances.get(name, 0.0 if importances else np.nan)
            column = self._inputs[name].take(rows)
            drift.append(column_drift(at_fit, column, count, importance, name == time))
        pairs = zip(usual, outcomes.prediction_columns(), strict=False)
        drift.sort(key=lambda own: -np.nan_to_num(own.importance))
        return drift, [column_drift(at_fit, column, count) for at_fit, column in pairs]

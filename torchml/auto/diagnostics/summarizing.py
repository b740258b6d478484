"""Gathering what the steps of the workflow found into its summary."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torchml.auto.data.experiment import Experiment
from torchml.auto.ensemble.leaderboard import ENSEMBLE, HeldOut, ScoredModel
from torchml.auto.ensemble.selection import Selection
from torchml.auto.search.trials import TrialStore
from torchml.auto.summary import (
    Goal,
    LeaderboardRow,
    Member,
    MetricScores,
    RowCounts,
    Summary,
    Totals,
    Verdict,
)
from torchml.core.devices import DeviceChoice
from torchml.metrics.scoring import Metric


def summarize(
    experiment: Experiment, trials: TrialStore, selection: Selection, verdict: Verdict,
    warnings: Sequence[Warning], device: DeviceChoice,
) -> Summary:  # fmt: skip
    """The summary of a run that gave ``warnings``."""
    options, metrics, classes = (
        experiment.options,
        experiment.metrics,
        experiment.task.target.classes,
    )
    rows = [_row(own, metrics, trials) for own in selection.leaderboard]
    labels = [] if classes is None else classes.tolist()
    lags = experiment.preprocessor.builder.state_.lags if options.horizon else None
    summary = Summary(
        task=experiment.task.name,
        metric=metrics[0].name,
        winner=rows[0].model,
        rows=RowCounts(len(experiment.train), len(experiment.test or ())),
        leaderboard=rows,
        warnings=list(dict.fromkeys(map(str, warnings))),
        target=experiment.table.target_name,
        split=experiment.splitter.name,
        folds=len(experiment.folds),
        effort=options.effort.name,
        refitted_on_rows=len(experiment.dataset),
        log_target=options.log_target,
        positive=labels[experiment.task.link.positive] if len(labels) == 2 else None,
        encoders=selection.encoders,
        generated=selection.generated or None,
        device=device.name,
        device_reason=device.reason,
        metrics=[metric.name for metric in experiment.asked_metrics],
        greater_is_better={metric.name: metric.sign > 0 for metric in metrics},
        select=options.select,
        threshold=rows[0].threshold,
        goal=None if options.goal is None else _goal(options.goal, rows[0].deciding, metrics[0]),
        verdict=verdict,
        unfinished=trials.unfinished,
        cleaning=experiment.preprocessor.log,
        resumed=trials.resumed,
        targets=list(experiment.task.target.names) or None,
        exposure=experiment.task.link.exposure,
        horizon=options.horizon,
        step=lags.step.describe(lags.time) if lags and lags.step else None,
        season=lags.forecast.season if lags and lags.forecast else None,
        decision=selection.decision,
        totals=_totals(selection.out_of_fold) if experiment.power else None,
    )
    if not (shares := experiment.shares):
        return summary
    return replace(
        summary,
        rows=RowCounts(shares.train_rows, shares.test_rows or summary.rows.test),
        scored_rows=summary.rows,
        refitted_on_rows=shares.train_rows + shares.test_rows * experiment.is_refitted,
        saved_as_tested=bool(shares.test_rows) and not experiment.is_refitted,
    )


def _row(scored: ScoredModel, metrics: list[Metric], trials: TrialStore) -> LeaderboardRow:
    scores = {
        metric.name: MetricScores(
            cv_score=metric.sign * float(scored.cv[index]),
            cv_std=float(scored.cv_std[index]),
            train_score=metric.sign * float(scored.train[index]),
            test_score=metric.sign * float(scored.test[index]),
        )
        for index, metric in enumerate(metrics)
    }
    threshold = None if scored.link.threshold is None else float(scored.link.threshold)
    row, mixture = (
        LeaderboardRow(scored.model, scored.params, scored.seconds, scores, threshold),
        scored.mixture,
    )
    if scored.model != ENSEMBLE:
        return row
    members = [Member(key.family, trials.params(key), own) for key, own in mixture.weights.items()]
    return replace(row, members=members, temperature=mixture.temperature)


def _totals(held_out: HeldOut) -> Totals:
    sums = (held_out.weights @ own for own in (held_out.truth, held_out.outputs))
    return Totals(*(float(own.sum()) for own in sums))


def _goal(value: float, scores: MetricScores, metric: Metric) -> Goal:
    is_tested = not math.isnan(scores.test_score)
    score = scores.test_score if is_tested else scores.cv_score
    is_met = bool(metric.sign * score >= metric.sign * value)
    return Goal(float(value), score, "test" if is_tested else "cv", is_met)

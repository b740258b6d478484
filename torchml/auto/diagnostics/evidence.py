"""What a report draws, in records that are small enough to save with the model."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import numpy as np
import torch

import torchml
from torchml.auto.data.experiment import Experiment
from torchml.auto.diagnostics.coefficient_path import CoefficientPath, coefficient_path
from torchml.auto.diagnostics.errors import ErrorAnalysis
from torchml.auto.diagnostics.importance import ColumnImportance, column_importance
from torchml.auto.diagnostics.out_of_fold import OutOfFold
from torchml.auto.diagnostics.predictions import (
    ClassificationDiagnostics,
    RegressionDiagnostics,
    diagnose_classification,
    diagnose_regression,
)
from torchml.auto.diagnostics.reference import Histogram, Reference
from torchml.auto.diagnostics.table_study import TableStudy
from torchml.auto.ensemble.leaderboard import HeldOut
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.ensemble.selection import Selection
from torchml.auto.inputs.background import Background
from torchml.auto.search.families import BASELINE
from torchml.auto.search.trials import TrialStore
from torchml.auto.summary import as_json
from torchml.base.engine import Job, Run, Split
from torchml.core.devices import CPU
from torchml.core.records import storable
from torchml.core.tensors import to_numpy
from torchml.core.warnings import collecting

T = TypeVar("T")

# The study of the columns may take this share of the search's time, or else these seconds.
_SHARE_OF_SEARCH, _LEAST_SECONDS = 0.15, 20
_LONGEST_REASON = 300
NO_TIME, TOO_SLOW = "the time limit left no room for it", "the model predicts too slowly"


@storable
@dataclass(frozen=True)
class CandidateScore:
    """A candidate's mean score over the screening folds, in the metric's own sign."""

    params: dict[str, Any]
    score: float
    chosen: bool


@storable
@dataclass(frozen=True)
class Evidence:
    """All that the report shows beside the summary, and that explaining and evaluating need."""

    classes: list[str] | None
    folds: dict[str, np.ndarray]  # each model's score on each fold
    tuning: dict[str, list[CandidateScore]]  # by family
    roles: list[str]  # the optional arguments that ``fit`` was given
    versions: dict[str, str]
    # Each of these is None if it does not apply, or if ``skipped`` has a reason under its name.
    predictions: RegressionDiagnostics | ClassificationDiagnostics | None
    columns: ColumnImportance | None
    path: CoefficientPath | None
    skipped: dict[str, str]
    screening_folds: int | None = None  # how many folds ``tuning`` is from; None for all
    # A model that was saved by an older torchml lacks these too.
    out_of_fold: OutOfFold | None = None
    errors: ErrorAnalysis | None = None
    background: Background | None = None
    reference: Reference | None = None
    usual_predictions: list[Histogram] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Its part of the summary in JSON."""
        return as_json(self.errors.as_dict()) if self.errors else {}


def gather_evidence(
    experiment: Experiment, trials: TrialStore, selection: Selection, deadline: float, X: Any
) -> Evidence:
    """Study the winner and ``X``, the table as it was given.

    The expensive parts are left out past ``deadline``, and any part if it fails.
    """
    names = [name for name in trials.tuned if name in {own.model for own in selection.leaderboard}]
    allowance = max(_LEAST_SECONDS, _SHARE_OF_SEARCH * sum(trials[name].seconds for name in names))
    skipped: dict[str, str] = {}

    def attempt(name: str, work: Callable[[], T], end: float = deadline) -> T | None:
        try:
            if monotonic() > end:
                raise TimeoutError
            with collecting(), np.errstate(all="ignore"):  # the search has given its warnings
                return work()
        except TimeoutError:
            skipped[name] = NO_TIME if deadline - monotonic() < allowance else TOO_SLOW
        except Exception as error:  # the model matters more than its report
            skipped[name] = f"it failed with {type(error).__name__}: {error}"[:_LONGEST_REASON]
        return None

    winner, columns, path = selection.winner, None, None
    predictions = attempt("predictions", partial(_diagnose, experiment, selection), np.inf)
    if winner.model != BASELINE.name:
        study = partial(_study_columns, experiment, trials, selection, deadline, allowance)
        columns = attempt("columns", study)
    for name in names:
        family = trials[name].search.family
        parameter = family.path_parameter(bool(experiment.class_count))
        if parameter in family.options:
            continue
        # A logistic path costs as much as its search, so a loser's is drawn only on request.
        is_slow = experiment.class_count and experiment.options.is_frugal
        if parameter and path is None and (not is_slow or name in winner.mixture.by_family()):
            fit = partial(coefficient_path, experiment, trials, name, parameter, deadline)
            path = attempt("path", fit)
    table = TableStudy(experiment, selection, X)
    sign, classes = experiment.metrics[0].sign, experiment.task.target.classes
    return Evidence(
        classes=None if classes is None else list(map(str, classes.tolist())),
        folds={own.model: sign * own.folds for own in selection.leaderboard},
        tuning={name: _tuning_curve(trials, name, sign) for name in names},
        roles=_roles(experiment),
        versions={
            "torchml": torchml.__version__,
            "PyTorch": str(torch.__version__),
            "Python": platform.python_version(),
        },
        predictions=predictions,
        columns=columns,
        path=path,
        out_of_fold=attempt("out_of_fold", table.out_of_fold, np.inf),
        errors=attempt("errors", partial(table.errors, columns.names if columns else []), np.inf),
        background=attempt("background", table.background, np.inf),
        reference=attempt("reference", lambda: table.reference, np.inf),
        usual_predictions=attempt("usual_predictions", table.usual_predictions, np.inf) or [],
        skipped=skipped,
        screening_folds=len(trials.screening) if trials.screening != trials.every_fold else None,
    )


def _roles(experiment: Experiment) -> list[str]:
    table = experiment.table
    roles = {"sample_weight": table.weights, "groups": table.groups, "time": table.time}
    roles["exposure"] = table.exposure
    roles["test_data"] = experiment.test if experiment.has_test_data else None
    return [role for role, values in roles.items() if values is not None]


def _tuning_curve(trials: TrialStore, name: str, sign: int) -> list[CandidateScore]:
    scores, best = trials.scores(trials.tried(name), trials.screening), trials.best(name)
    return [
        CandidateScore(trials.params(key), sign * own, key == best) for key, own in scores.items()
    ]


def _diagnose(
    experiment: Experiment, selection: Selection
) -> RegressionDiagnostics | ClassificationDiagnostics:
    """The winner's errors on the test rows or, with none, out of fold."""
    link, found = selection.winner.link, selection.out_of_fold
    if experiment.test:
        truth, weights = experiment.test.vectors(CPU)
        found = HeldOut(truth, selection.winner.predictions.test, weights)
    if not experiment.class_count:
        truth = found.truth.reshape(len(found.weights), -1)[:, 0]  # the first of several targets
        values = link.inverse(truth), link.inverse(found.outputs[:, 0]), found.weights
        return diagnose_regression(*map(to_numpy, values))
    return diagnose_classification(
        to_numpy(found.truth.long()),
        to_numpy(found.outputs),
        to_numpy(link.decide(found.outputs).argmax(1)),
        to_numpy(found.weights),
        link.positive,
    )


def _study_columns(
    experiment: Experiment, trials: TrialStore, selection: Selection, deadline: float,
    allowance: float,
) -> ColumnImportance:  # fmt: skip
    """Importance on the test rows or, with none, on the last fold, by fits that never saw them."""
    winner, held_out, fitted = selection.winner, experiment.test, selection.tested
    if not held_out:
        last = experiment.folds[-1]
        held_out = experiment.dataset.take(last.test)
        jobs = {key: Job(Split(last.train), trials.candidate(key), True) for key in fitted}
        run = Run(experiment.dataset, jobs.values())
        if not run.advance(deadline - monotonic()):
            raise TimeoutError
        fitted = {key: run.results[job].estimator for key, job in jobs.items()}
    predictor = Predictor.of([], fitted, winner.mixture, winner.link)
    end = min(monotonic() + allowance, deadline)
    return column_importance(experiment, predictor, selection.encoders, held_out, end)

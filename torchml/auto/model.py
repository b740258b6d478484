"""The workflow as an estimator."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from torchml.auto.families import BASELINE
from torchml.auto.planning import plan_families, read_models
from torchml.auto.posing import check_task, pose
from torchml.auto.sample import note_stray_text, read_sample
from torchml.auto.task import LogScale, positive_class
from torchml.auto.workflow import as_json, cut_folds, noting_warnings, rank_families
from torchml.base.estimator import as_output
from torchml.base.inputs import take
from torchml.base.looping import fit_rows
from torchml.base.problem import Problem
from torchml.core.devices import DeviceLike, device_name, device_of, resolve_device
from torchml.core.errors import (
    check_integer,
    check_number,
    listing,
)
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import to_tensor
from torchml.metrics import accuracy_score, r2_score
from torchml.preprocess.embedder import Columns
from torchml.preprocess.encoder import Encoders, TableEncoder


class AutoModel(BaseEstimator):
    """From a raw table to a tuned, honestly scored model.

    ``fit`` sets a test set aside, tunes each family by cross-validation on the rest, picks the
    winner by its cross-validated score, scores every family on the test set, and then refits the
    winner on all rows.

    Parameters
    ----------
    task : "regression" or "classification", optional
        By default, text and up to ten distinct whole numbers are classes.
    metric : str, optional
        r2, mae, mse, rmse, accuracy, log_loss or roc_auc. By default r2, roc_auc for two classes
        and log_loss for more.
    models : list of str, optional
        Some of linear, lasso, ridge, elastic-net, forest and boosting. By default all.
    folds : int
    test_size : float
        The share of rows to set aside. With 0 there are no test scores.
    log_target : bool
        Learn the target's logarithm (of 1 + y, if y can be 0). Scores and predictions stay on
        the target's own scale.
    positive : optional
        Which of two classes is the event. It is recorded in the summary; the metrics above are
        the same for either.
    categorical : list of names or positions, optional
        Columns of numbers that are categories, such as IDs.
    encoders : dict, optional
        The encoder for some columns, by ``TableEncoder``'s names. The rest go by their kind.

    Attributes
    ----------
    leaderboard_ : DataFrame
        The best candidate of each family and the baseline, best first.
    best_estimator_ : Pipeline
        The winner, fitted on all rows.
    summary_ : dict
        What ``torchml fit --json`` prints.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = AutoModel(models=["ridge"]).fit(*load_diabetes(return_X_y=True))
    >>> list(model.leaderboard_["model"])
    ['ridge', 'baseline']
    """

    def __init__(
        self,
        task: str | None = None,
        metric: str | None = None,
        models: Sequence[str] | None = None,
        folds: int = 10,
        test_size: float = 0.2,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
        *,
        log_target: bool = False,
        positive: Any = None,
        categorical: Columns = None,
        encoders: Encoders = None,
    ) -> None:
        self.task = task
        self.metric = metric
        self.models = models
        self.folds = folds
        self.test_size = test_size
        self.random_state = random_state
        self.device = device
        self.log_target = log_target
        self.positive = positive
        self.categorical = categorical
        self.encoders = encoders

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        test_data: Sequence[Any] | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Run the workflow. Rows with no target are left out, with a note in the summary.

        ``groups`` keeps each group on one side of every split, and ``time`` makes every split
        forward in time. ``test_data``, ``(X, y)`` or ``(X, y, sample_weight)``, is the test set in
        place of a share of the rows. ``progress`` is called with the share of the work done.
        """
        names, seed = self._check_options(), resolve_seed(self.random_state)
        notes: list[str] = []
        sample = read_sample(notes, X, y, sample_weight, groups, time)
        posed = pose(sample, self.task, self.metric, self.log_target, notes)
        problem, target, metric, rule = posed.problem, posed.target, posed.metric, posed.rule(seed)
        positive = positive_class(self.positive, target.classes)
        train, held, test = np.arange(len(target.values)), np.arange(0), None
        if test_data is not None:
            given = read_sample(notes, *test_data, called="test rows")
            test = posed.test_problem(given)
            self._check_readable(sample.X, given.X)
        elif self.test_size:
            train, held = rule.hold_out(train, self.test_size)
        splits = cut_folds(rule, train, self.folds, target, metric, notes)
        problem = replace(problem, splits=splits)
        encoder = self._encoder(seed)
        note_stray_text(sample.X, notes, encoder._as_categories(sample.X))
        placed = problem.placed(encoder)
        searches = plan_families(names, posed, placed, train, test, encoder, notes)
        test = _part(placed, held) if len(held) else test

        with noting_warnings(notes):
            entries, winner = rank_families(
                searches, placed, train, test, posed.scorer, portion(progress, 0, 0.98)
            )
            if len(train) < len(target.values):
                winner = fit_rows(clone(winner), problem.placed(encoder, lasting=True))
        if entries[0].model == BASELINE:
            notes.append("No model beat the baseline, so the saved model ignores every column.")
        if test and math.isnan(entries[0].test_score):
            notes.append(f"The test rows are too few or too alike for {metric.name}.")
        if broken := [entry.model for entry in entries if not math.isfinite(entry.cv_score)]:
            notes.append(f"The scores of {listing(broken)} overflowed. Look for extreme values.")

        self.best_estimator_ = winner
        self._log_shift = posed.scale.shift if posed.scale else None
        self.leaderboard_ = pd.DataFrame(map(asdict, entries))
        self.summary_ = {
            "task": posed.task,
            "metric": metric.name,
            "winner": entries[0].model,
            "rows": {"train": len(train), "test": len(test.y) if test else 0},
            "leaderboard": [as_json(asdict(entry)) for entry in entries],
            "warnings": notes,
            "target": None if sample.y.name is None else str(sample.y.name),
            "split": rule.name,
            "folds": len(splits),
            "refitted_on_rows": len(target.values),
            "log_target": bool(self.log_target),
            "positive": positive,
            "encoders": winner[0].encoders_,
            "device": device_name(self.device),
        }
        progress(1)
        return self

    def _check_options(self) -> list[str]:
        check_task(self.task, self.log_target)
        check_integer("folds", self.folds, 2)
        check_number("test_size", self.test_size, 0, 1)
        resolve_device(self.device)
        self._encoder(0)._check_options()
        return read_models(self.models)

    def _encoder(self, seed: int) -> TableEncoder:
        return TableEncoder(
            categorical=self.categorical,
            encoders=self.encoders,
            random_state=seed,
            device=self.device,
        )

    def _check_readable(self, X: Any, test: Any) -> None:
        """Find a column that is absent or unreadable before the search, and not after it."""
        plain = dict.fromkeys(self._encoder(0)._as_categories(X), "native")
        TableEncoder("ordinal", encoders=plain, device=self.device).fit(X).transform(test)

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _classifies(self) -> bool:
        task = self.summary_["task"] if hasattr(self, "summary_") else self.task
        return task != "regression"

    def predict(self, X: Any) -> Any:
        """The winner's prediction for each row."""
        prediction = self._best().predict(X)
        if self._log_shift is None:
            return prediction
        logs = to_tensor(prediction, device_of(prediction), torch.float64)
        return as_output(LogScale(self._log_shift).back(logs), X)

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return self._best().predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R², as for any scikit-learn estimator."""
        metric = accuracy_score if self._classifies() else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def classes_(self) -> np.ndarray:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        task = self.summary_["task"] if hasattr(self, "summary_") else self.task
        if task == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif task == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _part(problem: Problem, rows: np.ndarray) -> Problem:
    assert problem.target is not None
    target = replace(problem.target, values=problem.target.values[rows])
    return Problem(take(problem.X, rows), problem.y[rows], target, take(problem.weights, rows), [])

"""Scoring every candidate on every fold, in as few fits as the models allow."""

import time
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from torch import Tensor

from torchml.base.batches import Batch, Search, chunks, is_batchable, plan_batches
from torchml.base.folds import Fold, Problem, SharedTable, is_shareable, prepared_folds
from torchml.base.inputs import as_table
from torchml.base.looping import Scorer, fit_rows, score_rows
from torchml.base.model import Fits
from torchml.base.rows import Rows
from torchml.core.devices import batch_bytes, resolve_device, slices, tile_bytes
from torchml.core.errors import InputError
from torchml.core.progress import Progress, portion, silent
from torchml.core.tensors import stack_padded, to_numpy
from torchml.metrics.scoring import Metric


@dataclass(frozen=True)
class Scores:
    """Results for S scorers, H candidates and F folds. A batch's time is shared out evenly."""

    test: np.ndarray  # (S, H, F) greater is better
    train: np.ndarray  # (S, H, F) NaN unless asked for
    fit_seconds: np.ndarray  # (H, F)
    score_seconds: np.ndarray  # (H, F)
    estimators: np.ndarray  # (H, F) None unless asked for


class Runner:
    """Runs searches on one problem."""

    def __init__(
        self,
        problem: Problem,
        scorers: Sequence[Scorer],
        *,
        train_scores: bool = False,
        keep_estimators: bool = False,
        error_score: float | str = "raise",
        batched: bool = True,
    ) -> None:
        self._problem, self._scorers = problem, scorers
        self._train_scores, self._keep, self._error_score = (
            train_scores,
            keep_estimators,
            error_score,
        )
        self._metrics = [scorer for scorer in scorers if isinstance(scorer, Metric)]
        plain = keep_estimators or problem.fit_params or len(self._metrics) < len(scorers)
        several = problem.target is not None and problem.target.values.ndim > 1
        self._batched = batched and not plain and not several
        self._shared: dict[Hashable, SharedTable] = {}

    def run(self, searches: Sequence[Search], progress: Progress = silent) -> Scores:
        """Score the candidates of all ``searches``, which follow one another in the result."""
        batches = plan_batches(searches, self._batched)
        shape = (sum(len(batch.places) for batch in batches), len(self._problem.splits))
        test, train = np.full((2, len(self._scorers), *shape), np.nan)
        self._scores = Scores(test, train, np.zeros(shape), np.zeros(shape), np.full(shape, None))
        self._progress, self._done = progress, 0.0
        self._effort = sum(batch.effort for batch in batches) * shape[1]
        self._failures: list[Exception] = []
        groups: dict[Hashable, list[Batch]] = {}
        for batch in batches:
            if self._batched and is_batchable(batch.model):
                for variant in batch.variants():
                    variant._check_options()
                groups.setdefault((batch.head_key, _reading(batch.model)), []).append(batch)
            else:
                self._loop(batch)
        for group in groups.values():
            self._run_group(group)
        if len(self._failures) == shape[0] * shape[1]:
            raise self._failures[0]
        if self._failures:
            message = f"{len(self._failures)} fits failed. The first: {self._failures[0]!r}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        return self._scores

    def refit(self, estimator: Any) -> Any:
        """Fit ``estimator`` on all rows of the problem."""
        weights = self._problem.weights
        if is_batchable(estimator) and (weights is None or weights.all()):
            shared = self._shared.get(_reading(estimator))
            if shared is not None:
                shared.refit(estimator)
                return estimator
        return fit_rows(estimator, self._problem)

    def _advance(self, effort: float) -> Progress:
        """Progress for the next piece of work."""
        start, self._done = self._done, self._done + effort / self._effort
        return portion(self._progress, start, self._done - start)

    def _loop(self, batch: Batch) -> None:
        scores, problem = self._scores, self._problem
        for fold, (train, test) in enumerate(problem.splits):
            at, start = (batch.places, fold), time.perf_counter()
            try:
                estimator = fit_rows(clone(batch.estimator), problem, train)
            except Exception as error:
                if self._error_score == "raise" or isinstance(error, InputError):
                    raise
                self._failures += [error] * len(batch.places)
                scores.test[:, *at] = scores.train[:, *at] = self._error_score
                continue
            scores.fit_seconds[at] = (fitted := time.perf_counter()) - start
            for place, scorer in enumerate(self._scorers):
                scores.test[place, *at] = score_rows(estimator, scorer, problem, test)
                if self._train_scores:
                    scores.train[place, *at] = score_rows(estimator, scorer, problem, train)
            scores.score_seconds[at] = time.perf_counter() - fitted
            for place in batch.places if self._keep else ():
                scores.estimators[place, fold] = estimator
            self._advance(batch.effort)(1)

    def _run_group(self, group: list[Batch]) -> None:
        """Run batches whose folds are prepared alike, preparing each fold once."""
        places = [place for batch in group for place in batch.places]
        start = time.perf_counter()
        for folds in self._fold_sets(group):
            self._charge(self._scores.fit_seconds, places, folds, start)
            for batch in group:
                for classes in {_class_count(fold) for fold in folds}:
                    self._run_batch(batch, [f for f in folds if _class_count(f) == classes])
            folds.clear()
            start = time.perf_counter()

    def _fold_sets(self, group: list[Batch]) -> Iterator[list[Fold]]:
        """The folds, as many at a time as fit in memory."""
        head, model, problem = group[0].head, group[0].model, self._problem
        if head is None and is_shareable(table := as_table(problem.X)):
            if _reading(model) not in self._shared:
                self._shared[_reading(model)] = SharedTable(problem, table, model)
            source = self._shared[_reading(model)].folds()
        else:
            source = prepared_folds(problem, head, model)
        budget = batch_bytes(resolve_device(model.device))
        folds: list[Fold] = []
        for fold in source:
            folds.append(fold)
            size = max(b.model._fold_bytes(len(fold.train), fold.train.width) for b in group)
            if (len(folds) + 1) * (size + fold.own_bytes) > budget:
                yield folds
                folds = []
        if folds:
            yield folds

    def _run_batch(self, batch: Batch, folds: list[Fold]) -> None:
        variants, classes, scores = batch.variants(), _class_count(folds[0]), self._scores
        rows, width = max(len(f.train) for f in folds), max(f.train.width for f in folds)
        scored = max(rows * self._train_scores, *(len(fold.test) for fold in folds))
        budget = batch_bytes(folds[0].train.source.device)
        shape = (rows, width, classes if classes > 2 else 1)
        for part, chosen in chunks(variants, len(folds), shape, scored, budget):
            some, places = folds[part], [batch.places[place] for place in chosen]
            progress = self._advance(batch.effort * len(some) * len(chosen) / len(variants))
            start = time.perf_counter()
            candidates = [variants[place] for place in chosen]
            fits = batch.model._fit_batch([f.train for f in some], candidates, classes, progress)
            self._charge(scores.fit_seconds, places, some, start)
            start = time.perf_counter()
            at: Any = np.ix_(places, [fold.number for fold in some])
            scores.test[:, *at] = self._score(fits, some, len(chosen), held_out=True)
            if self._train_scores:
                scores.train[:, *at] = self._score(fits, some, len(chosen), held_out=False)
            self._charge(scores.score_seconds, places, some, start)
            del fits
            progress(1)

    def _score(self, fits: Fits, folds: list[Fold], candidates: int, held_out: bool) -> np.ndarray:
        """Signed scores (S, H, F)."""
        assert self._problem.target is not None
        rows = [fold.test if held_out else fold.train for fold in folds]
        truths = [
            part.target if held_out or fold.classes is None else fold.classes[part.target.long()]
            for fold, part in zip(folds, rows, strict=True)
        ]
        outputs = max(1, self._problem.target.class_count)
        size = 8 * candidates * outputs * max(map(len, rows))
        results = []
        for part in slices(len(folds), size, tile_bytes(truths[0].device)):
            places = range(len(folds))[part]
            truth = stack_padded(truths[part])[:, None].double()
            weights = stack_padded([some.weights for some in rows[part]])[:, None]
            scores = self._from_squared_errors(fits, places, rows, truth, weights)
            if scores is None:
                predicted = [_predict(fits, p, rows[p], folds[p].classes, outputs) for p in places]
                output = stack_padded(predicted)
                scores = [metric(truth, output, weights) for metric in self._metrics]
            results.append(torch.stack(scores))
        return to_numpy(torch.cat(results, dim=1).mT)

    def _from_squared_errors(
        self, fits: Fits, places: range, rows: list[Rows], truth: Tensor, weights: Tensor
    ) -> list[Tensor] | None:
        shortcuts = [(m.sign, m.of_squared_error) for m in self._metrics if m.of_squared_error]
        if len(shortcuts) < len(self._metrics):
            return None
        errors = [e for p in places if (e := fits.squared_error(p, rows[p])) is not None]
        if len(errors) < len(places):
            return None
        return [sign * formula(torch.stack(errors), truth, weights) for sign, formula in shortcuts]

    @staticmethod
    def _charge(seconds: np.ndarray, places: list[int], folds: list[Fold], start: float) -> None:
        share = (time.perf_counter() - start) / (len(places) * len(folds))
        seconds[np.ix_(places, [fold.number for fold in folds])] += share


def _predict(fits: Fits, place: int, rows: Rows, classes: Tensor | None, outputs: int) -> Tensor:
    """Predictions (H, N, outputs), with zeros for the classes that the fold never saw."""
    output = fits.predict(place, rows.features())
    if classes is None or len(classes) == outputs:
        return output
    return output.new_zeros(*output.shape[:2], outputs).index_copy_(2, classes, output)


def _class_count(fold: Fold) -> int:
    return 0 if fold.classes is None else len(fold.classes)


def _reading(model: Any) -> Hashable:
    """Equal for models that read a table into the same tensor."""
    return (
        model._takes_text,
        model._takes_gaps,
        model._takes_sparse,
        model._takes_infinity(),
        str(model.device),
    )

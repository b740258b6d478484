"""Scoring every candidate on every fold, in as few fits as the models allow."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning

from torchml.base.batch_scores import predict_batch, score_batch
from torchml.base.batches import (
    Batch,
    Search,
    chunks,
    dealt,
    final_step,
    is_batchable,
    plan_batches,
)
from torchml.base.estimator import TableEstimator
from torchml.base.folds import Fold, SharedTable, is_shareable, prepared_folds
from torchml.base.inputs import as_table
from torchml.base.looping import Scorer, fit_rows, predict_rows, score_rows
from torchml.base.model import Fits, Model
from torchml.base.problem import Problem
from torchml.core.devices import batch_bytes, resolve_device, resolve_devices, shrinkage
from torchml.core.errors import InputError
from torchml.core.memory import within_memory
from torchml.core.progress import OutOfTimeError, Progress, silent
from torchml.core.spreading import check_halt, spread
from torchml.core.workers import on_workers, worker_count
from torchml.metrics.scoring import Metric

# Prepared folds that a later run on the same problem and the same earlier steps may use again.
Shelf = dict[range, tuple[Hashable, list[Fold]]]


@dataclass(frozen=True)
class Scores:
    """Results for S scorers, H candidates and F folds. A batch's time is shared out evenly."""

    test: np.ndarray  # (S, H, F) greater is better
    train: np.ndarray  # (S, H, F) NaN unless asked for
    fit_seconds: np.ndarray  # (H, F)
    score_seconds: np.ndarray  # (H, F)
    estimators: np.ndarray  # (H, F) None unless asked for
    # (H, F) None unless asked for, or where the fit failed. Else a float64 tensor (held-out rows,
    # K) of values, or of a probability for every class of the problem.
    outputs: np.ndarray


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
        keep_outputs: bool = False,
        shelf: Shelf | None = None,
    ) -> None:
        self._problem, self._scorers = problem, scorers
        self._train_scores, self._keep, self._error_score = (
            train_scores,
            keep_estimators,
            error_score,
        )
        self._keep_outputs, self._shelf = keep_outputs, shelf
        self._metrics = [scorer for scorer in scorers if isinstance(scorer, Metric)]
        plain = keep_estimators or problem.fit_params or len(self._metrics) < len(scorers)
        several = problem.target is not None and problem.target.values.ndim > 1
        self._batched = batched and not plain and not several and problem.target is not None
        self._places_table = batched
        self._shared: dict[Hashable, SharedTable] = {}
        self._lock = threading.Lock()
        self._like = partial(
            Runner,
            scorers=scorers,
            train_scores=train_scores,
            keep_estimators=keep_estimators,
            error_score=error_score,
            batched=batched,
            keep_outputs=keep_outputs,
        )

    def run(
        self, searches: Sequence[Search], progress: Progress = silent, seconds: float = math.inf
    ) -> Scores:
        """Score the candidates of all ``searches``, which follow one another in the result.

        ``progress`` may end the run by raising. Workers cannot call it, so they raise
        ``OutOfTimeError`` after ``seconds``.
        """
        batches = plan_batches(searches, self._batched)
        self._start(batches, sum(len(batch.places) for batch in batches), progress)
        groups: dict[Hashable, list[Batch]] = {None: []}  # first, those that go fit by fit
        for batch in batches:
            if self._is_grouped(batch):
                for variant in batch.variants():
                    variant._check_options()
                groups.setdefault((batch.head_key, _reading(batch.model)), []).append(batch)
            else:
                groups[None].append(batch)
        if (workers := worker_count()) > 1:
            self._run_on_workers(groups.values(), workers, time.time() + seconds)
        else:
            for work, model in chain.from_iterable(map(self._work, groups.values())):
                self._spread(work, model)
        if len(self._failures) == self._is_scored.size:
            raise self._failures[0]
        if self._failures:
            message = f"{len(self._failures)} fits failed. The first: {self._failures[0]!r}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        return self._scores

    def refit(self, estimator: Any) -> Any:
        """Fit ``estimator`` on all rows of the problem."""
        weights = self._problem.weights
        with self._placement(final_step(estimator)):
            if is_batchable(estimator) and (weights is None or weights.all()):
                shared = self._shared.get(_reading(estimator))
                if shared is not None:
                    shared.refit(estimator, self._problem.X)
                    return estimator
            return fit_rows(estimator, self._problem.placed(estimator, lasting=True))

    def _start(self, batches: list[Batch], candidates: int, progress: Progress) -> None:
        shape = (candidates, len(self._problem.splits))
        test, train = np.full((2, len(self._scorers), *shape), np.nan)
        fitting, scoring = np.zeros((2, *shape))
        estimators, outputs = np.full((2, *shape), None)
        self._scores = Scores(test, train, fitting, scoring, estimators, outputs)
        self._is_scored = np.zeros(shape, bool)
        self._progress, self._done = progress, 0.0
        self._effort = sum(batch.effort for batch in batches) * shape[1]
        self._failures: list[Exception] = []

    def _is_grouped(self, batch: Batch) -> bool:
        return self._batched and is_batchable(batch.model)

    def _work(self, group: list[Batch]) -> list[tuple[Callable[[range], None], Any]]:
        """Functions that run ``group`` on some folds, each with its model."""
        if group and self._is_grouped(group[0]):
            return [(partial(self._run_group, group), group[0].model)]
        return [(partial(self._loop, batch), batch.model) for batch in group]

    def _run_on_workers(self, groups: Iterable[list[Batch]], workers: int, end: float) -> None:
        folds, problem = len(self._problem.splits), self._problem
        hands = [hand for group in groups for hand in dealt(group, math.ceil(2 * workers / folds))]
        tasks = [(hand, fold) for hand in hands for fold in range(folds)]
        work = partial(_run_task, self._like, problem.fit_params, len(self._is_scored), end)
        with closing(on_workers(work, replace(problem, fit_params={}), tasks)) as results:
            for number, (parts, failures) in results:
                hand, fold = tasks[number]
                for whole, part in zip(vars(self._scores).values(), parts, strict=True):
                    whole[..., _places(hand), fold] = part
                self._failures += failures
                self._advance(sum(batch.effort for batch in hand))(1)

    def _spread(self, work: Callable[[range], None], model: Any) -> None:
        device = model.device if isinstance(model, TableEstimator) else "cpu"
        with self._placement(model):
            spread(work, len(self._problem.splits), resolve_devices(device))

    def _placement(self, model: Any) -> AbstractContextManager[None]:
        X = self._problem.X
        is_sized = isinstance(model, TableEstimator) and len(getattr(X, "shape", ())) == 2
        return model._placement(X) if is_sized else nullcontext()

    def _advance(self, effort: float) -> Progress:
        """Progress for the next piece of work."""
        last = 0.0

        def report(done: float) -> None:
            nonlocal last
            check_halt()
            with self._lock:
                self._done, last = self._done + (done - last) * effort / self._effort, done
                self._progress(min(1.0, self._done))

        return report

    def _loop(self, batch: Batch, numbers: range) -> None:
        scores, given = self._scores, self._problem
        problem = given.placed(batch.estimator, self._keep) if self._places_table else given
        for fold in numbers:
            (train, test), at = problem.splits[fold], (batch.places, fold)
            start = time.perf_counter()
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
                scored = problem if isinstance(scorer, Metric | None) else given
                scores.test[place, *at] = score_rows(estimator, scorer, scored, test)
                if self._train_scores:
                    scores.train[place, *at] = score_rows(estimator, scorer, scored, train)
            if self._keep_outputs:
                output = predict_rows(estimator, problem, test)
                for place in batch.places:
                    scores.outputs[place, fold] = output
            scores.score_seconds[at] = time.perf_counter() - fitted
            for place in batch.places if self._keep else ():
                scores.estimators[place, fold] = estimator
            self._advance(batch.effort)(1)

    def _run_group(self, group: list[Batch], numbers: range) -> None:
        """Run batches whose folds are prepared alike, preparing each fold once."""
        places, model = _places(group), group[0].model

        def run_the_rest() -> None:
            start = time.perf_counter()
            rest = [number for number in numbers if not self._is_scored[places, number].all()]
            for folds in self._fold_sets(group, rest, numbers):
                self._charge(self._scores.fit_seconds, places, folds, start)
                for batch in group:
                    for form in dict.fromkeys(map(_form, folds)):
                        self._run_batch(batch, [fold for fold in folds if _form(fold) == form])
                folds.clear()
                start = time.perf_counter()

        size = partial(model._least_bytes, self._problem.X)
        within_memory(run_the_rest, model.device, "One fit of this search", size)

    def _fold_sets(
        self, group: list[Batch], numbers: list[int], share: range
    ) -> Iterator[list[Fold]]:
        """The folds ``numbers`` of this device's ``share``, as many at a time as fit in memory."""
        head, model = group[0].head, group[0].model
        problem = self._problem.placed(head or model)
        key = group[0].head_key, _reading(model)
        shelf = {} if self._shelf is None else self._shelf
        if share in shelf and (shelf[share][0] != key or shrinkage.get() > 1):
            del shelf[share]
        if share in shelf:
            source = iter(shelf.pop(share)[1])
        elif head is None and is_shareable(table := as_table(problem.X)):
            if _reading(model) not in self._shared:
                self._shared[_reading(model)] = SharedTable(problem, table, model)
            source = self._shared[_reading(model)].folds(numbers)
        else:
            source = self._prepared(problem, head, model, numbers)
        budget = self._budget(resolve_device(model.device))
        folds: list[Fold] = []
        for fold in source:
            folds.append(fold)
            self._advance(0)(0)  # a caller may want to stop
            shape = fold.train.count, fold.train.stored_width
            size = max(batch.model._fold_bytes(*shape) for batch in group)
            if (len(folds) + 1) * (size + fold.own_bytes) > budget:
                del fold
                yield folds
                folds = []
        if len(folds) == len(share) and self._shelf is not None:
            shelf[share] = key, list(folds)
        if folds:
            yield folds

    def _run_batch(self, batch: Batch, folds: list[Fold]) -> None:
        assert self._problem.target is not None
        variants, classes, scores = batch.variants(), _class_count(folds[0]), self._scores
        rows, width = max(f.train.count for f in folds), max(f.train.width for f in folds)
        scored = max(rows * self._train_scores, *(len(fold.test) for fold in folds))
        budget = self._budget(folds[0].train.source.device)
        shape = (rows, width, classes if classes > 2 else 1)
        outputs = max(1, self._problem.target.class_count)
        for part, chosen in chunks(variants, len(folds), shape, scored, budget):
            some, places = folds[part], [batch.places[place] for place in chosen]
            at: Any = np.ix_(places, [fold.number for fold in some])
            if self._is_scored[at].all():  # before the memory ran out
                continue
            progress = self._advance(batch.effort * len(some) * len(chosen) / len(variants))
            start = time.perf_counter()
            candidates = [variants[place] for place in chosen]
            fits = self._fit(batch.model, some, candidates, progress)
            self._charge(scores.fit_seconds, places, some, start)
            start = time.perf_counter()
            score = partial(score_batch, fits, some, self._metrics, len(chosen), outputs)
            kept = predict_batch(fits, some, outputs) if self._keep_outputs else None
            for fold, output in zip(some, kept or [], strict=False):
                for place, own in zip(places, output, strict=True):
                    scores.outputs[place, fold.number] = own.to(torch.float64, copy=True)
            scores.test[:, *at] = score(held_out=True, known=kept)
            if self._train_scores:
                scores.train[:, *at] = score(held_out=False)
            self._charge(scores.score_seconds, places, some, start)
            self._is_scored[at] = True
            del fits, score, kept
            progress(1)

    def _prepared(
        self, problem: Problem, head: Any, model: Model, numbers: list[int]
    ) -> Iterator[Fold]:
        return prepared_folds(problem, head, model, numbers)

    def _budget(self, device: torch.device) -> int:
        return batch_bytes(device)

    def _fit(
        self, model: Model, folds: list[Fold], candidates: list[Model], progress: Progress
    ) -> Fits:
        rows = [fold.train for fold in folds]
        return model._fit_batch(rows, candidates, _class_count(folds[0]), progress)

    @staticmethod
    def _charge(seconds: np.ndarray, places: list[int], folds: list[Fold], start: float) -> None:
        share = (time.perf_counter() - start) / (len(places) * len(folds))
        seconds[np.ix_(places, [fold.number for fold in folds])] += share


def _run_task(
    runner_of: Callable[[Problem], Runner],
    fit_params: dict[str, Any],
    candidates: int,
    end: float,
    problem: Problem,
    task: tuple[list[Batch], int],
) -> tuple[list[np.ndarray], list[Exception]]:
    """On a worker, the part of each array of ``Scores`` that some batches give on one fold."""

    def watch(done: float) -> None:
        if time.time() > end:
            raise OutOfTimeError

    watch(0)
    (batches, fold), runner = task, runner_of(replace(problem, fit_params=fit_params))
    runner._start(batches, candidates, watch)
    for work, model in runner._work(batches):
        with runner._placement(model):
            work(range(fold, fold + 1))
    places, scores = _places(batches), runner._scores
    for place in places:
        if (output := scores.outputs[place, fold]) is not None:
            scores.outputs[place, fold] = output.cpu()  # the caller may have no GPU
    return [whole[..., places, fold] for whole in vars(scores).values()], runner._failures


def _places(batches: list[Batch]) -> list[int]:
    return [place for batch in batches for place in batch.places]


def _class_count(fold: Fold) -> int:
    return 0 if fold.classes is None else len(fold.classes)


def _form(fold: Fold) -> Hashable:
    """Equal for folds that one call can fit."""
    return _class_count(fold), fold.train.is_sparse


def _reading(model: Any) -> Hashable:
    """Equal for models that read a table into the same tensor."""
    return (
        model._takes_text,
        model._takes_gaps,
        model._takes_sparse,
        model._takes_infinity(),
        resolve_device(model.device),
    )

"""Scoring every candidate on every fold, in as few fits as the models allow."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from sklearn.base import clone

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
from torchml.base.data.inputs import as_table
from torchml.base.estimators.model import Fits, Model
from torchml.base.estimators.table import TableEstimator
from torchml.base.folds import Fold, SharedTable, is_shareable, prepared_folds, reading_key
from torchml.base.looping import Scorer, fit_rows, predict_rows, score_rows
from torchml.base.problem import Problem
from torchml.base.scoreboard import Scoreboard, Scores, charge
from torchml.core.devices import batch_bytes, resolve_device, resolve_devices, shrinkage
from torchml.core.errors import InputError
from torchml.core.memory import within_memory
from torchml.core.multi_gpu import spread
from torchml.core.progress import OutOfTimeError, Progress, silent
from torchml.core.workers import on_workers, worker_count
from torchml.metrics.scoring import Metric

# Prepared folds that a later run on the same problem and the same earlier steps may use again.
Shelf = dict[range, tuple[Hashable, list[Fold]]]


class Runner:
    """Runs searches on one problem.

    A subclass that gets its rows elsewhere overrides ``_prepared``, ``_budget`` and ``_fit``.
    """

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
        self._keep_estimators, self._keep_outputs = keep_estimators, keep_outputs
        self._train_scores, self._error_score, self._shelf = train_scores, error_score, shelf
        self._metrics = [scorer for scorer in scorers if isinstance(scorer, Metric)]
        plain = keep_estimators or problem.fit_params or len(self._metrics) < len(scorers)
        several = problem.target is not None and problem.target.values.ndim > 1
        self._batched = batched and not plain and not several and problem.target is not None
        self._places_table = batched
        self._shared: dict[Hashable, SharedTable] = {}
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
                groups.setdefault((batch.head_key, reading_key(batch.model)), []).append(batch)
            else:
                groups[None].append(batch)
        if (workers := worker_count()) > 1:
            self._run_on_workers(groups.values(), workers, time.time() + seconds)
        else:
            for work, model in chain.from_iterable(map(self._work, groups.values())):
                self._spread(work, model)
        return self._board.result()

    def refit(self, estimator: Any) -> Any:
        """Fit ``estimator`` on all rows of the problem."""
        weights = self._problem.weights
        with self._placement(final_step(estimator)):
            if is_batchable(estimator) and (weights is None or weights.all()):
                shared = self._shared.get(reading_key(estimator))
                if shared is not None:
                    shared.refit(estimator, self._problem.X)
                    return estimator
            return fit_rows(estimator, self._problem.placed(estimator, lasting=True))

    def _start(self, batches: list[Batch], candidates: int, progress: Progress) -> None:
        shape = len(self._scorers), candidates, len(self._problem.splits)
        self._board = Scoreboard(shape, sum(batch.effort for batch in batches) * shape[2], progress)

    def _is_grouped(self, batch: Batch) -> bool:
        return self._batched and batch.is_batchable

    def _work(self, group: list[Batch]) -> list[tuple[Callable[[range], None], Any]]:
        """Functions that run ``group`` on some folds, each with its model."""
        if group and self._is_grouped(group[0]):
            return [(partial(self._run_group, group), group[0].model)]
        return [(partial(self._loop, batch), batch.model) for batch in group]

    def _run_on_workers(self, groups: Iterable[list[Batch]], workers: int, end: float) -> None:
        folds, problem = len(self._problem.splits), self._problem
        hands = [hand for group in groups for hand in dealt(group, math.ceil(2 * workers / folds))]
        tasks = [(hand, fold) for hand in hands for fold in range(folds)]
        work = partial(_run_task, self._like, problem.fit_params, len(self._board.is_scored), end)
        with closing(on_workers(work, replace(problem, fit_params={}), tasks)) as results:
            for number, (part, failures) in results:
                hand, fold = tasks[number]
                self._board.enter(_places(hand), fold, part)
                self._board.failures += failures
                self._board.advance(sum(batch.effort for batch in hand))(1)

    def _spread(self, work: Callable[[range], None], model: Any) -> None:
        device = model.device if isinstance(model, TableEstimator) else "cpu"
        with self._placement(model):
            spread(work, len(self._problem.splits), resolve_devices(device))

    def _placement(self, model: Any) -> AbstractContextManager[None]:
        X = self._problem.X
        is_sized = isinstance(model, TableEstimator) and len(getattr(X, "shape", ())) == 2
        return model._placement(X) if is_sized else nullcontext()

    def _loop(self, batch: Batch, numbers: range) -> None:
        scores, given = self._board.scores, self._problem
        problem = (
            given.placed(batch.estimator, self._keep_estimators) if self._places_table else given
        )
        for fold in numbers:
            (train, test), at = problem.splits[fold], (batch.places, fold)
            start = time.perf_counter()
            try:
                estimator = fit_rows(clone(batch.estimator), problem, train)
            except Exception as error:
                if self._error_score == "raise" or isinstance(error, InputError):
                    raise
                self._board.failures += [error] * len(batch.places)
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
            for place in batch.places if self._keep_estimators else ():
                scores.estimators[place, fold] = estimator
            self._board.advance(batch.effort)(1)

    def _run_group(self, group: list[Batch], numbers: range) -> None:
        """Run batches whose folds are prepared alike, preparing each fold once."""
        places, model = _places(group), group[0].model

        def run_the_rest() -> None:
            start = time.perf_counter()
            rest = [number for number in numbers if not self._board.is_scored[places, number].all()]
            for folds in self._fold_sets(group, rest, numbers):
                charge(self._board.scores.fit_seconds, places, folds, start)
                for batch in group:
                    for form in dict.fromkeys(fold.form for fold in folds):
                        self._run_batch(batch, [fold for fold in folds if fold.form == form])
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
        reading = reading_key(model)
        key = group[0].head_key, reading
        shelf = {} if self._shelf is None else self._shelf
        if share in shelf and (shelf[share][0] != key or shrinkage.get() > 1):
            del shelf[share]
        if share in shelf:
            source = iter(shelf.pop(share)[1])
        elif head is None and is_shareable(table := as_table(problem.X)):
            if reading not in self._shared:
                self._shared[reading] = SharedTable(problem, table, model)
            source = self._shared[reading].folds(numbers)
        else:
            source = self._prepared(problem, head, model, numbers)
        budget = self._budget(resolve_device(model.device))
        folds: list[Fold] = []
        for fold in source:
            folds.append(fold)
            self._board.advance(0)(0)  # a caller may want to stop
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
        variants, classes, scores = batch.variants(), folds[0].class_count, self._board.scores
        rows, width = max(f.train.count for f in folds), max(f.train.width for f in folds)
        scored = max(rows * self._train_scores, *(len(fold.test) for fold in folds))
        budget = self._budget(folds[0].train.source.device)
        shape = (rows, width, classes if classes > 2 else 1)
        outputs = max(1, self._problem.target.class_count)
        for part, chosen in chunks(variants, len(folds), shape, scored, budget):
            some, places = folds[part], [batch.places[place] for place in chosen]
            at: Any = np.ix_(places, [fold.number for fold in some])
            if self._board.is_scored[at].all():  # before the memory ran out
                continue
            progress = self._board.advance(batch.effort * len(some) * len(chosen) / len(variants))
            start = time.perf_counter()
            candidates = [variants[place] for place in chosen]
            fits = self._fit(batch.model, some, candidates, progress)
            charge(scores.fit_seconds, places, some, start)
            start = time.perf_counter()
            score = partial(score_batch, fits, some, self._metrics, len(chosen), outputs)
            kept = predict_batch(fits, some, outputs) if self._keep_outputs else None
            for fold, output in zip(some, kept or [], strict=False):
                for place, own in zip(places, output, strict=True):
                    scores.outputs[place, fold.number] = own.to(torch.float64, copy=True)
            scores.test[:, *at] = score(held_out=True, known=kept)
            if self._train_scores:
                scores.train[:, *at] = score(held_out=False)
            charge(scores.score_seconds, places, some, start)
            self._board.is_scored[at] = True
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
        from torchml.base.estimators import batch
        from torchml.base.estimators import model as models

        steps = models.start_batch(batch.Batch(rows, candidates))
        while True:
            try:
                progress(next(steps))
            except StopIteration as end:
                return end.value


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
    return runner._board.part(_places(batches), fold), runner._board.failures


def _places(batches: list[Batch]) -> list[int]:
    return [place for batch in batches for place in batch.places]

"""Working through a group of jobs on one device, in steps between which a run can pause."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from torchml.base.data.inputs import take
from torchml.base.engine import sizing
from torchml.base.engine.dataset import Dataset
from torchml.base.engine.folds import Fold, FoldSource, SharedTable, is_shareable
from torchml.base.engine.jobs import Job, Outputs, Result
from torchml.base.engine.looping import evaluate
from torchml.base.engine.planning import Plan
from torchml.base.engine.scoring import BatchScorer
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.model import start_batch
from torchml.core.devices import resolve_device, shrinkage
from torchml.core.memory import DeviceMemoryError, is_out_of_memory, within_memory
from torchml.core.warnings import collecting, distinct
from torchml.metrics.scoring import Metric

Pauses = Generator[None, None, None]


@dataclass(frozen=True)
class Context:
    """What the tasks of one run share."""

    dataset: Dataset
    outputs: Outputs
    source: FoldSource
    tolerate: Callable[[Exception], bool]
    uses_device: bool  # whether the table is read once, onto the device
    pending: set[Job]  # neither finished nor dropped

    def needs_estimator(self, job: Job) -> bool:
        """Whether the user, or a function of theirs, gets to see the fitted estimator."""
        return job.keep_estimator or not self.has_only_metrics

    @cached_property
    def has_only_metrics(self) -> bool:
        return all(isinstance(scorer, Metric) for scorer in self.outputs.scorers)


class Task(ABC):
    """Some jobs, and how far they have come."""

    def __init__(self, context: Context, jobs: Sequence[Job]) -> None:
        self._context, self._jobs = context, jobs
        self._pauses: Pauses | None = None
        self._finished: dict[Job, Result] = {}
        self._warnings: list[Warning] = []
        self._idle_seconds, self._idle_since = 0.0, perf_counter()
        self.partial_cost = 0.0  # what has been done of the jobs that are under way

    def advance(self, after_step: Callable[[dict[Job, Result]], bool]) -> None:
        """Work until the jobs are done, or until ``after_step`` of the new results says to stop."""
        # If a step raises, the next call starts again with the jobs that are left.
        pauses, self._pauses, self.partial_cost = self._pauses or self._steps(), None, 0.0
        is_running = True
        while is_running:
            self._idle_seconds += perf_counter() - self._idle_since
            with collecting(self._warnings):
                is_running = next(pauses, False) is None
            finished, self._finished, self._idle_since = self._finished, {}, perf_counter()
            if (is_running or finished) and after_step(finished):
                self._pauses = pauses
                return

    @abstractmethod
    def _steps(self) -> Pauses:
        """Put the result of each pending job into ``_finished``."""

    def _clock(self) -> float:
        """Seconds, which stand still during a pause."""
        return perf_counter() - self._idle_seconds

    def _pending(self, jobs: Sequence[Job]) -> list[Job]:
        return [job for job in jobs if job in self._context.pending and job not in self._finished]

    def _take_warnings(self) -> tuple[Warning, ...]:
        taken = tuple(distinct(self._warnings))
        self._warnings.clear()
        return taken

    @contextmanager
    def _failing(self, jobs: Sequence[Job]) -> Iterator[None]:
        """End ``jobs`` with an error that the run tolerates, and go on after the block."""
        try:
            yield
        except Exception as error:
            if self._is_retried(error) or not self._context.tolerate(error):
                raise
            failed = Result(warnings=self._take_warnings(), error=error.with_traceback(None))
            self._finished |= {job: replace(failed) for job in self._pending(jobs)}

    def _is_retried(self, error: Exception) -> bool:
        return False


class LoopedTask(Task):
    """Fits any estimator by its own ``fit``, a job at a time. It is the batched task's oracle."""

    def _steps(self) -> Pauses:
        for job in self._jobs:
            if job in self._context.pending:
                self._run(job)
                yield

    def _run(self, job: Job) -> None:
        dataset, split, start = self._context.dataset, job.split, self._clock()
        estimator, fitted = job.candidate.build(), None
        reader = estimator if self._context.uses_device else None
        table = dataset.table(reader, split, job.keep_estimator)
        with self._failing([job]):
            X, y = take(table, split.train), take(dataset.y, split.train)
            estimator.fit(X, y, **dataset.fit_arguments(estimator, split))
            fitted = self._clock()
        if fitted is None:
            return
        result = Result()
        if len(split.test):
            result = evaluate(estimator, dataset, table, split, self._context.outputs)
        result.estimator = estimator if job.keep_estimator else None
        result.fit_seconds, result.score_seconds = fitted - start, self._clock() - fitted
        result.warnings = self._take_warnings()
        self._finished[job] = result


@dataclass
class _FoldJobs:
    """The jobs that train on one prepared fold."""

    key: Hashable
    plan: Plan  # of any of them
    jobs: list[Job] = field(default_factory=list)
    fold: Any = None
    seconds: float = 0.0  # each job's share of the preparation
    warnings: tuple[Warning, ...] = ()


class BatchedTask(Task):
    """Prepares each fold once, and fits as many folds and candidates together as memory allows."""

    def __init__(self, context: Context, jobs: Sequence[Job], plans: dict[Job, Plan]) -> None:
        super().__init__(context, jobs)
        self._plans, self._model = plans, plans[jobs[0]].model

    def advance(self, after_step: Callable[[dict[Job, Result]], bool]) -> None:
        work, size = partial(super().advance, after_step), self._least_bytes
        try:
            within_memory(work, self._model.device, "One fit of this search", size)
        except DeviceMemoryError as error:
            if not self._context.tolerate(error):
                raise
            after_step({job: Result(error=error) for job in self._pending(self._jobs)})

    def _least_bytes(self) -> int:
        return self._model._least_bytes(self._context.dataset.X)

    def _is_retried(self, error: Exception) -> bool:
        return is_out_of_memory(error)

    def _steps(self) -> Pauses:
        by_fold = self._by_fold()
        device, cache = resolve_device(self._model.device), self._context.dataset.cache
        known = cache.folds.pop(device, {})
        known = {own.key: known[own.key] for own in by_fold if own.key in known}
        if shrinkage.get() > 1:
            known.clear()
        budget, held, is_whole = self._context.source.budget(device), list[_FoldJobs](), True
        partitioned: set[Hashable] = set()
        for own in by_fold:
            if own.key in known:
                own.fold, own.warnings = (kept := known.pop(own.key)).fold, kept.warnings
                del kept
            elif self._pending(own.jobs):
                with self._failing(own.jobs):
                    self._prepare(own, by_fold, partitioned)
                yield
            if own.fold is None:
                continue
            held.append(own)
            models = {self._plans[job].batch_key: self._plans[job].model for job in own.jobs}
            if own is not by_fold[-1] and not sizing.has_room(
                len(held), own.fold, models.values(), budget
            ):
                yield from self._fit_folds(held)
                while held:
                    held.pop().fold = None
                is_whole = False
        yield from self._fit_folds(held)
        if is_whole:
            cache.folds[device] = {own.key: own for own in held}

    def _by_fold(self) -> list[_FoldJobs]:
        dataset, pending = self._context.dataset, self._pending(self._jobs)
        is_kept = isinstance(dataset.X, Tensor) and any(map(self._context.needs_estimator, pending))
        by_key: dict[Hashable, _FoldJobs] = {}
        for job in pending:
            key = self._plans[job].fold_key, job.split, is_kept
            if key not in by_key:
                by_key[key] = _FoldJobs(key, self._plans[job])
            by_key[key].jobs.append(job)
        return list(by_key.values())

    def _prepare(
        self, own: _FoldJobs, by_fold: list[_FoldJobs], partitioned: set[Hashable]
    ) -> None:
        dataset, split, start = self._context.dataset, own.jobs[0].split, self._clock()
        head, model = own.plan.head, own.plan.model
        table = self._table(own)
        if head is None and split.columns is None and is_shareable(table):
            key = own.plan.fold_key, resolve_device(model.device)
            if key not in dataset.cache.tables:
                dataset.cache.tables[key] = SharedTable(dataset, table, model)
            if key not in partitioned:
                splits = [o.jobs[0].split for o in by_fold if o.plan.fold_key == own.plan.fold_key]
                dataset.cache.tables[key].partition(dataset, splits)
                partitioned.add(key)
            own.fold = dataset.cache.tables[key].fold(dataset, split)
        else:
            own.fold = self._context.source.prepare(dataset, table, split, head, model)
        own.seconds, own.warnings = (self._clock() - start) / len(own.jobs), self._take_warnings()

    def _table(self, own: _FoldJobs) -> Any:
        head, is_kept = own.plan.head, any(map(self._context.needs_estimator, own.jobs))
        first = own.plan.model if head is None else head
        return self._context.dataset.table(first, own.jobs[0].split, is_kept and head is not None)

    def _fit_folds(self, held: list[_FoldJobs]) -> Pauses:
        for folds, jobs in self._rectangles(held):
            budget = self._context.source.budget(folds[0].fold.train.source.device)
            models = [self._plans[job].model for job in jobs[0]]
            scores_train = self._context.outputs.train_scores
            for some, chosen in sizing.batches(
                [f.fold for f in folds], models, scores_train, budget
            ):
                grid = [[own[index] for index in chosen] for own in jobs[some]]
                with self._failing([job for own in grid for job in own]):
                    yield from self._fit_batch(folds[some], grid)
                self.partial_cost = 0.0
                yield

    def _rectangles(self, held: list[_FoldJobs]) -> list[tuple[list[_FoldJobs], list[list[Job]]]]:
        """Sets of F folds, each with the F x H jobs that one call can fit on them."""
        rectangles: dict[Hashable, tuple[list[_FoldJobs], list[list[Job]]]] = {}
        for own in held:
            by_batch: dict[Hashable, list[Job]] = {}
            for job in self._pending(own.jobs):
                by_batch.setdefault(self._plans[job].batch_key, []).append(job)
            for batch_key, jobs in by_batch.items():
                key = batch_key, own.fold.form, tuple(self._plans[job].varied for job in jobs)
                folds, grid = rectangles.setdefault(key, ([], []))
                folds.append(own)
                grid.append(jobs)
        return list(rectangles.values())

    def _fit_batch(self, folds: list[_FoldJobs], grid: list[list[Job]]) -> Pauses:
        cells = {(f, h): job for f, own in enumerate(grid) for h, job in enumerate(own)}
        models, pending = [self._plans[job].model for job in grid[0]], self._context.pending
        batch, start = Batch([own.fold.train for own in folds], models), self._clock()
        steps, cost = start_batch(batch), sum(job.candidate.cost for job in cells.values())
        seen = -1
        while True:
            if seen != len(pending):  # else nothing has been dropped since the last step
                seen = len(pending)
                batch.dropped.update(at for at, job in cells.items() if job not in pending)
            if len(batch.dropped) == len(cells):
                return
            with self._context.source.fitting(models[0]):
                try:
                    self.partial_cost = cost * next(steps)
                except StopIteration as end:
                    fitted = end.value
                    break
            yield
        wanted = {at: job for at, job in cells.items() if at not in batch.dropped}
        fit_seconds, start = (self._clock() - start) / len(wanted), self._clock()
        results = self._results(fitted, folds, wanted, len(models))
        score_seconds, warnings = (self._clock() - start) / len(wanted), self._take_warnings()
        for (fold, _), job in wanted.items():
            result = self._finished[job] = results[job]
            result.fit_seconds, result.score_seconds = (
                folds[fold].seconds + fit_seconds,
                score_seconds,
            )
            result.warnings = folds[fold].warnings + warnings

    def _results(
        self,
        fitted: FittedBatch,
        folds: list[_FoldJobs],
        wanted: dict[tuple[int, int], Job],
        candidates: int,
    ) -> dict[Job, Result]:
        context, outputs = self._context, self._context.outputs
        assert context.dataset.target is not None
        tested = {f: folds[f].fold for f, _ in wanted if folds[f].fold.test is not None}
        known, test, train = None, {}, {}
        if tested and context.has_only_metrics:
            width = max(1, context.dataset.target.class_count)
            scorer, metrics = (
                BatchScorer(fitted, tested, candidates, width),
                list[Any](outputs.scorers),
            )
            known = scorer.test_predictions() if outputs.predictions else None
            test = scorer.scores(metrics, True, known) if metrics else {}
            train = scorer.scores(metrics, False) if metrics and outputs.train_scores else {}
        results = {}
        for (f, h), job in wanted.items():
            result = Result(test[f][h] if f in test else None, train[f][h] if f in train else None)
            if known and f in known:
                result.predictions = known[f][h].to(torch.float64, copy=True)
            if context.needs_estimator(job):
                estimator = self._estimator(job, folds[f].fold, fitted, f, h)
                if f in tested and not context.has_only_metrics:
                    table = context.dataset.table(estimator, job.split, is_kept=True)
                    result = evaluate(estimator, context.dataset, table, job.split, outputs)
                result.estimator = estimator if job.keep_estimator else None
            results[job] = result
        return results

    def _estimator(
        self, job: Job, fold: Fold, fitted: FittedBatch, index: int, candidate: int
    ) -> Any:
        plan = self._plans[job]
        model = plan.model._variant({"state_": fold.encoder.reader.state_})
        with self._context.source.fitting(model):
            model._adopt(fitted.state(index, candidate), fold.train, fold.encoder.like)
        return plan.assemble(fold.encoder.head, model)

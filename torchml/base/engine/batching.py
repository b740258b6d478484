"""The task that fits folds and candidates together."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from torchml.base.engine import sizing
from torchml.base.engine.folds import Fold, SharedTable, is_shareable
from torchml.base.engine.jobs import Candidate, Job, Result, Split
from torchml.base.engine.looping import evaluate
from torchml.base.engine.planning import Plan, Template, final_step, with_input_names
from torchml.base.engine.scoring import BatchScorer, downloaded
from torchml.base.engine.tasks import Context, Pauses, Task
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.model import Model, start_batch
from torchml.base.estimators.state import State
from torchml.core.devices import resolve_device, shrinkage
from torchml.core.memory import DeviceMemoryError, is_fault_of_gpu, within_memory


@dataclass(eq=False)
class _FoldJobs:
    """The jobs that train on one prepared fold."""

    split: Split
    template: Template  # of any of them
    by_batch: dict[int, list[Job]] = field(default_factory=dict)
    fold: Any = None
    seconds: float = 0.0  # each job's share of the preparation
    warnings: tuple[Warning, ...] = ()

    @property
    def jobs(self) -> list[Job]:
        return list(chain.from_iterable(self.by_batch.values()))


class BatchedTask(Task):
    """Prepares each fold once, and fits as many folds and candidates together as memory allows."""

    def __init__(self, context: Context, jobs: Sequence[Job], plans: dict[Candidate, Plan]) -> None:
        super().__init__(context, jobs)
        self._plans, self._model = plans, plans[jobs[0].candidate].model
        # The steps of an estimator that goes to the user read a given tensor where it is.
        is_tensor = isinstance(context.dataset.X, Tensor)
        self._is_kept = is_tensor and any(map(context.needs_estimator, jobs))

    def advance(self, after_step: Callable[[dict[Job, Result]], bool]) -> None:
        work = partial(super().advance, after_step)
        size = partial(self._model._least_bytes, self._context.dataset.X)
        try:
            within_memory(work, self._model.device, "One fit of this search", size)
        except DeviceMemoryError as error:
            if not self._context.tolerate(error):
                raise
            after_step({job: Result(error=error) for job in self._pending(self._jobs)})

    def _is_retried(self, error: Exception) -> bool:
        return is_fault_of_gpu(error, self._model.device)

    def _steps(self) -> Pauses:
        by_fold = self._by_fold()
        device, cache = resolve_device(self._model.device), self._context.dataset.cache
        # A last fit leaves the cache alone, since the search may go on with the folds in there.
        is_search = any(len(own.split.test) for own in by_fold.values())
        known = cache.folds.pop(device, {}) if is_search else cache.folds.get(device, {})
        known = {key: known[key] for key in by_fold if key in known and shrinkage.get() == 1}
        budget, held = self._context.source.budget(device), dict[Hashable, _FoldJobs]()
        holds_all, is_joined = True, any(job.candidate.stops_early for job in self._jobs)
        for number, (key, own) in enumerate(by_fold.items(), 1):
            if key in known:
                own.fold, own.warnings = known[key].fold, known.pop(key).warnings
            elif not self._context.pending.isdisjoint(own.jobs):
                with self._failing(own.jobs):
                    self._prepare(own, by_fold.values())
                yield
            if own.fold is None:
                continue
            held[key] = own
            models = [self._plans[jobs[0].candidate].model for jobs in own.by_batch.values()]
            is_last = is_joined or number == len(by_fold)
            if not is_last and not sizing.has_room(len(held), own.fold, models, budget):
                yield from self._fit_folds(held.values())
                while held:
                    held.popitem()[1].fold = None
                holds_all = False
        yield from self._fit_folds(held.values())
        if holds_all and is_search:
            cache.folds[device] = held

    def _by_fold(self) -> dict[Hashable, _FoldJobs]:
        """The pending jobs, by the key that their fold has in the cache."""
        found: dict[tuple[Split, int], _FoldJobs] = {}
        for job in self._pending(self._jobs):
            template = self._plans[job.candidate].template
            if (own := found.get(key := (job.split, template.fold_group))) is None:
                own = found[key] = _FoldJobs(job.split, template)
            own.by_batch.setdefault(template.batch_group, []).append(job)
        return {(own.template.fold_key, own.split, self._is_kept): own for own in found.values()}

    def _prepare(self, own: _FoldJobs, others: Iterable[_FoldJobs]) -> None:
        dataset, template, start = self._context.dataset, own.template, self._clock()
        head, model = template.head, final_step(template.estimator)
        first = model if head is None else head
        table = dataset.table(first, own.split, self._is_kept and head is not None)
        if head is None and own.split.columns is None and is_shareable(table):
            key = template.fold_key, resolve_device(model.device)
            if key not in dataset.cache.tables:
                dataset.cache.tables[key] = SharedTable(dataset, table, model)
            splits = (
                other.split for other in others if other.template.fold_group == template.fold_group
            )
            own.fold = dataset.cache.tables[key].fold(dataset, own.split, splits)
        else:
            own.fold = self._context.source.prepare(dataset, table, own.split, head, model)
        own.seconds, own.warnings = (self._clock() - start) / len(own.jobs), self._take_warnings()

    def _fit_folds(self, held: Iterable[_FoldJobs]) -> Pauses:
        scores_train = self._context.outputs.train_scores
        for folds, jobs in self._rectangles(held):
            prepared = [own.fold for own in folds]
            budget = self._context.source.budget(prepared[0].train.source.device)
            models = [self._plans[job.candidate].model for job in jobs[0]]
            is_joined = jobs[0][0].candidate.stops_early
            for some, chosen in sizing.batches(prepared, models, scores_train, budget, is_joined):
                grid = [own[index] for own in jobs[some] for index in chosen]
                with self._failing(grid):
                    yield from self._fit_batch(folds[some], [models[h] for h in chosen], grid)
                self.partial_cost = 0.0
                yield

    def _rectangles(
        self, held: Iterable[_FoldJobs]
    ) -> list[tuple[list[_FoldJobs], list[list[Job]]]]:
        """Sets of F folds, each with the F by H jobs that one call can fit on them."""
        rectangles: dict[Hashable, tuple[list[_FoldJobs], list[list[Job]]]] = {}
        for own in held:
            for batch_group, jobs in own.by_batch.items():
                if jobs := self._pending(jobs):
                    variations = tuple(self._plans[job.candidate].variation for job in jobs)
                    key = batch_group, own.fold.form, variations
                    folds, grid = rectangles.setdefault(key, ([], []))
                    folds.append(own)
                    grid.append(jobs)
        return list(rectangles.values())

    def _fit_batch(self, folds: list[_FoldJobs], models: list[Model], jobs: list[Job]) -> Pauses:
        """Fit ``jobs``, which are in the order of the folds, and then of the models."""
        start, trained = self._clock(), [own.fold.train for own in folds]
        is_watched = jobs[0].candidate.stops_early and all(own.fold.test for own in folds)
        held_out = [own.fold.validation() for own in folds] if is_watched else []
        batch = Batch(trained, models, held_out=held_out, hurry=self._context.hurry)
        steps, cost = start_batch(batch), sum(job.candidate.cost for job in jobs)
        pending, counted = self._context.pending, -1
        while True:
            if counted != (counted := len(pending)):  # else no job has been dropped since
                dropped = (index for index, job in enumerate(jobs) if job not in pending)
                batch.dropped.update(divmod(index, len(models)) for index in dropped)
            if len(batch.dropped) == len(jobs):
                return
            with self._context.source.fitting(models[0]):
                try:
                    self.partial_cost = cost * next(steps)
                except StopIteration as end:
                    fitted = end.value
                    break
            yield
        fit_seconds, start = (self._clock() - start) / len(jobs), self._clock()
        results = self._scored(fitted, [own.fold for own in folds], batch)
        for index, job in enumerate(jobs):
            if self._context.needs_estimator(job) and job in pending:
                fold, candidate = divmod(index, len(models))
                state = fitted.state(fold, candidate)
                results[index] = self._with_estimator(results[index], job, folds[fold].fold, state)
            if is_watched and job in pending:
                results[index].found = fitted.found(index % len(models))
        score_seconds, warnings = (self._clock() - start) / len(jobs), self._take_warnings()
        for number, own in enumerate(folds):
            seconds, given = own.seconds + fit_seconds, own.warnings + warnings
            for result in results[number * len(models) : (number + 1) * len(models)]:
                result.fit_seconds, result.score_seconds, result.warnings = (
                    seconds,
                    score_seconds,
                    given,
                )
        self._finished.update(zip(jobs, results, strict=True))

    def _scored(self, fitted: FittedBatch, folds: list[Fold], batch: Batch) -> list[Result]:
        """A result for each fold and candidate, with all that the batch itself can compute."""
        context, outputs = self._context, self._context.outputs
        assert context.dataset.target is not None
        count, dropped = len(batch.candidates), Counter(fold for fold, _ in batch.dropped)
        tested = {i: own for i, own in enumerate(folds) if own.test and dropped[i] < count}
        test, train, known = {}, {}, {}
        if tested and context.has_only_metrics:
            scorer = BatchScorer(fitted, tested, count, max(1, context.dataset.target.class_count))
            metrics = list[Any](outputs.scorers)
            known = scorer.test_predictions() if outputs.predictions else {}
            test = scorer.scores(metrics, True, known) if metrics else {}
            train = scorer.scores(metrics, False) if metrics and outputs.train_scores else {}
        known = known if isinstance(context.dataset.X, Tensor) else downloaded(known)
        results: list[Result] = []
        nothing = [None] * count
        for index in range(len(folds)):
            copies = [own.to(torch.float64, copy=True) for own in known.pop(index, ())]
            results += map(
                Result, test.get(index, nothing), train.get(index, nothing), copies or nothing
            )
        return results

    def _with_estimator(self, result: Result, job: Job, fold: Fold, state: State) -> Result:
        """Make the job's ordinary estimator, to keep or for a user's function to score."""
        context, plan = self._context, self._plans[job.candidate]
        model = plan.model._variant({"state_": fold.encoder.reader.state_})
        with context.source.fitting(model):
            model._adopt(state, fold.train, fold.encoder.like)
        estimator = plan.template.assemble(fold.encoder.head, model)
        if fold.test is not None and not context.has_only_metrics:
            table = context.dataset.table(estimator, job.split, is_kept=True)
            result = evaluate(estimator, context.dataset, table, job.split, context.outputs)
        result.estimator = with_input_names(estimator) if job.keep_estimator else None
        return result

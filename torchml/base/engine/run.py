"""A run: jobs that advance by a budget of time, and that can be dropped on the way."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import sklearn

from torchml.base.engine.batching import BatchedTask
from torchml.base.engine.dataset import Dataset
from torchml.base.engine.folds import FoldSource
from torchml.base.engine.jobs import Candidate, Job, Outputs, Result
from torchml.base.engine.planning import Plan, connected_groups, deal, final_step, plan_candidates
from torchml.base.engine.tasks import Context, LoopedTask, Task
from torchml.base.estimators.model import check_options
from torchml.base.estimators.running import threads
from torchml.base.estimators.table import TableEstimator, choosing_for
from torchml.core.devices import resolve_devices
from torchml.core.multi_gpu import check_halt, spread
from torchml.core.progress import Progress, silent
from torchml.core.warnings import collecting, distinct, reissue
from torchml.core.workers import on_workers, worker_count


def _tolerate_nothing(error: Exception) -> bool:
    return False


def _tolerate_all(error: Exception) -> bool:
    return True


class Run:
    """Fits ``jobs`` on a dataset, in as few batches as the models allow, and in about their order.

    Nothing is fitted before ``advance``. Each warning is kept with its results, and given once.

    Parameters
    ----------
    outputs : the scores and predictions to compute for the jobs that have test rows
    collect : takes each job and its result as it ends, which ``results`` then does not hold.
        It may drop other jobs.
    tolerate : says which errors end only their jobs, as ``Result.error``, and not the run
    source : where the rows of the splits come from
    batched : False fits each job by the estimator's own ``fit``, on the table as it was given

    Examples
    --------
    >>> import numpy as np
    >>> from torchml import Ridge
    >>> from torchml.base.data.inputs import read_target
    >>> from torchml.base.engine import Candidate, Split
    >>> X, y, ridge = np.arange(8.0)[:, None], 2 * np.arange(8.0), Ridge()
    >>> split = Split(train=np.arange(6), test=np.arange(6, 8))
    >>> jobs = [Job(split, Candidate(ridge, {"alpha": alpha})) for alpha in (0, 1)]
    >>> run = Run(Dataset(X, y, read_target(y, 8, False)), jobs, Outputs(predictions=True))
    >>> run.drop(jobs[1:])
    >>> [result.predictions.round().tolist() for result in run.finish().values()]
    [[[12.0], [14.0]]]
    """

    def __init__(
        self,
        dataset: Dataset,
        jobs: Iterable[Job],
        outputs: Outputs = Outputs(),  # noqa: B008 (it is frozen)
        *,
        collect: Callable[[Job, Result], None] | None = None,
        tolerate: Callable[[Exception], bool] = _tolerate_nothing,
        source: FoldSource | None = None,
        batched: bool = True,
    ) -> None:
        jobs = list(dict.fromkeys(jobs))
        self.results: dict[Job, Result] = {}
        self._collect, self._is_local = collect, source is not None
        self._context = Context(
            dataset, outputs, source or FoldSource(), tolerate, batched, set(jobs)
        )
        self._total_cost = self._cost_left = sum(job.candidate.cost for job in jobs)
        self._lock, self._progress, self._warnings = threading.RLock(), 0.0, list[Warning]()
        self._shown = 0
        self._plans = self._plan(jobs) if batched else {}
        self._groups = connected_groups(jobs, self._plans)
        self._tasks: dict[range, Task] = {}  # of the first group, by their share of its splits
        self._is_checked = False

    @property
    def is_finished(self) -> bool:
        """Whether every job has ended or been dropped."""
        return not self._context.pending

    def advance(self, seconds: float = math.inf, progress: Progress = silent) -> bool:
        """Work until the first pause after ``seconds``, and return ``is_finished``.

        A fit goes on where it paused, so 0 seconds make one step. The workers of a joblib backend
        keep nothing between calls: there, a fit that does not end in time starts again.
        """
        end = time.monotonic() + seconds
        # The run names the step that gets each of its own arguments, which routing would refuse.
        routing = None if self._context.dataset.fit_params else False
        with sklearn.config_context(enable_metadata_routing=routing):
            self._check_options()
            if self._is_local or (workers := worker_count()) == 1 or len(self._context.pending) < 2:
                self._advance_here(end, progress)
            else:
                self._advance_on_workers(workers, time.time() + seconds, progress)
        self._warnings = distinct(self._warnings)
        shown, self._shown = self._shown, len(self._warnings)
        reissue(self._warnings[shown:])
        return self.is_finished

    def finish(self, progress: Progress = silent) -> dict[Job, Result]:
        """Run to the end, and return ``results``."""
        self.advance(progress=progress)
        return self.results

    def drop(self, jobs: Iterable[Job]) -> None:
        """Give up ``jobs``, even in the middle of their fit. They get no result."""
        with self._lock:
            for job in jobs:
                if job in self._context.pending:
                    self._context.pending.remove(job)
                    self._cost_left -= job.candidate.cost

    def hurry(self) -> None:
        """Make the candidates that stop early end at their next pause, with their best so far."""
        self._context.hurry.set()

    def _plan(self, jobs: Sequence[Job]) -> dict[Candidate, Plan]:
        """The plan of each candidate that can go into a batch."""
        dataset = self._context.dataset
        if dataset.fit_params or dataset.target is None:
            return {}
        plans = plan_candidates(dict.fromkeys(job.candidate for job in jobs))
        if dataset.target.values.ndim > 1:
            plans = {own: plan for own, plan in plans.items() if plan.model._batches_targets}
        if dataset.exposure is not None:
            plans = {own: plan for own, plan in plans.items() if plan.model._batches_exposure}
        if dataset.weights is not None and not dataset.weights.all():
            # An estimator's own fit knows what to say of rows of weight zero, such as out of bag.
            for job in jobs:
                if job.split.train is None:
                    plans.pop(job.candidate, None)
        return plans

    def _check_options(self) -> None:
        """Find a parameter that is out of range before anything is fitted."""
        if self._is_checked:
            return
        for candidate, plan in self._plans.items():
            try:
                check_options(plan.model, self._context.dataset.exposure is not None)
            except Exception as error:
                if not self._context.tolerate(error):
                    raise
                failed = (
                    job for group in self._groups for job in group if job.candidate is candidate
                )
                self._deliver({job: Result(error=error) for job in failed})
        self._is_checked = True

    def _deliver(self, results: dict[Job, Result]) -> None:
        pending, collect = self._context.pending, self._collect or self.results.__setitem__
        for job, result in results.items():
            if job in pending:
                pending.remove(job)
                self._cost_left -= job.candidate.cost
                self._warnings += result.warnings
                collect(job, result)

    def _report(self, progress: Progress) -> None:
        under_way = sum(task.partial_cost for task in self._tasks.values())
        done = 1 - (self._cost_left - under_way) / (self._total_cost or 1)
        self._progress = 1.0 if self.is_finished else min(1.0, max(self._progress, done))
        progress(self._progress)

    def _advance_here(self, end: float, progress: Progress) -> None:
        is_paused = False

        def after_step(results: dict[Job, Result]) -> bool:
            nonlocal is_paused
            check_halt()
            with self._lock:
                self._deliver(results)
                self._report(progress)
            if is_late := end < math.inf and self._context.source.agree(time.monotonic() >= end):
                is_paused = True
            return is_late and not self._context.pending.isdisjoint(self._groups[0])

        while self._groups and not is_paused:
            group = self._groups[0]
            if not self._context.pending.isdisjoint(group):
                self._advance_group(group, after_step)
            if self._context.pending.isdisjoint(group):
                self._groups, self._tasks = self._groups[1:], {}

    def _advance_group(
        self, group: list[Job], after_step: Callable[[dict[Job, Result]], bool]
    ) -> None:
        """Share the group's splits among its model's devices, each with a task of its own."""
        splits = list(dict.fromkeys(job.split for job in group))
        plan = self._plans.get(group[0].candidate)
        model = plan.model if plan else final_step(group[0].candidate.build())

        def work(share: range) -> None:
            with self._lock:
                if share not in self._tasks:
                    own = {splits[index] for index in share}
                    jobs = [job for job in group if job.split in own]
                    self._tasks[share] = (
                        BatchedTask(self._context, jobs, self._plans)
                        if plan
                        else LoopedTask(self._context, jobs)
                    )
            self._tasks[share].advance(after_step)

        with (
            self._placement(model, len(group)),
            threads(vars(model).get("n_jobs") if plan else None),
        ):
            device = model.device if isinstance(model, TableEstimator) else "cpu"
            is_together = any(job.candidate.stops_early for job in group)
            spread(work, len(splits), resolve_devices(device)[: 1 if is_together else len(splits)])

    @contextmanager
    def _placement(self, model: Any, fits: int) -> Iterator[None]:
        """Choose one device for so many ``fits`` of ``model``, and for the steps before it."""
        X = self._context.dataset.X
        is_sized = isinstance(model, TableEstimator) and len(getattr(X, "shape", ())) == 2
        with choosing_for(model, X, fits), model._placement(X) if is_sized else nullcontext():
            yield

    def _advance_on_workers(self, workers: int, end: float, progress: Progress) -> None:
        context = self._context
        groups = ([job for job in group if job in context.pending] for group in self._groups)
        tasks = [task for group in groups if group for task in deal(group, self._plans, workers)]
        # The caller's function may not pickle, so any error comes back for it to judge.
        tolerate = _tolerate_nothing if context.tolerate is _tolerate_nothing else _tolerate_all
        options = {"tolerate": tolerate, "batched": context.uses_device}
        # Functions among the fit parameters go with the tasks, which a backend knows how to send.
        work = partial(_run_on_worker, context.dataset.fit_params, context.outputs, options, end)
        with closing(on_workers(work, replace(context.dataset, fit_params={}), tasks)) as finished:
            for number, results in finished:
                for result in results.values():
                    if result.error and not context.tolerate(result.error):
                        raise result.error
                self._deliver({tasks[number][index]: own for index, own in results.items()})
                self._report(progress)


def _run_on_worker(
    fit_params: dict[str, Any],
    outputs: Outputs,
    options: dict[str, Any],
    end: float,
    dataset: Dataset,
    jobs: list[Job],
) -> dict[int, Result]:
    """The results of the ``jobs`` that end before the time ``end``, by their index."""
    if time.time() > end:
        return {}
    run = Run(replace(dataset, fit_params=fit_params), jobs, outputs, **options)
    with collecting():  # the caller gives them, from the results
        run.advance(end - time.time())
    for result in run.results.values():
        if result.predictions is not None:
            result.predictions = result.predictions.cpu()  # the caller may have no GPU
    return {index: run.results[job] for index, job in enumerate(jobs) if job in run.results}

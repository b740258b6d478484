"""Working through a group of jobs on one device, in steps between which a run can pause."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Event
from time import perf_counter

from torchml.base.data.inputs import take
from torchml.base.engine.dataset import Dataset
from torchml.base.engine.folds import FoldSource
from torchml.base.engine.jobs import Job, Outputs, Result
from torchml.base.engine.looping import evaluate
from torchml.base.engine.planning import with_input_names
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
    hurry: Event = field(default_factory=Event)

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
        return list(filter(self._context.pending.__contains__, jobs))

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
            self._finished |= {
                job: replace(failed) for job in self._pending(jobs) if job not in self._finished
            }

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
        result.estimator = with_input_names(estimator) if job.keep_estimator else None
        result.fit_seconds, result.score_seconds = fitted - start, self._clock() - fitted
        result.warnings = self._take_warnings()
        self._finished[job] = result

"""The ``n_jobs`` and ``verbose`` options: on how many threads a fit runs, and what it tells."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import torch

from torchml.core.errors import InputError, check_integer
from torchml.core.progress import Progress, Steps, finish, portion, silent
from torchml.core.settings import is_forked

T = TypeVar("T")

_LINES = 10  # of progress in one fit, for each level of ``verbose``
_progress = ContextVar[Progress]("progress", default=silent)


@contextmanager
def threads(n_jobs: Any) -> Iterator[None]:
    """Compute on ``n_jobs`` threads. None and -1 are all that torch uses, and -2 is one fewer."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs in (None, -1) or is_forked():
        yield
        return
    before, count = torch.get_num_threads(), int(n_jobs)
    wanted = min(count, os.cpu_count() or 1) if count > 0 else max(1, before + 1 + count)
    torch.set_num_threads(wanted)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def running(name: str, n_jobs: Any = None, verbose: Any = 0) -> Iterator[Progress]:
    """The context of a piece of work. If it is ``verbose``, its progress goes to standard error."""
    if not isinstance(verbose, bool | np.bool_):
        check_integer("verbose", verbose, 0)
    progress = _ProgressLines(name, _LINES * int(verbose)) if verbose else silent
    token = _progress.set(progress)
    try:
        with threads(n_jobs):
            yield progress
        progress(1.0)
    finally:
        _progress.reset(token)


def running_fit(estimator: Any) -> AbstractContextManager[Progress]:
    """``running`` with the ``n_jobs`` and ``verbose`` of an estimator, if it has them."""
    options = vars(estimator)
    return running(type(estimator).__name__, options.get("n_jobs"), options.get("verbose", 0))


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """The progress of one of ``count`` equal parts of the work."""
    return portion(progress, number / count, 1 / count)


def current_progress() -> Progress:
    """What shows the progress of the innermost ``running`` work."""
    return _progress.get()


def finish_shown(steps: Steps[T]) -> T:
    """Run ``steps`` to their end as the progress of the ``running`` work, and return the result."""
    return finish(steps, current_progress())


class _ProgressLines:
    """Writes a line each time that another of ``count`` equal parts of the work is done."""

    def __init__(self, name: str, count: int) -> None:
        self._name, self._count = name, min(count, 100)
        self._shown, self._start = 0, time.perf_counter()

    def __call__(self, done: float) -> None:
        if (parts := int(done * self._count)) > self._shown:
            self._shown, seconds = parts, time.perf_counter() - self._start
            sys.stderr.write(f"[{self._name}] {done:4.0%} done after {seconds:.1f} s\n")

"""Running tasks on the joblib backend that the user has chosen, such as a Dask cluster."""

import os
import pickle
import platform
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib
import numpy as np
import sklearn

from torchml.core.warnings import warn

T = TypeVar("T")

_in_task = ContextVar("in_task", default=False)


def worker_count() -> int:
    """How many tasks the active backend runs at once: 1 without one, or within one of its tasks."""
    return 1 if _in_task.get() else joblib.effective_n_jobs(None)


def on_workers(
    work: Callable[[Any, Any], T], shared: Any, tasks: Sequence[Any]
) -> Generator[tuple[int, T], None, None]:
    """The index and the result of each ``work(shared, task)``, as they finish.

    The workers' warnings are given again here, each once.
    """
    # Backends send a large array to a worker once, however many tasks name it.
    payload = np.frombuffer(pickle.dumps(shared, pickle.HIGHEST_PROTOCOL), np.uint8)
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    parallel = joblib.Parallel(return_as="generator_unordered" if streams else "list", batch_size=1)
    call, caller, config = joblib.delayed(_run), _process(), sklearn.get_config()
    results = parallel(call(work, payload, *task, caller, config) for task in enumerate(tasks))
    warned: dict[tuple[str, type[Warning]], None] = {}
    try:
        for index, result, caught in results:
            warned |= dict.fromkeys(caught)
            yield index, result
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib remarks on abandoned tasks
            del results
    for message, category in warned:
        warn(message, category)


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _run(
    work: Callable[[Any, Any], T],
    payload: np.ndarray,
    index: int,
    task: Any,
    caller: tuple[str, int],
    config: dict[str, Any],
) -> tuple[int, T, list[tuple[str, type[Warning]]]]:
    token, caught = _in_task.set(True), list[warnings.WarningMessage]()
    try:
        recording = nullcontext() if caller == _process() else _RECORDER.into(caught)
        with recording, sklearn.config_context(**config):
            result = work(pickle.loads(payload.data), task)
    finally:
        _in_task.reset(token)
    return index, result, [(str(warning.message), warning.category) for warning in caught]


class _Recorder:
    """``catch_warnings`` for a worker whose threads enter and leave it in any order."""

    def __init__(self) -> None:
        self._lock, self._users, self._stack = threading.Lock(), 0, ExitStack()

    @contextmanager
    def into(self, caught: list[warnings.WarningMessage]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                catching = warnings.catch_warnings(record=True, action="always")
                self._log = self._stack.enter_context(catching)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                caught += [self._log.pop(0) for _ in range(len(self._log))]
                self._users -= 1
                if not self._users:
                    self._stack.close()


_RECORDER = _Recorder()

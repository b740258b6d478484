"""Sharing the folds of a search among several GPUs, with a thread for each."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context

import sklearn
import torch

from torchml.core.devices import assigned

_halt = ContextVar[threading.Event | None]("halt", default=None)


class _HaltedError(BaseException):
    """Another thread has failed, or the user has interrupted."""


def check_halt() -> None:
    """End this thread's share of the work if it is no longer wanted."""
    if (halt := _halt.get()) and halt.is_set():
        raise _HaltedError


def spread(work: Callable[[range], None], count: int, devices: Sequence[torch.device]) -> None:
    """Call ``work`` with each device's share of ``count`` folds."""
    if len(devices) == 1 or _halt.get():
        return work(range(count))
    # torch loads its CUDA solvers on first use, which fails if two threads get there together.
    torch.linalg.cholesky_ex(torch.ones(1, 1, device=devices[0]))
    halt, config = threading.Event(), sklearn.get_config()

    def run(index: int) -> None:
        _halt.set(halt)
        with assigned(devices[index]), sklearn.config_context(**config):
            work(range(index, count, len(devices)))

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            shares = [pool.submit(copy_context().run, run, p) for p in range(len(devices))[:count]]
            for share in wait(shares, return_when=FIRST_EXCEPTION).done:
                share.result()
        finally:
            halt.set()

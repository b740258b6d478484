"""Compiling the kernels that most jobs need ahead of time, on several cores.

Numba compiles on one thread, so other processes help. They go through the same kernels from other
starting points, and each finds in the cache on disk what the others have done.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from numba.core import event

from torchml.core import processes
from torchml.core.progress import Progress
from torchml.ops.cpu.compiler import OPTIONS
from torchml.ops.cpu.linking import KERNELS, Kernel
from torchml.ops.cpu.paths import load_paths

# A helper takes a few seconds and a few hundred megabytes to start, which few kernels do not repay.
_MOST_HELPERS, _KERNELS_PER_HELPER = 3, 12
_HELPER = "import sys; sys.path[:] = {}; from {} import help_out; help_out({}, {})"


def _kernels() -> list[Kernel]:
    """All of the trees' but the optional ones, which each take a moment when a job needs them."""
    return [kernel for kernel in KERNELS if kernel.is_common]


class _Compilations(event.Listener):
    """Calls ``noticed`` whenever Numba starts to compile a function."""

    def __init__(self, noticed: Callable[[], None]) -> None:
        self._noticed = noticed

    def on_start(self, _: event.Event) -> None:
        self._noticed()

    def on_end(self, _: event.Event) -> None:
        pass


def prepare(with_paths: bool, progress: Progress) -> None:
    kernels, done, is_cold = _kernels(), 0, False
    stack = ExitStack()

    def noticed() -> None:
        nonlocal is_cold
        if not is_cold:
            is_cold = True
            stack.enter_context(_helpers(len(kernels) - done, with_paths))
        progress(done / (len(kernels) + 1))

    with event.install_listener("numba:compile", _Compilations(noticed)), stack:
        for kernel in kernels:
            kernel.compiled()
            done += 1
        stack.close()  # which waits for the helper that has the paths
        if with_paths:
            load_paths()
    if is_cold:
        progress(1.0)


@contextmanager
def _helpers(kernels: int, with_paths: bool) -> Iterator[None]:
    count = min(torch.get_num_threads() - 1, _MOST_HELPERS, kernels // _KERNELS_PER_HELPER)
    can_help = OPTIONS["cache"] and processes.launched() < 2 and not hasattr(sys, "frozen")
    started, quiet = [], subprocess.DEVNULL
    try:
        with suppress(OSError):  # this process does whatever they do not
            for rank in range(count * can_help):
                code = _HELPER.format(
                    sys.path, __name__, rank / (count + 1), with_paths and not rank
                )
                command = [sys.executable, "-c", code]
                started.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
        yield
        if with_paths and started:
            started[0].wait()
    finally:
        for helper in started:
            helper.kill()
            helper.wait()


def help_out(start: float, with_paths: bool) -> None:
    """Compile from the last kernel backwards, after skipping a share of them, until one is done."""
    if with_paths:
        load_paths()
    kernels = _kernels()[::-1]
    for kernel in kernels[int(start * len(kernels)) :]:
        kernel.compiled()
        if kernel.was_cached:
            break

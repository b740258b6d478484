"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from rich import progress as bars
from rich.console import Console

from torchml import ops
from torchml.auto.search.family import Family
from torchml.core.devices import DeviceLike, is_gpu, resolve_device
from torchml.core.progress import Progress

_SECONDS_BETWEEN_LINES = 10


def prepare_kernels(
    console: Console, device: DeviceLike, families: Iterable[Family] = (), classify: bool = False
) -> None:
    """Load or compile the kernels now, so that their time is explained and not a model's."""
    if device != "auto" and is_gpu(resolve_device(device)):  # "auto" leaves small jobs to the CPU
        return
    with_paths = not classify and any(family.follows_paths for family in families)
    with ExitStack() as stack:

        @cache
        def start() -> Progress:
            console.print("Compiling the kernels. This happens once.")
            return stack.enter_context(shown_progress(console, "Compiling"))

        ops.prepare(with_paths, lambda done: start()(done))


@contextmanager
def shown_progress(console: Console, work: str = "Tuning") -> Iterator[Progress]:
    start = last = time.monotonic()
    columns = (bars.SpinnerColumn(), work, bars.BarColumn(), "{task.description}")
    bar = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("starting", total=1)

    def report(done: float) -> None:
        nonlocal last
        now = time.monotonic()
        left = f", about {_duration((now - start) * (1 - done) / done)} left" if done > 0.03 else ""
        bar.update(task, completed=done, description=f"{done:.0%}{left}")
        if not console.is_terminal and now - last > _SECONDS_BETWEEN_LINES and done < 1:
            console.print(f"{work}: {done:.0%}{left}")
            last = now

    with bar:
        yield report


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 100 else f"{round(seconds / 60)} min"

"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from torchml.auto.search.family import Family
from torchml.core.devices import DeviceLike
from torchml.core.progress import Progress
from torchml.trees.forest import RandomForestRegressor

_SECONDS_BETWEEN_LINES = 10


def prepare_kernels(
    console: Console, device: DeviceLike, families: Iterable[Family] = (), classify: bool = False
) -> None:
    """Load or compile the kernels now, so that their time is explained and not a model's."""
    notice = threading.Timer(3, console.print, ["Compiling the kernels. This happens once."])
    notice.start()
    try:
        RandomForestRegressor(2, device=device).fit([[0], [1]], [0, 1]).predict([[0]])
        for family in families:
            family.warm_up(device, classify)
    finally:
        notice.cancel()


@contextmanager
def shown_progress(console: Console) -> Iterator[Progress]:
    start = last = time.monotonic()
    columns = (bars.SpinnerColumn(), "Tuning", bars.BarColumn(), "{task.description}")
    bar = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("starting", total=1)

    def report(done: float) -> None:
        nonlocal last
        now = time.monotonic()
        left = f", about {_duration((now - start) * (1 - done) / done)} left" if done > 0.03 else ""
        bar.update(task, completed=done, description=f"{done:.0%}{left}")
        if not console.is_terminal and now - last > _SECONDS_BETWEEN_LINES and done < 1:
            console.print(f"Tuning: {done:.0%}{left}")
            last = now

    with bar:
        yield report


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 100 else f"{round(seconds / 60)} min"

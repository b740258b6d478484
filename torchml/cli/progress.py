"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from torchml.core.progress import Progress

_SECONDS_BETWEEN_LINES = 10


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

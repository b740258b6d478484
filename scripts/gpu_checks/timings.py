"""The stages that time the card."""

import time
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from benchmarks.gpu import CONTESTS, Contest
from torch.profiler import ProfilerActivity

from gpu_checks.setting import Setting, describe
from torchml.core.devices import LEAST_VALUES, LEAST_WORK

_KERNELS_SHOWN = 15
_SWEPT = ("boosting", "forests", "linear", "neighbours", "fit")
_SWEPT_ROWS = (1000, 4000, 16_000, 64_000, 256_000, 1_024_000)
_SWEEP_SECONDS = 30  # of a model, after which no larger size is begun


def compete(contest: Contest, setting: Setting) -> None:
    """The CPU goes last, as it may run out of time."""
    table = contest.table(setting.rows(contest.rows))
    ours = _time_ours(contest, setting, setting.device, table)
    for module in contest.peers:
        _time_peer(contest, setting, module, table, ours)
    _time_ours(contest, setting, "cpu", table, ours)


def _time_ours(
    contest: Contest, setting: Setting, device: str, table: Any, ours: float | None = None
) -> float | None:
    label = setting.label if device == setting.device else f"{torch.get_num_threads()} CPU threads"
    with setting.trying(model="torchml", device=label, rows=len(table[0])) as row:
        row |= contest.measure(contest.ours(device, setting.length), table, setting.repeats)
        _add_ratio(row, setting, ours)
    return row.get("seconds")


def _time_peer(contest: Contest, setting: Setting, module: str, table: Any, ours: Any) -> None:
    """A peer that is absent or has no CUDA is no failure of ours."""
    device = setting.device if setting.has_card else "cpu"
    row: dict[str, Any] = {"model": module, "device": device, "rows": len(table[0])}
    if not find_spec(module):
        return setting.report(**row, skipped="It is not installed.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "(?s).*(No visible GPU|not compiled with CUDA)")
            row |= contest.measure(
                contest.peers[module](device, setting.length), table, setting.repeats
            )
        _add_ratio(row, setting, ours)
    except Exception as error:
        row["skipped"] = describe(error)
    setting.report(**row)


def _add_ratio(row: dict[str, Any], setting: Setting, ours: float | None) -> None:
    if ours and setting.has_card:
        row["times as long"] = row["seconds"] / ours


def profile(setting: Setting) -> None:
    for name, rows in (("boosting", 10_000_000), ("boosting", 3000), ("forests", 1_000_000)):
        contest, rows = CONTESTS[name], setting.rows(rows)
        with setting.trying(model=name, device=setting.label, rows=rows, kernel="all") as row:
            (X, y, _, _), model = contest.table(rows), contest.ours(setting.device, setting.length)
            model.fit(X[:300], y[:300])
            activity = ProfilerActivity.CUDA if setting.has_card else ProfilerActivity.CPU
            with torch.profiler.profile(activities=[activity]) as profiler:
                started = time.perf_counter()
                model.fit(X, y).predict(X[:1])
                row["wall seconds"] = time.perf_counter() - started
            clock = "self_device_time_total" if setting.has_card else "self_cpu_time_total"
            events = [
                (getattr(own, clock) / 1e6, own.count, own.key) for own in profiler.key_averages()
            ]
            busy = sorted((own for own in events if own[0]), reverse=True)
            for seconds, count, key in busy[:_KERNELS_SHOWN]:
                setting.report(
                    model=name, rows=rows, kernel=key[:50], launches=count, seconds=seconds
                )
            row |= {"launches": sum(own[1] for own in busy), "seconds": sum(own[0] for own in busy)}


def sweep(setting: Setting) -> None:
    sizes = sorted({setting.rows(rows) for rows in _SWEPT_ROWS})
    for name in _SWEPT:
        contest, started, crossover = CONTESTS[name], time.monotonic(), None
        for rows in sizes:
            with setting.trying(model=name, device=setting.label, rows=rows) as row:
                table = contest.table(rows)
                for key, device in (("seconds", setting.device), ("CPU seconds", "cpu")):
                    model = contest.ours(device, setting.length)
                    if rows == sizes[0]:
                        model.fit(*table[:2])  # compiles the kernels
                    row[key] = contest.measure(model, table, setting.repeats)["seconds"]
                crossover = (crossover or rows) if row["seconds"] < row["CPU seconds"] else None
            if time.monotonic() - started > _SWEEP_SECONDS:
                break
        if setting.has_card:
            found = (
                f"{crossover * contest.width:,} values" if crossover else f"not by {rows:,} rows"
            )
            setting.report(model=name, crossover=found)
    setting.report(
        model="auto assumes",
        crossover=f"{LEAST_VALUES:,} values, and {LEAST_WORK:,} times passes",
    )

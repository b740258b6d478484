"""Timing rivals in turns."""

import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def race(runs: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, tuple[float, Any]]:
    """The least seconds of each run, and its result."""
    best: dict[str, tuple[float, Any]] = {}
    for _ in range(repeats):
        for name, run in runs.items():
            time.sleep(0.5)  # the last rival's idle threads spin for a while
            start = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            best[name] = min(seconds, best.get(name, (seconds,))[0]), result
    return best


def print_race(results: dict[str, tuple[float, Any]], quality: str) -> None:
    for name, (seconds, score) in results.items():
        ratio = seconds / results["torchml"][0]
        print(f"{name:26} {seconds:6.2f}s {ratio:5.1f}x  {quality} {score:.5f}", flush=True)


def memory_status(key: str) -> int:
    """The bytes that Linux reports for this process: "VmRSS" now, or "VmHWM" at its peak."""
    found = re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(found[1]) if found else 0


def data_folder() -> Path:
    if "TORCHML_DATA" not in os.environ:
        sys.exit("Set TORCHML_DATA to the folder of real data files.")
    return Path(os.environ["TORCHML_DATA"])

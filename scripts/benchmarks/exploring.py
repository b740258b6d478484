"""The whole ``explore`` command on a large file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import race

_ROWS = 1_000_000


def mixed_table(rows: int) -> pd.DataFrame:
    """Fifty columns: an ID, dates, 30 measures, 7 counts, 10 categories and a target."""
    random = np.random.default_rng(0)
    table: dict[str, Any] = {
        "id": np.arange(rows),
        "day": np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
    }
    for index in range(30):
        values = (random.lognormal if index % 3 else random.normal)(size=rows).round(5)
        table[f"measure{index}"] = np.where(random.random(rows) < index / 300, np.nan, values)
    for index in range(7):
        table[f"count{index}"] = random.poisson(3**index, rows)
    for index in range(10):
        levels = np.array([f"level {level}" for level in range(3 * 2**index)], object)
        table[f"category{index}"] = levels[random.integers(0, len(levels), rows)]
    table["target"] = (table["measure0"] + table["count1"] + random.normal(size=rows)).round(4)
    return pd.DataFrame(table)


def explore(repeats: int) -> None:
    """From a CSV file of 1,000,000 x 50 to the page, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        file, page = Path(folder, "table.csv"), Path(folder, "explore.html")
        mixed_table(_ROWS).to_csv(file, index=False)
        command = [sys.executable, "-m", "torchml", "explore", str(file), "--target", "target"]
        command += ["--out", str(page), "--json"]
        timed = race({"torchml": lambda: subprocess.check_output(command)}, repeats)
        seconds, summary = timed["torchml"][0], json.loads(timed["torchml"][1])
        print(
            f"{summary['rows']:,} x {len(summary['columns'])}, {file.stat().st_size / 1e6:.0f} MB: "
            f"{seconds:.1f}s, page {page.stat().st_size / 1e6:.2f} MB, "
            f"{len(summary['findings'])} findings"
        )

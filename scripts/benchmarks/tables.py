"""Reading a large CSV file."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import torchml
from benchmarks.timing import print_race, race

ROWS = 1_000_000


def write_table(path: Path) -> None:
    """Fifty columns: fractions with missing values, integers, categories, an ID and dates."""
    random, columns = np.random.default_rng(0), dict[str, Any]()
    for index in range(28):
        values = random.normal(100, 30, ROWS).round(4 if index % 4 else 14)
        columns[f"x{index}"] = pa.array(values, mask=random.random(ROWS) < 0.05 * (index % 3 == 0))
    for index in range(10):
        columns[f"n{index}"] = random.integers(0, 10 ** (index % 6 + 1), ROWS)
    for index in range(9):
        levels = pa.array([f"class {number}" for number in range(3 + index**3)])
        columns[f"c{index}"] = levels.take(random.integers(0, len(levels), ROWS))
    columns["id"] = [f"U{number}" for number in random.permutation(ROWS)]
    columns["day"] = np.datetime64("2020-01-01") + random.integers(0, 1500, ROWS)
    columns["time"] = np.datetime64("2020-01-01T00:00:00") + random.integers(0, 10**8, ROWS)
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def reading(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder) / "table.csv")
        print(f"{ROWS:,} x 50, {path.stat().st_size / 1e6:.0f} MB")
        runs = {
            "torchml": lambda: torchml.read_table(path)["x0"].mean(),
            "pandas.read_csv": lambda: pd.read_csv(path, parse_dates=["day", "time"])["x0"].mean(),
        }
        print_race(race(runs, repeats), "mean of x0")

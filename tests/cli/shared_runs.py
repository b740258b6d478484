"""Small tables in parts, and runs of ``fit`` on them that one launch of ``torchrun`` makes."""

import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd

from torchml.cli.commands import app
from torchml.core import processes

ENDS = (130, 330, 900)
RUNS = {
    "boosting": "*.csv --target kind --models boosting --drop amount --drop count",
    "logistic": "*.csv --target kind --models elastic-net --drop amount --weight weight",
    "linear": "*.csv --target amount --models linear --time day --log-target",
    "lasso": "whole.parquet --target amount --models lasso --group shop --encoder town=target",
    "poisson": "*.csv --target count --task regression --models poisson --time-limit 600",
}
# Limits that make these tables large: scores from a sample, folds on some rows, and chunks.
SMALL_LIMITS = {
    "auto.distributed.sampling._LEAST_ROWS": 400,
    "auto.distributed.sampling._MOST_ROWS": 400,
    "auto.distributed.experiment._MOST_TUNING_CELLS": 5000,
    "auto.search.families.trees._Boosting.long_table": 500,
    "auto.search.families.trees._Boosting.row_rounds": 0,
}
WHOLE_IS_LARGE = {"cli.sharing._MOST_WHOLE_BYTES": 0}
CHUNKED = {
    "auto.distributed.rows.MOST_HELD_BYTES": 9000,
    "auto.distributed.rows._CHUNK_BYTES": 12_000,
}


def table():
    """Its first two parts have no town "west" and no kind "c"."""
    random, rows = np.random.default_rng(0), ENDS[-1]
    size, noise = random.normal(size=(2, rows))
    is_late = np.arange(rows) >= ENDS[1]
    town = np.array(["north", "south", "west"])[random.integers(0, 2 + is_late)]
    signal = size + (town == "south") + noise
    return pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.05, np.nan, size).round(4),
            "town": town,
            "shop": random.integers(0, 300, rows),
            "day": np.arange(rows) // 3,
            "weight": random.integers(0, 4, rows),
            "amount": np.exp(signal / 2).round(4),
            "count": random.poisson(np.exp(size / 2)),
            "kind": np.where(is_late & (signal > 1.5), "c", np.where(signal > 0, "b", "a")),
        }
    )


def write_parts(frame, folder):
    for start, stop in zip((0, *ENDS), ENDS, strict=False):
        frame[start:stop].to_csv(Path(folder) / f"{start:03}.csv", index=False)
    frame.to_parquet(Path(folder) / "whole.parquet", row_group_size=200)


def limited(limits):
    stack = ExitStack()
    for name, value in limits.items():
        stack.enter_context(patch(f"torchml.{name}", value))
    return stack


def fit(arguments, out, in_shares=True):
    """Without the report, which would take most of the time."""
    words = ["fit", *arguments.split(), "--folds", "2", "--out", str(out)]
    report = Mock(return_value=Mock(html=""))
    with (
        limited({"AutoModel.report": report, "auto.model.gather_evidence": lambda *_: None}),
        limited(WHOLE_IS_LARGE if in_shares else {}),
    ):
        assert not app(words, standalone_mode=False)


if __name__ == "__main__":
    with processes.joined(False), limited(SMALL_LIMITS | CHUNKED):
        for name, arguments in RUNS.items():
            fit(arguments, Path(sys.argv[1]) / name)

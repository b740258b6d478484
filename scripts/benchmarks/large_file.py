"""The command on a file larger than its memory, and on one process against two."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

WIDTH, ROWS_A_GROUP = 28, 500_000


def write_table(path: Path, rows: int, seed: int = 0) -> None:
    """Normal float32 features, and two classes that depend on a few of them."""
    random, names = np.random.default_rng(seed), [f"x{index}" for index in range(WIDTH)]
    schema = pa.schema([*((name, pa.float32()) for name in names), ("y", pa.int8())])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as file:
        for start in range(0, rows, ROWS_A_GROUP):
            x = random.standard_normal((WIDTH, min(ROWS_A_GROUP, rows - start)), np.float32)
            signal = x[0] - x[1] + x[2] * x[3] + np.sin(2 * x[4]) + np.abs(x[5]) - 0.8
            y = (signal + random.logistic(size=len(signal)) > 0).astype(np.int8)
            file.write_table(pa.table([*x, y], schema=schema))


def run(
    launcher: list[str], table: Path, options: str, env: dict | None = None
) -> tuple[float, float, dict]:
    """The seconds, the peak GiB of the largest process, and the summary."""
    command = [sys.executable, *launcher, "-m", "torchml", "fit", str(table), "--target", "y"]
    command += ["--json", "--device", "cpu", "--out", str(table.parent / "out"), *options.split()]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        assert process.stdout
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30
    return time.perf_counter() - start, peak, summary


def large_file(repeats: int, rows: int = 5_000_000) -> None:
    """One run, whatever the ``repeats``."""
    options = "--models boosting,elastic-net"
    with tempfile.TemporaryDirectory() as folder:
        write_table(table := Path(folder) / "big.parquet", rows)
        seconds, peak, summary = run([], table, options)
    print(f"\n{rows:,} x {WIDTH} Parquet, {options}: {seconds:.0f}s, peak {peak:.2f} GiB")
    for row in summary["leaderboard"]:
        print(f"{row['model']:26} {row['seconds']:6.1f}s  test AUC {row['test_score']:.5f}")


def two_processes(repeats: int, rows: int = 500_000) -> None:
    """The whole command, with one thread a process. One run each, whatever the ``repeats``."""
    options, times = "--models boosting --folds 2", []
    print(f"\n{rows:,} x {WIDTH} in two Parquet files, {options}")
    threads = os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        for part in range(2):
            write_table(Path(folder) / f"{part}.parquet", rows // 2, part)
        for count in (1, 2):
            launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={count}"]
            launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
            launcher += ["--local-addr=127.0.0.1"]
            seconds, _, summary = run(launcher, Path(folder) / "*.parquet", options, threads)
            times.append(seconds)
            score = summary["leaderboard"][0]["test_score"]
            print(f"{count} of them {seconds:6.1f}s {times[0] / seconds:5.2f}x  AUC {score:.5f}")

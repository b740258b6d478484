"""Boosting on two processes that share the rows, beside one that has them all.

Two that each fit their half, and exchange nothing, show the most that the machine allows.
"""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as group
from torch.multiprocessing.spawn import spawn

import torchml
from benchmarks.timing import race
from benchmarks.trees import generate
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.model import start_batch
from torchml.core.processes import together
from torchml.core.progress import finish

ROWS, ROUNDS, DEPTH = 2_000_000, 40, 7


def processes(repeats: int) -> None:
    title = f"{ROUNDS} rounds of depth {DEPTH} on {ROWS:,} x 28, with binning, one thread a process"
    print(f"\n{title}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        spawn(_take_turns, (Path(folder, "store").as_uri(), repeats), nprocs=2)


def _take_turns(rank: int, store: str, repeats: int) -> None:
    torch.set_num_threads(1)
    group.init_process_group("gloo", store, world_size=2, rank=rank)
    X, y, _, _ = generate(ROWS)
    features, target = torch.from_numpy(X), torch.from_numpy(y).double()
    model = torchml.GradientBoostingClassifier(n_estimators=ROUNDS, max_depth=DEPTH, device="cpu")
    model.fit(X[:500], y[:500])

    def fit(count: int, shares: bool) -> Any:
        """The trees, and this process's seconds of work. The second idles if the count is 1."""
        own, trees = slice(ROWS * rank // count, ROWS * (rank + 1) // count), None
        start = time.process_time()
        if rank < count:
            ones = torch.ones_like(target[own])
            rows = Rows(features[own], None, target[own], ones, classes=np.arange(2))
            with together(shares):
                trees = vars(finish(start_batch(Batch([rows], [model]))).state(0, 0))["forest"]
        group.barrier()
        return trees, time.process_time() - start

    group.barrier()
    runs = {
        "one process": partial(fit, 1, False),
        "two processes": partial(fit, 2, True),
        "two, with no exchange": partial(fit, 2, False),
    }
    results = race(runs, repeats)
    group.destroy_process_group()
    if rank == 0:
        alone, (wanted, _) = results["one process"]
        for name, (seconds, (forest, busy)) in results.items():
            print(
                f"{name:26} {seconds:6.2f}s {alone / seconds:5.2f}x  first busy for {busy:.2f}s, "
                f"same trees: {torch.equal(forest.value, wanted.value)}"
            )

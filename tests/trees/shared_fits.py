"""Fits that processes share. Each is a function of which share of the rows a process holds."""

import os
import pickle
import shutil
import sys
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from tests.ops.batches import random_batch
from torchml import GradientBoostingClassifier as Classifier
from torchml import GradientBoostingRegressor as Regressor
from torchml import RandomForestRegressor, ops
from torchml.base.data.chunked import Chunked
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.model import start_batch
from torchml.core import processes
from torchml.core.errors import InputError
from torchml.core.progress import finish
from torchml.core.sparse import Sparse
from torchml.losses import TweedieLoss
from torchml.ops.cuda.self_check import fault
from torchml.ops.layout import on_device

ROWS = 1500
# Where shares end. The first holds no row of the last class, nor of the last category.
ENDS = {1: [1], 2: [0.3, 1], 3: [0.3, 0.302, 1]}
HAS_EMULATOR = sys.platform == "linux" and bool(shutil.which("g++"))
VERSIONS = ["fused", "plain", "mixed", *["cuda"] * HAS_EMULATOR]


def share(rows):
    ends = [0, *(round(end * rows) for end in ENDS[processes.count()])]
    return slice(*ends[processes.rank() :][:2])


def table():
    random = np.random.default_rng(0)
    late = np.arange(ROWS) > ROWS // 3
    few, many = random.integers(0, 5 + late), random.integers(0, 80 + 40 * late)
    X = np.column_stack([random.normal(size=(ROWS, 4)) + late[:, None], few, many])
    y = X[:, 0] * X[:, 1] + few % 2 + np.sin(many) + random.normal(0, 0.5, ROWS)
    X[random.random(X.shape) < 0.1 * late[:, None]] = np.nan
    targets = {0: np.exp(y / 3), 2: y > 1, 4: np.digitize(y, [0, 1]) + (late & (y > 2))}
    return X, targets, np.where(late, 3 * random.random(ROWS) + 0.1, 1)


def in_chunks(features):
    chunks = features.split(97)
    return Chunked(chunks.__getitem__, list(map(len, chunks)), features.shape[1], features.device)


def states(
    kind=Regressor, classes=0, *, device, weighted=False, folds=(slice(None),), grid=({},),
    form=None, sparse=False, limits=None, width=None, **options,
):  # fmt: skip
    X, targets, weights = table()
    own, parts = np.zeros(ROWS, bool), []
    own[share(ROWS)] = True
    for fold in folds:
        kept = np.arange(ROWS)[fold][own[fold]]
        features, target, shares = (
            torch.tensor(values[kept], dtype=torch.float64, device=device)
            for values in (X[:, :width], targets[classes], weights if weighted else np.ones(ROWS))
        )
        # The oracle, and every second process, holds a plain tensor.
        if form and processes.count() > 1 and processes.rank() % 2 == 0:
            features = form(features)
        features = Sparse.of(features) if sparse else features
        labels = np.arange(classes) if classes else None
        parts.append(Rows(features, None, target, shares, classes=labels))
    usual = {"n_estimators": 3, "max_depth": 4, "categorical_features": [4, 5]}
    models = [kind(**usual | options | params) for params in grid]
    with patch.dict(vars(sys.modules[limits[0]]), limits[1]) if limits else patch.dict({}):
        batch = finish(start_batch(Batch(parts, models)))
    return [batch.state(*job) for job in product(range(len(folds)), range(len(grid)))]


def fitted(*arguments, **options):
    results = []
    for state in states(*arguments, **options):
        results += [*vars(state.forest).values(), torch.tensor(state.baseline, dtype=float)]
        results += [part for level in state.levels for part in (level.values, level.numbers)]
    return [result.cpu() for result in results]


def own_and_learned(device):
    """The classes and the levels of a column that this share holds, and those that it learns."""
    X, targets, _ = table()
    own = [
        np.unique(v[~np.isnan(v)]).tolist() for v in (targets[4][share(ROWS)], X[share(ROWS), 4])
    ]
    (state,) = states(Classifier, 4, device=device, n_estimators=1)
    return own, (int(np.isfinite(state.baseline).sum()), state.levels[0].values.tolist())


def grown(seed, rows, device, kept_bytes=2**28):
    bins, jobs = random_batch(seed, rows)
    own = share(jobs.hessians.shape[1])
    # A row with no Hessian pads the share, which may be empty.
    by_row, gradients, hessians = (
        torch.cat([values[:, own], 0 * values[:, :1]], 1)
        for values in (bins.by_row, jobs.gradients, jobs.hessians)
    )
    bins, jobs = replace(bins, by_row=by_row), replace(jobs, gradients=gradients, hessians=hessians)
    with patch("torchml.ops.cpu.workspace._MOST_KEPT_BYTES", kept_bytes):
        trees = ops.grow_trees(on_device(bins, device), on_device(jobs, device))
    leaves = torch.cat(processes.gathered(trees.leaves[:, :-1].cpu()), 1)
    return [trees.nodes.cpu(), trees.sets.cpu(), trees.sizes.cpu(), leaves]


def threaded(seed, rows, device):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        return grown(seed, rows, device)
    finally:
        torch.set_num_threads(before)


def refusal(**options):
    try:
        fitted(**options)
    except InputError as error:
        return str(error)


def negative_count(device):
    target = torch.ones(10, dtype=torch.float64).index_fill_(0, torch.tensor(7), -2)[share(10)]
    try:
        TweedieLoss(1).check_target(target)
    except InputError as error:
        return str(error)


EVERY_VERSION = {
    "regression": fitted,
    "many classes, with weights": partial(fitted, Classifier, 4, weighted=True, n_estimators=1),
    "folds and candidates": partial(
        fitted,
        n_estimators=2,
        folds=(slice(0, 400), slice(700, None), slice(None, None, 2)),  # some shares are empty
        grid=({"subsample": 0.5}, {"max_leaf_nodes": 5, "min_samples_leaf": 0.05}),
    ),
    **{f"random batch {seed}": partial(grown, seed, None) for seed in range(0, 8, 2)},
}
FUSED_ONLY = {
    "fewer columns than processes": partial(fitted, width=1, categorical_features=None),
    "two classes": partial(fitted, Classifier, 2),
    "a tree for each class": partial(fitted, Classifier, 4, multi_strategy="one_output_per_tree"),
    "random cuts": partial(fitted, grid=({"extra_trees": True}, {"random_strength": 3})),
    "balanced classes": partial(fitted, Classifier, 4, class_weight="balanced"),
    "weights": partial(fitted, weighted=True, subsample=0.7),
    "a sample of a row or none": partial(fitted, subsample=0.0005, n_estimators=9),
    "gamma": partial(fitted, loss="gamma", folds=(slice(0, 400),)),
    "monotonic and deep": partial(fitted, monotonic_cst=[1, 0, -1, 0, 0, 0], max_depth=None),
    "early stopping": partial(
        fitted, Classifier, 4, early_stopping=True, n_iter_no_change=2, n_estimators=30,
        grid=({"learning_rate": 0.5}, {"learning_rate": 0.9}),
        folds=(slice(None), slice(700, None)),
    ),
    "trials": partial(fitted, n_estimators=None, learning_rate=0.6, n_iter_no_change=2),
    "early stopping of many rows": partial(
        fitted, Classifier, 4, early_stopping=True, n_iter_no_change=1, learning_rate=0.9,
        limits=("torchml.trees.sampling", {"_MOST_STRATIFIED_ROWS": 10}),
    ),
    "edges from a sample of chunks": partial(
        fitted, weighted=True, form=in_chunks,
        limits=(
            "torchml.trees.binning.bins", {"_MOST_SORTED_ROWS": 300, "tile_bytes": lambda _: 5000}
        ),
    ),
    **{f"random batch {seed}": partial(grown, seed, 900) for seed in range(16, 40, 2)},
    **{f"two slots {seed}": partial(grown, seed, 300, kept_bytes=0) for seed in range(0, 8, 2)},
    "threads share the trees": partial(threaded, 4, 900),
    "threads share a node": partial(threaded, 6, 60_000),
}  # fmt: skip
OWN_SHARE = {"own and learned": own_and_learned}
REFUSALS = {
    "The loss 'huber' needs all rows": partial(refusal, loss="huber"),
    "The loss 'absolute_error' needs all rows": partial(refusal, loss="absolute_error"),
    "A loss function needs all rows": partial(refusal, loss=lambda raw, y: raw - y),
    "RandomForestRegressor cannot share": partial(refusal, kind=RandomForestRegressor),
    "Sparse input cannot be shared": partial(refusal, sparse=True, categorical_features=None),
    "row 7 holds -2": negative_count,
}


def run_share(rank, count, folder):
    """Write what this process finds for every case."""
    torch.set_num_threads(1)
    if HAS_EMULATOR:
        from tests.gpu import emulation, simulation

        simulation.install()
        emulation.install("")
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store, wait = Path(folder, "store").as_uri(), timedelta(seconds=300)
    torch.distributed.init_process_group("gloo", store, wait, count, rank)
    results = {}
    with processes.together():
        for version in VERSIONS:
            is_plain = version == "plain" or (version == "mixed" and rank == 1)
            os.environ["TORCHML_KERNELS"] = "torch" if is_plain else "auto"
            device = torch.device(simulation.NAME, 0) if version == "cuda" else torch.device("cpu")
            assert version != "cuda" or not fault(device, "grow_trees")
            for name, case in cases(version).items():
                results[version, name] = case(device=device)
    Path(folder, str(rank)).write_bytes(pickle.dumps(results))
    torch.distributed.destroy_process_group()


def cases(version):
    if version == "mixed":
        return {"regression": fitted}
    return EVERY_VERSION | (FUSED_ONLY | OWN_SHARE | REFUSALS if version == "fused" else {})


if __name__ == "__main__":
    run_share(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])

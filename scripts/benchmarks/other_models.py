"""Networks and k-means on 100,000 rows, beside scikit-learn's."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, datasets, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import torchml
from benchmarks.timing import print_race, race

ROWS, TEST_ROWS = 100_000, 20_000


def _test_score(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    return model.fit(X[:ROWS], y[:ROWS]).score(X[ROWS:], y[ROWS:])


def network_regression(repeats: int) -> None:
    X, y = datasets.make_friedman1(ROWS + TEST_ROWS, n_features=20, noise=1, random_state=0)
    peer = neural_network.MLPRegressor(early_stopping=True, random_state=0)
    scaled = TransformedTargetRegressor(peer, transformer=StandardScaler())
    _race_networks("R²", torchml.MLPRegressor(), scaled, X, y, repeats)


def network_classification(repeats: int) -> None:
    X, y = datasets.make_classification(
        ROWS + TEST_ROWS, n_informative=6, flip_y=0.1, random_state=0
    )
    peer = neural_network.MLPClassifier(early_stopping=True, random_state=0)
    _race_networks("accuracy", torchml.MLPClassifier(), peer, X, y, repeats)


def _race_networks(quality: str, own: Any, peer: Any, X: Any, y: Any, repeats: int) -> None:
    print(f"\n{type(own).__name__}, {ROWS:,} x {X.shape[1]}, 100 hidden units, early stopping")
    models = {"torchml": own, "scikit-learn": make_pipeline(StandardScaler(), peer)}
    runs: dict[str, Any] = {name: partial(_test_score, m, X, y) for name, m in models.items()}
    print_race(race(runs, repeats), f"test {quality}")


def mlp(repeats: int) -> None:
    """Both with their defaults. scikit-learn's is given scaled data, and early stopping."""
    network_regression(repeats)
    network_classification(repeats)


def _mean_inertia(kind: Any, X: np.ndarray, clusters: int, restarts: int, seeds: int) -> float:
    fits = (kind(clusters, n_init=restarts, random_state=seed).fit(X) for seed in range(seeds))
    return float(np.mean([fit.inertia_ for fit in fits])) / len(X)


def kmeans(repeats: int) -> None:
    """A single start is a matter of luck, so that is timed and scored over several seeds."""
    blobs = datasets.make_blobs(ROWS, 20, centers=30, cluster_std=6, random_state=0)[0]
    noise = np.random.default_rng(0).normal(size=(ROWS, 50)).astype(np.float32)
    torchml.KMeans(2).fit(blobs[:99]), torchml.KMeans(2).fit(noise[:99])
    for name, X, clusters, restarts, seeds in [
        ("blobs", blobs, 8, 1, 5),
        ("blobs", blobs, 30, 10, 1),
        ("float32 noise", noise, 64, 1, 1),
    ]:
        print(f"\nKMeans, {name} {ROWS:,} x {X.shape[1]}, {clusters} clusters, ", end="")
        print(f"n_init={restarts}, {seeds} fits")
        kinds = {"torchml": torchml.KMeans, "scikit-learn": cluster.KMeans}
        runs: dict[str, Any] = {
            label: partial(_mean_inertia, kind, X, clusters, restarts, seeds)
            for label, kind in kinds.items()
        }
        print_race(race(runs, repeats), "inertia a row")

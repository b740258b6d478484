"""Choosing the first centres. Each run has a key (R,), and its centres depend on nothing else."""

import math

import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import slices, tile_bytes
from torchml.core.random import draw
from torchml.core.sparse import Matrix, dense
from torchml.core.tensors import running_sum


def rows_of(points: Matrix, rows: Tensor) -> Tensor:
    """The points (..., D) at ``rows`` (...), dense and in float64."""
    return dense(points[rows.flatten()]).double().unflatten(0, rows.shape)


def _local_trials(clusters: int) -> int:
    """How many rows to try for each centre, as in scikit-learn."""
    return 2 + int(math.log(clusters))


def kmeans_plusplus(points: Matrix, weights: Tensor, clusters: int, keys: Tensor) -> Tensor:
    """Greedy k-means++: of a few rows drawn by squared distance, the one that helps most."""
    each, most = 8 * _local_trials(clusters) * len(points), 4 * tile_bytes(keys.device)
    groups = slices(len(keys), each, most)
    return torch.cat([_kmeans_plusplus(points, weights, clusters, keys[some]) for some in groups])


def _kmeans_plusplus(points: Matrix, weights: Tensor, clusters: int, keys: Tensor) -> Tensor:
    runs, trials = torch.arange(len(keys), device=keys.device), _local_trials(clusters)
    chances = _uniform(keys, clusters * trials).view(len(keys), clusters, trials)
    chosen = [_sample(weights[None], chances[:, 0, 0].reshape(1, -1))[0]]
    nearest = ops.squared_distances(points, rows_of(points, chosen[0]))
    for step in range(1, clusters):
        drawn = _sample(nearest * weights, chances[:, step])
        squares = ops.squared_distances(points, rows_of(points, drawn.flatten()))
        squares = squares.unflatten(0, drawn.shape).clamp_(max=nearest[:, None])
        best = stable_argmin(squares @ weights)
        chosen.append(drawn[runs, best])
        nearest = squares.flatten(0, 1).index_select(0, runs * trials + best)
    return rows_of(points, torch.stack(chosen, dim=1))


def random_rows(points: Matrix, weights: Tensor, clusters: int, keys: Tensor) -> Tensor:
    """Rows drawn by weight, none twice."""
    turns = _uniform(keys, len(points)).log_().div_(weights)
    return rows_of(points, turns.topk(clusters).indices)


def stable_argmin(values: Tensor) -> Tensor:
    """``argmin`` of the last axis, where values that differ only by rounding count as equal."""
    return (values <= values.amin(-1, keepdim=True) * (1 + 1e-12)).byte().argmax(-1)


def _uniform(keys: Tensor, count: int) -> Tensor:
    return (draw(keys[:, None], torch.arange(count, device=keys.device)).double() + 0.5) / 2**32


def _sample(masses: Tensor, chances: Tensor) -> Tensor:
    """For each of ``chances`` (R, T), a row drawn in proportion to ``masses`` (R, N)."""
    running = running_sum(masses)
    return torch.searchsorted(running, chances * running[:, -1:]).clamp_(max=masses.shape[1] - 1)

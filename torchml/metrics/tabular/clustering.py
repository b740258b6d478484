"""Scores of a clustering."""

import math
from typing import Any

import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import device_of, slices, tile_bytes
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.random import RandomState, resolve_seed, shuffled
from torchml.core.sparse import Matrix, Sparse, dense, squared_lengths, stored
from torchml.core.tensors import column_medians, to_numpy, to_tensor
from torchml.core.vectors import as_vector, row_label
from torchml.metrics.validation import as_float_tensor, as_result

_MAX_COORDINATE = 1e150  # whose square is still finite


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> Any:
    """How far two groupings agree on which rows belong together: 1 if fully, near 0 by chance.

    Parameters
    ----------
    labels_true : array-like of shape (N,)
        The true group of each row.
    labels_pred : array-like of shape (N,)
        The cluster of each row. Its labels need not match those of ``labels_true``.

    Returns
    -------
    score : float or Tensor
        The adjusted Rand index.

    Examples
    --------
    >>> adjusted_rand_score(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    device = device_of(labels_pred, labels_true)
    one = _encode_labels("labels_true", labels_true, None, device)
    other = _encode_labels("labels_pred", labels_pred, len(one), device)
    # Python's integers, since these products pass 2**63 at 100,000 rows.
    first, second, both = map(_pairs_within, (one, other, one * len(one) + other))
    pairs = math.comb(len(one), 2)
    best = pairs * (first + second) - 2 * first * second
    score = 2 * (pairs * both - first * second) / best if best else 1.0
    return as_result(to_tensor(score, device), labels_pred, labels_true)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: RandomState = 0,
) -> Any:
    """How much nearer rows are to their own cluster than to the next, from -1 to 1.

    The time grows with the square of the rows, but the memory does not.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (N, D)
        The points.
    labels : array-like of shape (N,)
        The cluster of each row.
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance between two rows.
    sample_size : int, default=None
        Score only this many random rows.
    random_state : int, RandomState or None, default=0
        The seed that picks those rows.

    Returns
    -------
    score : float or Tensor
        The mean silhouette of the rows.

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 2)
    0.9
    """
    check_choice("metric", metric, ("euclidean", "manhattan", "cosine"))
    points = _points(X, device_of(X.values if isinstance(X, Sparse) else X, labels))
    groups = _encode_labels("labels", labels, len(points), points.device)
    if sample_size is not None:
        check_integer("sample_size", sample_size, 3)
        some = shuffled(resolve_seed(random_state), len(points), points.device)[:sample_size]
        points, groups = points[some], groups[some].unique(return_inverse=True)[1]
    sizes = groups.bincount()
    if not 1 < len(sizes) < len(points):
        raise InputError(
            f"A silhouette needs at least 2 clusters, and fewer clusters than rows, but labels "
            f"has {len(sizes)} for {len(points)} rows."
        )
    points = _prepared(points, metric)
    side = math.isqrt(tile_bytes(points.device) // 16)
    height = min(side, max(1, 16 * side**2 // max(len(sizes), points.shape[1])))
    scores = []
    for rows in slices(len(points), 1, height):
        sums = _summed_distances(points, rows, groups, len(sizes), metric, height)
        cluster = groups[rows]
        within = sums.gather(0, cluster[None])[0] / (sizes[cluster] - 1)
        between = (sums / sizes[:, None]).scatter_(0, cluster[None], torch.inf).amin(0)
        score = (between - within) / torch.maximum(between, within)
        scores.append(score.nan_to_num_(0))  # for a row alone, or one that lies on all others
    return as_result(torch.cat(scores).mean(), X, labels)


def _encode_labels(name: str, labels: Any, rows: int | None, device: torch.device) -> Tensor:
    """The labels as numbers from zero."""
    values = as_vector(name, labels, rows)
    if not len(values):
        raise InputError(f"{name} is empty.")
    if isinstance(values, Tensor) and not values.isnan().any():
        return to_tensor(values, device).unique(return_inverse=True)[1]
    codes = pd.factorize(to_numpy(values))[0]
    if codes.min() < 0:
        raise InputError(f"{name} has no value in {row_label(int(codes.argmin()), labels)}.")
    return to_tensor(codes, device, torch.int64)


def _pairs_within(groups: Tensor) -> int:
    sizes = groups.unique(return_counts=True)[1]
    return int((sizes * (sizes - 1)).sum()) // 2


def _points(X: Any, device: torch.device) -> Matrix:
    points: Matrix
    if isinstance(X, Sparse) or (isinstance(X, Tensor) and X.layout != torch.strided):
        points = Sparse.of(X)
        points = points.double()
    elif scipy.sparse.issparse(X):
        entries = X.tocoo()
        rows, columns = (to_tensor(at, device, torch.int64) for at in (entries.row, entries.col))
        points = Sparse.summed(rows, columns, as_float_tensor("X", entries.data, device), *X.shape)
    else:
        points = as_float_tensor("X", X, device)
    if len(points.shape) != 2 or 0 in points.shape:
        raise InputError(f"X must have rows and columns, but its shape is {tuple(points.shape)}.")
    wrong = ~(stored(points).abs() < _MAX_COORDINATE)
    if wrong.any():
        owners = points.row_of_entries()[wrong] if isinstance(points, Sparse) else wrong.nonzero()
        row = row_label(int(owners.flatten()[0]), X)
        raise InputError(f"X holds a missing, infinite or huge value in {row}.")
    return points


def _prepared(points: Matrix, metric: str) -> Matrix:
    """Scale points to length 1 for the cosine, or else centre them, so that little cancels."""
    if metric != "cosine":
        return points if isinstance(points, Sparse) else points - column_medians(points)
    lengths = squared_lengths(points).sqrt_().clamp_(min=1e-300)
    if isinstance(points, Sparse):
        return points.with_values(points.values / lengths[points.row_of_entries()])
    return points / lengths[:, None]


def _summed_distances(
    points: Matrix, rows: slice, groups: Tensor, count: int, metric: str, step: int
) -> Tensor:
    """The summed distances (clusters, n) from each cluster's points to each of ``rows``."""
    queries = dense(points[rows])
    factor, sizes, sums = (
        queries.T.contiguous(),
        squared_lengths(queries),
        queries.new_zeros(count, len(queries)),
    )
    for others in slices(len(points), 1, step):
        chunk = points[others]
        if metric == "manhattan":
            distances = ops.manhattan_distances(dense(chunk), queries)
        elif metric == "cosine":
            distances = ops.multiply(chunk, factor).neg_().add_(1).clamp_(min=0)
        else:
            distances = torch.add(sizes, ops.multiply(chunk, factor), alpha=-2)
            distances.add_(squared_lengths(chunk)[:, None]).clamp_(min=0).sqrt_()
        distances.diagonal(others.start - rows.start).zero_()
        ops.add_rows(sums, groups[others], distances)
    return sums

"""The mean and spread of columns."""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, Sparse


def mean_and_variance(features: Matrix, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted mean and variance of each column of ``features`` (N, D), in float64.

    NaN is left out, and a column of nothing else gets zeros. A constant column has its exact value
    and a variance of exactly zero.
    """
    if isinstance(features, Sparse):
        return _of_sparse(features, weights / weights.sum())
    tiles = slices(len(features), 8 * features.shape[1], tile_bytes(features.device))
    if features.sum().isfinite():  # the same, without the cost of looking for NaN
        origin, shares = features[weights.argmax()].double(), weights / weights.sum()
        mean = origin + sum(shares[rows] @ (features[rows] - origin) for rows in tiles)
        return mean, sum(shares[rows] @ (features[rows] - mean).square_() for rows in tiles)  # type: ignore[return-value]
    highest = [features[rows].nan_to_num(-torch.inf).amax(0) for rows in tiles]
    origin = torch.stack(highest).amax(0).double().nan_to_num(neginf=0)
    total, shift, squares = torch.zeros(3, len(origin), dtype=origin.dtype, device=origin.device)
    for rows in tiles:
        block = features[rows] - origin
        total += weights[rows] @ (~block.isnan()).double()
        shift += weights[rows] @ block.nan_to_num_(0)
    total = total.where(total > 0, 1)
    mean = origin + shift / total
    for rows in tiles:
        squares += weights[rows] @ (features[rows] - mean).nan_to_num_(0).square_()
    return mean, squares / total


def _of_sparse(features: Sparse, shares: Tensor) -> tuple[Tensor, Tensor]:
    values, columns = features.values.double(), features.columns.long()
    share = shares[features.row_of_entries()]
    is_full = features.full_columns()
    highest = values.new_zeros(features.width)
    origin = highest.scatter_reduce_(0, columns, values, "amax", include_self=False) * is_full
    mean = origin + features.column_sums(share * (values - origin[columns]))
    zeros = (1 - features.column_sums(share)).clamp_(min=0) * ~is_full
    return mean, features.column_sums(share * (values - mean[columns]) ** 2) + zeros * mean**2


def scale_of(variance: Tensor) -> Tensor:
    """The standard deviation, or 1 for a constant column."""
    return variance.sqrt().where(variance > 0, 1)

"""Finding rows that are copies of one another, as opposed to equal by chance."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.groups import Groups
from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_numpy

# A row is a copy only if chance would give it fewer equals than this, on average.
_MOST_BY_CHANCE = 0.02
# Equal features are taken to fix the target if it differs this rarely, beside any two rows.
_MOST_DISAGREEMENT = 0.25
# Rows with plain features are known as copies only by a target of many values, and in small sets.
_LEAST_TARGET_VALUES, _MOST_PLAIN_COPIES = 20, 10
_ODD_BITS = -0x61C8864680B583EB  # 2**64 over the golden ratio, as an int64


def find_copies(features: Matrix, target: Any) -> Groups | None:
    """Groups in which each row stands with its copies; None if no row has one.

    Copies have equal ``features`` (N, D) and an equal ``target`` (N,) or (N, K). That alone is not
    enough, as in a table of three categories, where to hide a row's equals would be to hide what
    there is to learn. So either the features must be too varied to meet by chance and fix the
    target wherever they do meet, or the target must be too varied to agree by chance.
    """
    feature_codes = _codes(to_numpy(_row_hashes(features)))
    same_features = _equals(feature_codes)
    if not same_features.any():
        return None
    values = torch.tensor(to_numpy(target), dtype=torch.float64).reshape(len(features), -1)
    target_codes = _codes(to_numpy(_row_hashes(values)))
    codes = _codes(feature_codes * len(features) + target_codes)
    same_rows, same_target = _equals(codes), _equals(target_codes)
    if not same_rows.any():
        return None
    repeated = same_features > 0
    is_distinctive = repeated & (_equals_by_chance(features, same_features) < _MOST_BY_CHANCE)
    disagreement = 1 - same_rows / same_features.clip(1)
    most_disagreement = _MOST_DISAGREEMENT * (1 - same_target.mean() / len(features))

    def fixes_target(rows: np.ndarray) -> bool:
        return bool(rows.any() and disagreement[rows].mean() <= most_disagreement)

    agreeing_by_chance = same_features * (same_target - same_rows) / len(features)
    # Where plain features fix the target, its agreement shows nothing. They may do so throughout,
    # as in a price list, or for one class or one common case, such as no sales when closed.
    is_varied = target_codes.max() >= _LEAST_TARGET_VALUES and not fixes_target(repeated)
    is_rare = is_varied & (same_rows < _MOST_PLAIN_COPIES)
    is_telling = (agreeing_by_chance < _MOST_BY_CHANCE) & (is_distinctive | is_rare)
    is_copy = (same_rows > 0) & (is_telling | (is_distinctive & fixes_target(is_distinctive)))
    if not is_copy.any():
        return None
    return Groups(_codes(np.where(is_copy, codes, -1 - np.arange(len(codes)))))


def _codes(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _equals(codes: np.ndarray) -> np.ndarray:
    """For each of ``codes``, how many of the others are equal to it."""
    return np.bincount(codes)[codes] - 1


def _cell_hashes(values: Tensor, columns: Tensor) -> Tensor:
    """64 bits for each value in its column. Zero gives none, so that it need not be stored."""
    values = values.double()
    bits = values.masked_fill(values.isnan(), torch.nan).add_(0.0).view(torch.int64)  # -0.0 is 0.0
    bits = (bits ^ (bits >> 32)) * ((2 * columns + 1) * _ODD_BITS)
    return (bits ^ (bits >> 29)) * _ODD_BITS


def _row_hashes(features: Matrix) -> Tensor:
    if isinstance(features, Sparse):
        cells = _cell_hashes(features.values, features.columns.long())
        return cells.new_zeros(len(features)).index_add_(0, features.row_of_entries(), cells)
    columns = torch.arange(features.shape[1], device=features.device)
    tiles = slices(len(features), 8 * features.shape[1], tile_bytes(features.device))
    return torch.cat([_cell_hashes(features[rows], columns).sum(1) for rows in tiles])


def _equals_by_chance(features: Matrix, same_features: np.ndarray) -> np.ndarray:
    """How many equals each row would have if the columns were shuffled apart, or an upper bound."""
    expected = np.full(len(features), float(len(features)))
    for shares in _shares_of_cells(features, same_features):
        expected *= shares
        if expected[same_features > 0].max() < _MOST_BY_CHANCE:
            break
    return expected


def _shares_of_cells(features: Matrix, same_features: np.ndarray) -> Iterator[np.ndarray]:
    """By column, the share of rows that hold each row's value, with its own equals as one."""
    count = len(features)
    if isinstance(features, Sparse):  # all columns at once, and only by their stored values
        rows = to_numpy(features.row_of_entries())
        cells = _codes(to_numpy(_cell_hashes(features.values, features.columns.long())))
        others = (_equals(cells) - same_features[rows]).clip(0)
        yield np.exp(np.bincount(rows, np.log((others + 1) / count), count))
        return
    for column in to_numpy(features).T:
        yield (_equals(_codes(column)) - same_features + 1) / count

"""The linear predictor: features times coefficients, plus the intercept."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, Sparse


def raw_scores(features: Matrix, coef: Tensor, intercept: Tensor) -> Tensor:
    """The scores (H, K, N) of ``coef`` (H, K, D) and ``intercept`` (H, K)."""
    if isinstance(features, Sparse):
        exact = features.double()
        products = [ops.multiply_sparse(exact, coef.flatten(0, 1).T).T]
    else:
        tiles = slices(len(features), 8 * features.shape[1], 4 * tile_bytes(features.device))
        products = [coef.flatten(0, 1) @ features[rows].double().T for rows in tiles]
    return torch.cat(products, dim=1).unflatten(0, coef.shape[:2]).add_(intercept[..., None])


def scores_by_tile(rows: Rows, coef: Tensor, intercept: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Each tile of ``rows``, with its ``raw_scores``."""
    row_bytes = 8 * (rows.stored_width + intercept.numel())
    for tile in slices(len(rows), row_bytes, tile_bytes(coef.device)):
        yield tile, raw_scores(rows.features(tile), coef, intercept)

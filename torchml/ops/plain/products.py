"""Products with a sparse matrix, and sums into the rows of a table."""

import torch
from torch import Tensor

from torchml.core.sparse import Sparse


def multiply_sparse(matrix: Sparse, factor: Tensor) -> Tensor:
    if not len(matrix.values):
        return factor.new_zeros(len(matrix), factor.shape[1])
    return torch.nn.functional.embedding_bag(
        matrix.columns.long(),
        factor.contiguous(),
        matrix.starts[:-1],
        mode="sum",
        per_sample_weights=matrix.values,
    )


def add_rows(table: Tensor, index: Tensor, rows: Tensor) -> None:
    # Each of these sums in a fixed order on its own kind of device, and races on the other.
    if table.device.type == "cpu":
        table.index_add_(0, index, rows)
    else:
        table.index_put_((index,), rows, accumulate=True)

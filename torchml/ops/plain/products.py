"""Products with a sparse matrix, and sums into the rows of a table."""

import torch
from torch import Tensor

from torchml.core.sparse import Sparse
from torchml.core.tensors import add_at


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
    add_at(table, index, rows)

"""Products with a sparse matrix, and sums into the rows of a table."""

import torch
from torch import Tensor

from torchml.core.sparse import Sparse
from torchml.core.tensors import add_at

# A GPU sums each run of entries in one thread, so in a large matrix the rows are cut into runs.
_MANY_ENTRIES, _LONGEST_RUN = 2**17, 1024


def multiply_sparse(matrix: Sparse, factor: Tensor) -> Tensor:
    if not len(matrix.values):
        return factor.new_zeros(len(matrix), factor.shape[1])
    if factor.is_cpu or len(matrix.values) < _MANY_ENTRIES:
        return _sum_runs(matrix, matrix.starts[:-1], factor)
    cuts = torch.arange(0, len(matrix.values), _LONGEST_RUN, device=factor.device)
    starts = torch.cat([matrix.starts[:-1], cuts]).sort().values
    row = torch.searchsorted(matrix.starts[:-1], starts, right=True) - 1
    sums = factor.new_zeros(len(matrix), factor.shape[1])
    return add_at(sums, row, _sum_runs(matrix, starts, factor))


def _sum_runs(matrix: Sparse, starts: Tensor, factor: Tensor) -> Tensor:
    return torch.nn.functional.embedding_bag(
        matrix.columns.long(),
        factor.contiguous(),
        starts,
        mode="sum",
        per_sample_weights=matrix.values,
    )


def add_rows(table: Tensor, index: Tensor, rows: Tensor) -> None:
    add_at(table, index, rows)

"""The nearest sparse rows, also where they lie far from the origin.

The sparse search takes what two rows share from the sum of their sizes. Beside a column of
timestamps, rounding leaves nothing of that difference, so such queries are searched again densely.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import batch_bytes
from torchml.core.sparse import Sparse

# A sum under this share of the query's size has fewer than eight correct digits.
_LEAST_SHARE = 1e-6
_MOST_DENSE_COLUMNS = 256  # at once; more would mostly compare zeros
_BYTES_PER_CELL = 32  # of a dense table, with the copies that a search makes


def nearest_sparse(
    queries: Sparse, points: Sparse, count: int, power: int
) -> tuple[Tensor, Tensor]:
    """The sums of |difference| ** ``power`` (n, count) to the nearest points, and their rows."""
    sums, rows = ops.nearest(queries, points, count, power)
    sizes = queries.row_sums(queries.values.double().abs().pow(power))
    unsure = (sums[:, -1] < _LEAST_SHARE * sizes).nonzero()[:, 0]
    if len(unsure):  # none are nearer than rows that equal the query
        pairs = queries[unsure.repeat_interleave(count)], points[rows[unsure].flatten()]
        unsure = unsure[_differ(*pairs).view(-1, count).any(1)]
    most = min(_MOST_DENSE_COLUMNS, batch_bytes(points.device) // (_BYTES_PER_CELL * len(points)))
    for some, columns in _narrow_parts(queries, unsure, most) if len(unsure) else ():
        pair = [_condensed(matrix, columns, power) for matrix in (queries[some], points)]
        sums[some], rows[some] = ops.nearest(pair[0], pair[1], count, power)
    return sums, rows


def _differ(first: Sparse, second: Sparse) -> Tensor:
    """Whether each row of ``first`` differs from the same row of ``second``."""
    difference = Sparse.summed(
        torch.cat([first.row_of_entries(), second.row_of_entries()]),
        torch.cat([first.columns, second.columns]),
        torch.cat([first.values, -second.values]),
        *first.shape,
    )
    return difference.row_sums(difference.values.abs()) > 0


def _narrow_parts(queries: Sparse, rows: Tensor, most: int) -> Iterator[tuple[Tensor, Tensor]]:
    """``rows`` in parts of one row or of at most ``most`` columns, each with all that it uses."""
    if queries.width <= most:
        yield rows, torch.arange(queries.width, device=rows.device)
    elif len(columns := queries[rows].columns.unique().long()) <= most or len(rows) == 1:
        yield rows, columns
    else:
        for half in rows.tensor_split(2):
            yield from _narrow_parts(queries, half, most)


def _condensed(matrix: Sparse, columns: Tensor, power: int) -> Tensor:
    """The ``columns`` as a dense table, and one more with each row's length in all the others."""
    slots = columns.new_full((matrix.width,), len(columns))
    slots[columns] = torch.arange(len(columns), device=columns.device)
    slot, values = slots[matrix.columns.long()], matrix.values.double()
    table = values.new_zeros(len(matrix), len(columns) + 1)
    table[matrix.row_of_entries(), slot] = values
    table[:, -1] = matrix.row_sums(values.abs().pow(power) * (slot == len(columns))).pow(1 / power)
    return table

"""The nearest points to each query, a tile of each at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, Sparse, dense, squared_lengths
from torchml.core.tensors import add_at, column_medians
from torchml.ops.plain.products import multiply_sparse

# A difference of sums that is under this share of them is rounding.
ROUNDING = 1e-14
_MOST_POINTS = 2**16  # in a chunk, so that a tile of distances still has many queries


Measure = Callable[[Tensor, Tensor], Tensor]
_manhattan: Measure = partial(torch.cdist, p=1)


def nearest(
    queries: Matrix, points: Matrix, count: int, power: int, manhattan: Measure = _manhattan
) -> tuple[Tensor, Tensor]:
    chunks = slices(len(points), 1, _MOST_POINTS)
    centre = 0 if isinstance(points, Sparse) else column_medians(points[chunks[0]].double())
    parts = [_centred(points[chunk], centre) for chunk in chunks]
    widest = max(len(p.values) if isinstance(p, Sparse) and power == 1 else len(p) for p in parts)
    bits, results = max(24, len(points).bit_length()), []
    row_bytes = 8 * max(widest, points.shape[1], len(parts[0]))
    for tile in slices(len(queries), row_bytes, tile_bytes(points.device)):
        some, keys, sums = dense(_centred(queries[tile], centre)), [], []
        for chunk, part in zip(chunks, parts, strict=True):
            distances = _distances(some, part, power, manhattan)
            # The row replaces the last bits, and so settles ties.
            key = (distances.view(torch.int64) + 2 ** (bits - 1)).bitwise_and_(-(2**bits))
            key += torch.arange(chunk.start, chunk.stop, device=key.device)
            least, at = key.topk(min(count, len(part)), largest=False)
            keys.append(least)
            sums.append(distances.gather(1, at))
        least, at = torch.cat(keys, dim=1).topk(count, largest=False)
        results.append((torch.cat(sums, dim=1).gather(1, at), least % 2**bits))
    distances, rows = (torch.cat(own) for own in zip(*results, strict=True))
    return distances, rows


def _centred(matrix: Matrix, centre: Any) -> Matrix:
    return matrix.double() if isinstance(matrix, Sparse) else matrix.double() - centre


def _distances(queries: Tensor, points: Matrix, power: int, manhattan: Measure) -> Tensor:
    if isinstance(points, Tensor):
        if power == 1:
            return manhattan(queries, points)
        sizes, shared = squared_lengths(points), (2 * queries) @ points.T
    elif power == 2:
        sizes = squared_lengths(points)
        shared = multiply_sparse(points, 2 * queries.T).T
    else:
        sizes, own = points.row_sums(points.values.abs()), queries[:, points.columns.long()]
        saved = own.abs() + points.values.abs() - (own - points.values).abs()
        shared = add_at(own.new_zeros(len(points), len(own)), points.row_of_entries(), saved.T).T
    apart = queries.abs().pow(power).sum(1, keepdim=True) + sizes
    distances = apart - shared
    return distances.masked_fill_(distances <= apart.mul_(ROUNDING), 0)

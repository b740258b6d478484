"""Searching the training rows for the nearest, and averaging their targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import batch_bytes, slices
from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.core.sparse import Matrix, Sparse, dense, side_by_side, squared_lengths, stored
from torchml.core.tensors import add_at
from torchml.neighbors.sparse_search import nearest_sparse

# Past this, a sum of squares can overflow.
_LARGEST = {torch.float32: 1e15, torch.float64: 1e150}


@storable
@dataclass(frozen=True)
class NeighborIndex:
    """The training rows, which are searched by brute force, with their targets and weights."""

    features: Matrix  # (N, D)
    target: Tensor  # (N, K) numbers, or (N, 1) class numbers
    weights: Tensor  # (N,)
    class_count: int
    metric: str  # "euclidean", "manhattan" or "cosine"

    def nearest(self, queries: Matrix, count: int) -> tuple[Tensor, Tensor]:
        """The distances and rows (n, count) of the nearest training rows, in order."""
        if count > len(self.features):
            raise InputError(
                f"n_neighbors is {count}, but there are only {len(self.features)} training rows "
                f"(n_samples={len(self.features)}). Ask for fewer."
            )
        pair = _in_common_form(queries, self.features.to(queries.device))
        if self.metric == "cosine":
            pair = [_normalised(matrix, spare) for spare, matrix in enumerate(pair)]
        (own, points), power = pair, 1 if self.metric == "manhattan" else 2
        if isinstance(own, Sparse) and isinstance(points, Sparse):
            sums, rows = nearest_sparse(own, points, count, power)
        else:
            sums, rows = ops.nearest(own, points, count, power)
        if self.metric == "euclidean":
            return sums.sqrt_(), rows
        return sums / 2 if self.metric == "cosine" else sums, rows

    def predict(self, queries: Matrix, rules: Sequence[tuple[int, str]]) -> Tensor:
        """Values or probabilities (H, n, ·) for each (count, weighting), from one search."""
        most, results = max(count for count, _ in rules), []
        target, weights = self.target.to(queries.device), self.weights.to(queries.device)
        row_bytes = 8 * most * (6 + 2 * target.shape[1])
        for tile in slices(len(queries), row_bytes, batch_bytes(queries.device) // 4):
            distances, rows = self.nearest(queries[tile], most)
            votes, targets = {"uniform": weights[rows]}, target[rows]
            if any(weighting == "distance" for _, weighting in rules):
                # Rows that match exactly leave no say to any other.
                closeness = (distances[:, :1] / distances).masked_fill_(distances == 0, 1)
                votes["distance"] = votes["uniform"] * closeness
            means = [self._mean(targets[:, :count], votes[by][:, :count]) for count, by in rules]
            results.append(torch.stack(means))
        return torch.cat(results, dim=1)

    def _mean(self, targets: Tensor, votes: Tensor) -> Tensor:
        if self.class_count:
            totals = votes.new_zeros(len(votes), self.class_count)
            firsts = torch.arange(0, totals.numel(), self.class_count, device=votes.device)
            cells = firsts[:, None] + targets[..., 0].long()
            add_at(totals.view(-1), cells.flatten(), votes.flatten())
        else:
            totals = (targets * votes[..., None]).sum(1)
        return totals / votes.sum(1, keepdim=True)

    def is_sound(self, width: int) -> bool:
        features = self.features
        is_whole = features.is_sound() if isinstance(features, Sparse) else features.ndim == 2
        return is_whole and features.shape == (len(self.target), width)


def _in_common_form(queries: Matrix, points: Matrix) -> list[Matrix]:
    """Both as sparse or dense as ``points``, in a precision that holds both and their squares."""
    pair = [Sparse.of(queries) if isinstance(points, Sparse) else dense(queries), points]
    ends = [torch.stack(v.aminmax()).double() for v in map(stored, pair) if v.numel()]
    largest = float(torch.cat(ends).abs().max()) if ends else 1
    if not largest <= _LARGEST[torch.float64]:
        raise InputError("The table holds values too large to square. Rescale it.")
    is_single = all(stored(matrix).dtype == torch.float32 for matrix in pair)
    if is_single and 1 / _LARGEST[torch.float32] < largest < _LARGEST[torch.float32]:
        return pair
    return [matrix.double() for matrix in pair]


def _normalised(matrix: Matrix, spare: int) -> Matrix:
    """Rows scaled to length 1. A row of zeros points along a ``spare`` axis of its own."""
    if isinstance(matrix, Sparse):
        lengths = squared_lengths(matrix).sqrt()
        divisors = lengths.where(lengths > 0, 1)[matrix.row_of_entries()]
        unit: Matrix = matrix.with_values(matrix.values / divisors)
    else:
        lengths = matrix.norm(dim=1)
        unit = matrix / lengths.where(lengths > 0, 1)[:, None]
    axes = lengths.new_zeros(len(lengths), 2)
    axes[:, spare] = lengths == 0
    return side_by_side([unit, axes], isinstance(matrix, Sparse))

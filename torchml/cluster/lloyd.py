"""Lloyd's algorithm for R runs at once.

A centre is the mean of its rows, so their pulls on it cancel. Only the rows that change cluster
then have to be summed, and as differences from a centre, which keeps uncentred data precise.
"""

from dataclasses import dataclass

from torch import Tensor

from torchml import ops
from torchml.cluster.initialisation import rows_of
from torchml.core.sparse import Matrix
from torchml.ops.plain.centres import Membership

# A cluster left with under this share of all weight may be empty but for rounding.
_NEARLY_EMPTY = 1e-11


@dataclass(frozen=True)
class Clustering:
    """How R runs ended."""

    centres: Tensor  # (R, K, D)
    labels: Tensor  # (R, N)
    inertia: Tensor  # (R,)
    steps: list[int]


def assign(points: Matrix, weights: Tensor, centres: Tensor) -> tuple[Membership, Tensor, Tensor]:
    """Each row's nearest centre, and the pull on each centre (R, K, D) and its weight (R, K)."""
    members = Membership.empty(centres, len(points))
    drift = centres.new_zeros(centres.shape[:2])
    return members, *ops.reassign(points, weights, centres, drift, members)


def mean_variance(points: Matrix, weights: Tensor) -> float:
    """The mean of the columns' weighted variances."""
    members, pull, total = assign(points, weights, rows_of(points, weights.argmax().view(1, 1)))
    around_one_row = members.near[0].square() @ weights / total
    return float((around_one_row - (pull / total).square().sum()).clamp(min=0)) / points.shape[1]


def run_lloyd(
    points: Matrix, weights: Tensor, starts: Tensor, most_steps: int, tolerance: float
) -> Clustering:
    """Step from ``starts`` until a run's centres move by ``tolerance`` or less, squared."""
    centres, ends, steps = starts.clone(), starts.clone(), [0] * len(starts)
    running, nearly_empty = list(range(len(starts))), _NEARLY_EMPTY * weights.sum()
    members, pulls, totals = assign(points, weights, centres)
    for step in range(1, most_steps + 1):
        for run in (totals.amin(1) <= nearly_empty).nonzero()[:, 0].tolist():
            own, pulls[run], totals[run] = _relocate_empty(points, weights, centres[run])
            for whole, part in zip(members, own, strict=True):
                whole[run] = part[0]
        moves = pulls / totals.where(totals > 0, 1)[..., None]
        centres += moves
        drift = moves.norm(dim=2)
        goes_on = ((drift.square().sum(1) > tolerance) & (step < most_steps)).tolist()
        if not all(goes_on):
            ends[running] = centres
            for run in running:
                steps[run] = step
            kept = [index for index, goes in enumerate(goes_on) if goes]
            if not kept:
                break
            running, members = [running[k] for k in kept], Membership(*(m[kept] for m in members))
            centres, totals, drift = centres[kept], totals[kept], drift[kept]
        pulls, gains = ops.reassign(points, weights, centres, drift, members)
        totals = totals + gains
    members, _, totals = assign(points, weights, ends)
    for run in (totals.amin(1) == 0).nonzero()[:, 0].tolist():
        own = _relocate_empty(points, weights, ends[run])[0]
        members.labels[run], members.near[run] = own.labels[0], own.near[0]
    return Clustering(ends, members.labels, members.near.square_() @ weights, steps)


def _relocate_empty(
    points: Matrix, weights: Tensor, centres: Tensor
) -> tuple[Membership, Tensor, Tensor]:
    """Move each of one run's ``centres`` (K, D) that no row is nearest to, and ``assign`` again.

    It goes to the row farthest from any centre, which it then keeps. Some stay empty only if
    every row lies on a centre.
    """
    for _ in range(len(centres) + 1):
        members, pulls, totals = assign(points, weights, centres[None])
        empty, squares = (totals[0] == 0).nonzero()[:, 0].tolist(), members.near[0].square()
        if not empty or not squares.any():
            break
        for cluster in empty:
            centres[cluster] = rows_of(points, squares.argmax()[None])[0]
            squares.clamp_(max=ops.squared_distances(points, centres[cluster, None])[0])
    return members, pulls[0], totals[0]


def fill_empty_clusters(points: Matrix, centres: Tensor, labels: Tensor) -> int:
    """Give each empty cluster one row of the largest, in index. Returns how many there were."""
    sizes = labels.bincount(minlength=len(centres))
    empty = (sizes == 0).nonzero()[:, 0].tolist()
    for cluster in empty:
        largest = sizes.argmax()
        row = (labels == largest).nonzero()[-1]
        labels[row], centres[cluster] = cluster, rows_of(points, row)[0]
        sizes[largest] -= 1
    return len(empty)

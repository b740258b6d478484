"""Distances from points to a few centres, and the nearest centre of each point."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, Sparse, squared_lengths
from torchml.core.tensors import column_medians
from torchml.ops.plain.neighbors import ROUNDING
from torchml.ops.plain.products import add_rows, multiply_sparse


class Membership(NamedTuple):
    """Each point's centre in each of R runs. The bounds let a kernel skip points that stay put."""

    labels: Tensor  # (R, N) int32; -1 for none yet
    near: Tensor  # (R, N) at least the distance to that centre; exact after a label of -1
    far: Tensor  # (R, N) at most the distance to any other

    @classmethod
    def empty(cls, centres: Tensor, rows: int) -> "Membership":
        near, far = centres.new_zeros(2, len(centres), rows)
        return cls(torch.full_like(near, -1, dtype=torch.int32), near, far)


def squared_distances(points: Matrix, centres: Tensor) -> Tensor:
    result = centres.new_empty(len(centres), len(points))
    for rows, _, squares in _tiles(points, centres, _origin(points, centres), 0):
        result[:, rows] = squares.T
    return result


def reassign(
    points: Matrix, weights: Tensor, centres: Tensor, drift: Tensor, members: Membership
) -> tuple[Tensor, Tensor]:
    runs, count, width = centres.shape
    flat = centres.flatten(0, 1)
    origin, firsts = _origin(points, flat), count * torch.arange(runs, device=flat.device)[:, None]
    # The last row takes what leaves no centre.
    sums, gains = flat.new_zeros(len(flat) + 1, width), flat.new_zeros(len(flat) + 1, 1)
    for rows, tile, squares in _tiles(points, flat, origin, runs):
        least, new = (found.T for found in squares.unflatten(1, (runs, count)).min(2))
        old = members.labels[:, rows].long()
        run, row = (new != old).nonzero().unbind(1)
        moving, shares = tile[row], weights[rows][row, None]
        for sign, indices in ((1, new + firsts), (-1, (old + firsts).where(old >= 0, len(flat)))):
            _add_points(sums, indices[run, row], moving, sign * shares)
            add_rows(gains, indices[run, row], sign * shares)
        members.labels[:, rows], members.near[:, rows] = new.int(), least.sqrt()
    members.far.zero_()
    pulls = sums[:-1] - gains[:-1] * (flat - origin)
    return pulls.view(centres.shape), gains[:-1].view(runs, count)


def _origin(points: Matrix, centres: Tensor) -> Tensor:
    """Where to measure from, so that little cancels."""
    return torch.zeros_like(centres[0]) if isinstance(points, Sparse) else column_medians(centres)


def _tiles(
    points: Matrix, centres: Tensor, origin: Tensor, copies: int
) -> Iterator[tuple[slice, Matrix, Tensor]]:
    """Some rows, their points from ``origin``, and their squared distances (n, centres)."""
    factor = (centres - origin).T.contiguous()
    sizes = factor.square().sum(0)
    each = points.nbytes // len(points) if isinstance(points, Sparse) else 8 * len(origin)
    for rows in slices(len(points), 8 * len(sizes) + each * (1 + copies), tile_bytes(sizes.device)):
        tile = points[rows]
        if isinstance(tile, Sparse):
            tile = tile.double()
            shared = multiply_sparse(tile, factor)
        else:
            tile = tile.double() - origin
            shared = tile @ factor
        apart = squared_lengths(tile)[:, None] + sizes
        squares = torch.add(apart, shared, alpha=-2)
        yield rows, tile, squares.masked_fill_(squares <= apart.mul_(ROUNDING), 0)


def _add_points(sums: Tensor, indices: Tensor, points: Matrix, shares: Tensor) -> None:
    if isinstance(points, Sparse):
        rows = points.row_of_entries()
        cells = indices[rows] * points.width + points.columns
        add_rows(sums.view(-1, 1), cells, points.values[:, None] * shares[rows])
    else:
        add_rows(sums, indices, points * shares)

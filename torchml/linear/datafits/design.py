"""A fold's standardised features, held in memory or made anew from chunked rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.data.standardising import scale_of
from torchml.core import processes
from torchml.core.devices import slices, tile_bytes
from torchml.linear.datafits.moments import check_squarable


@dataclass(frozen=True)
class Streamed:
    """Stands for columns (D, N) that are made anew, a range of rows at a time."""

    tile: Callable[[slice], Tensor]
    size: int
    device: torch.device
    dtype = torch.float64

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Design:
    # (D or D + 1, N) a tensor, or ``Streamed``; a last row of ones stands for the intercept
    columns: Any
    shares: Tensor  # (N,) weights that sum to 1, over all processes
    mean: Tensor  # (D,)
    scale: Tensor  # (D,)

    def triangle(self) -> Tensor:
        """R of the weighted rows' QR decomposition. That of stacked Rs is that of all rows."""
        root, size = self.shares.sqrt(), len(self.columns)
        if isinstance(self.columns, Tensor):
            triangle = _triangle((self.columns * root).T)
        else:
            triangle = root.new_empty(0, size)
            for tile in slices(len(root), 8 * size, max(tile_bytes(root.device), 32 * size**2)):
                triangle = _triangle(triangle, (self.columns.tile(tile) * root[tile]).T)
        if processes.count() == 1:
            return triangle
        return _triangle(*processes.gathered(triangle.cpu())).to(root.device)


def _triangle(*blocks: Tensor) -> Tensor:
    return torch.linalg.qr(torch.cat(blocks) if blocks[1:] else blocks[0], mode="r").R


def design_of(rows: Rows, centre: bool, width: int, ones: bool) -> Design:
    """``rows`` standardised, and padded to ``width`` features."""
    key = "design", centre, width, ones
    return rows.remember(key, lambda: _standardised(rows, centre, width, width + ones))


def _standardised(rows: Rows, centre: bool, width: int, size: int) -> Design:
    shares, held = rows.weights / rows.total_weight, 0 if rows.is_chunked else len(rows)
    # Wide tables are read column by column, and tall ones a tile of rows at a time.
    stored = shares.new_empty(held, size) if held > size else shares.new_empty(size, held).T
    tiles = slices(len(rows), 8 * width, tile_bytes(shares.device))
    mean = _mean(rows, shares, tiles) if centre else shares.new_zeros(rows.width)
    squares = torch.zeros_like(mean)
    for tile in tiles:
        block = rows.features(tile) - mean
        if held:
            stored[tile, : rows.width] = block
        squares.addmv_(block.square_().T, shares[tile])
    check_squarable(squares := processes.total(squares))
    scale = scale_of(squares)

    def finished(centred: Tensor) -> Tensor:
        centred[:, : rows.width] /= scale
        centred[:, rows.width : width], centred[:, width:] = 0, 1
        return centred.T

    def made(tile: slice) -> Tensor:
        centred = shares.new_empty(len(shares[tile]), size)
        torch.sub(rows.features(tile), mean, out=centred[:, : rows.width])
        return finished(centred)

    columns = Streamed(made, size, shares.device) if rows.is_chunked else finished(stored)
    return Design(columns, shares, mean, scale)


def _mean(rows: Rows, shares: Tensor, tiles: list[slice]) -> Tensor:
    # Measured from one of its own rows, a constant column is exactly zero.
    first = (
        rows.features(slice(0, 1))[0] if len(rows) else shares.new_full([rows.width], -torch.inf)
    )
    origin = processes.greatest(first.double())
    shift = torch.zeros_like(origin)
    for tile in tiles:
        shift.addmv_((rows.features(tile) - origin).T, shares[tile])
    return origin + processes.total(shift)

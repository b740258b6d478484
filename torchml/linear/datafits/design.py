"""The design matrix: a fold's standardised features, in memory or streamed from chunks."""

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
class StreamedColumns:
    """Columns (D, N) that are computed on demand, a range of rows at a time."""

    tile: Callable[[slice], Tensor]
    size: int
    device: torch.device
    dtype = torch.float64

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Design:
    """Standardised features, transposed, with the means and scales that were taken out."""

    # (D or D + 1, N) a tensor, or ``StreamedColumns``; a last row of ones stands for the intercept
    columns: Any
    row_weights: Tensor  # (N,) weights that sum to 1, over all processes
    mean: Tensor  # (D,)
    scale: Tensor  # (D,)

    def r_factor(self) -> Tensor:
        """R of the weighted rows' QR decomposition, accumulated over tiles and processes."""
        root, size = self.row_weights.sqrt(), len(self.columns)
        if isinstance(self.columns, Tensor):
            r_factor = _r_factor((self.columns * root).T)
        else:
            r_factor = root.new_empty(0, size)
            for tile in slices(len(root), 8 * size, max(tile_bytes(root.device), 32 * size**2)):
                r_factor = _r_factor(r_factor, (self.columns.tile(tile) * root[tile]).T)
        if processes.count() == 1:
            return r_factor
        return _r_factor(*processes.gathered(r_factor.cpu())).to(root.device)


def _r_factor(*blocks: Tensor) -> Tensor:
    return torch.linalg.qr(torch.cat(blocks) if blocks[1:] else blocks[0], mode="r").R


def design_of(rows: Rows, centre: bool, width: int, ones: bool) -> Design:
    """``rows`` standardised and padded to ``width`` features, with ``ones`` for an intercept."""
    key = "design", centre, width, ones
    return rows.remember(key, lambda: _standardised(rows, centre, width, width + ones))


def _standardised(rows: Rows, centre: bool, width: int, size: int) -> Design:
    row_weights = rows.weights / rows.total_weight
    kept_rows = 0 if rows.is_chunked else len(rows)
    # Wide tables are read column by column, and tall ones a tile of rows at a time.
    stored = (
        row_weights.new_empty(kept_rows, size)
        if kept_rows > size
        else row_weights.new_empty(size, kept_rows).T
    )
    tiles = slices(len(rows), 8 * width, tile_bytes(row_weights.device))
    mean = _mean(rows, row_weights, tiles) if centre else row_weights.new_zeros(rows.width)
    squares = torch.zeros_like(mean)
    for tile in tiles:
        block = rows.features(tile) - mean
        if kept_rows:
            stored[tile, : rows.width] = block
        squares.addmv_(block.square_().T, row_weights[tile])
    check_squarable(squares := processes.total(squares))
    scale = scale_of(squares)

    def scaled(centred: Tensor) -> Tensor:
        centred[:, : rows.width] /= scale
        centred[:, rows.width : width], centred[:, width:] = 0, 1
        return centred.T

    def standardised_tile(tile: slice) -> Tensor:
        centred = row_weights.new_empty(len(row_weights[tile]), size)
        torch.sub(rows.features(tile), mean, out=centred[:, : rows.width])
        return scaled(centred)

    columns = (
        StreamedColumns(standardised_tile, size, row_weights.device)
        if rows.is_chunked
        else scaled(stored)
    )
    return Design(columns, row_weights, mean, scale)


def _mean(rows: Rows, row_weights: Tensor, tiles: list[slice]) -> Tensor:
    # Measured from one of its own rows, a constant column is exactly zero.
    first = (
        rows.features(slice(0, 1))[0]
        if len(rows)
        else row_weights.new_full([rows.width], -torch.inf)
    )
    origin = processes.greatest(first.double())
    shift = torch.zeros_like(origin)
    for tile in tiles:
        shift.addmv_((rows.features(tile) - origin).T, row_weights[tile])
    return origin + processes.total(shift)

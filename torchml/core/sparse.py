"""A sparse matrix as plain index and value tensors, which every device supports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.records import storable
from torchml.core.tensors import add_at


@storable
@dataclass(frozen=True)
class Sparse:
    """Entries row after row, by rising column. Every other value is zero."""

    starts: Tensor  # (N + 1,) int64
    columns: Tensor  # (E,) int32
    values: Tensor  # (E,) float32 or float64
    width: int

    @classmethod
    def of(cls, features: "Matrix") -> "Sparse":
        """From a dense tensor, or a sparse one of any layout. Its precision is kept."""
        if isinstance(features, Sparse):
            return features
        if features.layout != torch.strided:
            entries = features.detach().to_sparse_coo().coalesce()
            rows, columns = entries.indices()
            return cls.in_order(rows, columns, entries.values(), *features.shape)
        rows, columns = features.nonzero().unbind(1)
        return cls.in_order(rows, columns, features[rows, columns], *features.shape)

    @classmethod
    def in_order(
        cls, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
    ) -> "Sparse":
        """From entries that are sorted by row and then by column."""
        starts = torch.searchsorted(rows.contiguous(), torch.arange(height + 1, device=rows.device))
        return cls(starts, columns.int(), values, width)

    @classmethod
    def summed(
        cls, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
    ) -> "Sparse":
        """From entries in any order. Those in one cell are added up."""
        stride = max(1, width)
        cells, cell = torch.unique(rows * stride + columns, return_inverse=True)
        sums = add_at(values.new_zeros(len(cells)), cell, values)
        return cls.in_order(cells // stride, cells % stride, sums, height, width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.columns.nbytes + self.values.nbytes

    def to(self, device: torch.device) -> "Sparse":
        return Sparse(
            self.starts.to(device), self.columns.to(device), self.values.to(device), self.width
        )

    def row_of_entries(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))

    def with_values(self, values: Tensor) -> "Sparse":
        return replace(self, values=values)

    def double(self) -> "Sparse":
        return self.with_values(self.values.double())

    def row_sums(self, values: Tensor) -> Tensor:
        """The sum in each row of ``values`` (E,), which stand in for the entries."""
        return add_at(values.new_zeros(len(self)), self.row_of_entries(), values)

    def column_sums(self, values: Tensor) -> Tensor:
        return add_at(values.new_zeros(self.width), self.columns, values)

    def full_columns(self) -> Tensor:
        """Whether each column has an entry in every row."""
        return self.columns.bincount(minlength=self.width) == len(self)

    def transposed(self) -> "Sparse":
        columns, order = self.columns.sort(stable=True)
        rows = self.row_of_entries()[order]
        return Sparse.in_order(columns.long(), rows, self.values[order], self.width, len(self))

    def is_sound(self) -> bool:
        """Whether every index stays within the matrix, as compiled kernels assume."""
        starts, columns = self.starts, self.columns
        return (
            (starts.dtype, columns.dtype) == (torch.int64, torch.int32)
            and starts.ndim == columns.ndim == self.values.ndim == 1
            and starts[[0, -1]].tolist() == [0, len(columns)] == [0, len(self.values)]
            and bool((starts.diff() >= 0).all() & ((columns >= 0) & (columns < self.width)).all())
        )

    def __getitem__(self, rows: Tensor | slice) -> "Sparse":
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            starts = self.starts[first : stop + 1]
            at: slice | Tensor = slice(int(starts[0]), int(starts[-1]))
            starts = starts - starts[0]
        else:
            lengths = self.starts[rows + 1] - self.starts[rows]
            starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
            shift = (self.starts[rows] - starts[:-1]).repeat_interleave(lengths)
            at = shift + torch.arange(len(shift), device=self.device)
        return replace(self, starts=starts, columns=self.columns[at], values=self.values[at])

    @staticmethod
    def stacked(parts: Sequence["Sparse"]) -> "Sparse":
        lengths = torch.cat([part.starts.diff() for part in parts])
        return Sparse(
            torch.nn.functional.pad(lengths.cumsum(0), (1, 0)),
            torch.cat([part.columns for part in parts]),
            torch.cat([part.values for part in parts]),
            parts[0].width,
        )


Matrix = Tensor | Sparse


def stored(features: Matrix) -> Tensor:
    """The values that it holds: all of a dense matrix, or the entries of a sparse one."""
    return features.values if isinstance(features, Sparse) else features


def dense(features: Matrix) -> Tensor:
    if isinstance(features, Tensor):
        return features
    at = features.row_of_entries(), features.columns.long()
    return features.values.new_zeros(features.shape).index_put_(at, features.values)


def squared_lengths(features: Matrix) -> Tensor:
    """The sum of squares of each row."""
    if isinstance(features, Sparse):
        return features.row_sums(features.values.square())
    return features.square().sum(1)


def side_by_side(blocks: Sequence[Matrix], as_sparse: bool) -> Matrix:
    """The columns of all ``blocks``, which have the same rows and precision."""
    if not as_sparse:
        return dense(blocks[0]) if len(blocks) == 1 else torch.cat(list(map(dense, blocks)), dim=1)
    parts = list(map(Sparse.of, blocks))
    starts, total = sum(part.starts for part in parts), sum(len(part.values) for part in parts)
    assert isinstance(starts, Tensor)
    columns, values = parts[0].columns.new_empty(total), parts[0].values.new_empty(total)
    free, width = starts[:-1], 0
    for part in parts:
        at = (free - part.starts[:-1])[part.row_of_entries()]
        at += torch.arange(len(at), device=at.device)
        columns[at], values[at] = part.columns + width, part.values
        free, width = free + part.starts.diff(), width + part.width
    return Sparse(starts, columns, values, width)


def stacked(parts: Sequence[Any]) -> Matrix:
    """The rows of all ``parts``, which are all sparse or all dense."""
    return Sparse.stacked(parts) if isinstance(parts[0], Sparse) else torch.cat(list(parts))


def dense_tiles(features: Matrix) -> Iterator[tuple[slice, Tensor]]:
    """A few rows at a time, as a dense tensor that is valid until the next is asked for."""
    if isinstance(features, Tensor):
        yield slice(None), features
        return
    tiles = slices(len(features), 4 * features.width, 8 * tile_bytes(features.device))
    buffer = features.values.new_zeros(max(t.stop - t.start for t in tiles), features.width)
    for rows in tiles:
        part = features[rows]
        at = part.row_of_entries(), part.columns
        buffer[at] = part.values
        yield rows, buffer[: len(part)]
        buffer[at] = 0

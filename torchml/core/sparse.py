"""A sparse matrix as plain index and value tensors, which every device supports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes


@dataclass(frozen=True)
class Sparse:
    """Entries row after row, by rising column. Every other value is zero."""

    starts: Tensor  # (N + 1,) int64
    columns: Tensor  # (E,) int32
    values: Tensor  # (E,) float32 or float64
    width: int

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
        return torch.repeat_interleave(self.starts.diff())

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

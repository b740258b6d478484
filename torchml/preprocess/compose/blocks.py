"""The encoders that a ``TableEncoder`` hands columns to, once they are fitted."""

from copy import copy
from dataclasses import dataclass, replace

from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.standardising import mean_and_variance
from torchml.core.devices import DeviceLike
from torchml.core.records import storable
from torchml.core.sparse import Matrix, Sparse
from torchml.preprocess.encoders.base import Encoder, TrainingData
from torchml.preprocess.encoders.categorical import OrdinalEncoder
from torchml.preprocess.encoders.embedder import Embedder
from torchml.preprocess.encoders.target import TargetEncoder
from torchml.preprocess.text.term_summary import TermSummary


@storable
@dataclass(frozen=True)
class Block:
    """A fitted encoder, the columns that it reads, and what is done to its output."""

    encoder: Encoder
    indices: list[int]
    width: int  # of its output, without any numbers that it passes on
    mean: Tensor | None = None  # (width,)
    scale: Tensor | None = None

    @classmethod
    def learned(
        cls, encoder: Encoder, data: TrainingData, encoded: list[int], context: list[int]
    ) -> tuple["Block", Matrix]:
        """Fit ``encoder`` to the columns ``encoded``. Returns its block, and its cross-fitted rows.

        An embedder reads all the columns of its ``context``.
        """
        indices = encoded
        if isinstance(encoder, Embedder):
            indices = context
            encoder.set_params(columns=list(map(context.index, encoded)))
        cells, rows = encoder._fit_cells(replace(data, cells=data.cells.select(indices), X=None))
        rows = encoder._encode(cells) if rows is None else rows
        width = rows.shape[1]
        if isinstance(encoder, Embedder) and not _is_in_target_units(encoder):
            width = sum(table.shape[1] for table in encoder.state_.tables)
        return cls(encoder, indices, width), rows

    def standardised(
        self, rows: Matrix, weights: Tensor, columns: int, targets: int = 1
    ) -> "Block":
        """The block, set to centre its output and give it the variance of so many ``columns``.

        Vectors get one factor for all their numbers, which keeps their distances. What is in the
        units of one of several ``targets`` gets one for each of them.
        """
        if isinstance(rows, Sparse):
            return self
        mean, variance = mean_and_variance(rows[:, : self.width], weights)
        if not isinstance(self.encoder, OrdinalEncoder | TermSummary):
            by_unit = variance.view(-1, targets if _is_in_target_units(self.encoder) else 1)
            pooled = by_unit.sum(0) * (1 / min(columns, len(by_unit)))
            variance = pooled.repeat(len(by_unit))
        # What varies only by rounding stays small.
        largest = mean.square() if targets > 1 else mean.square().max()
        scale = variance.sqrt().where(variance > 1e-20 * largest + 1e-300, 1)
        return replace(self, mean=mean, scale=scale)

    def scaled(self, rows: Matrix) -> Matrix:
        """The encoder's output ``rows``, cut to the block's width and standardised if set to."""
        if isinstance(rows, Sparse):
            return rows
        rows = rows[:, : self.width]
        if self.mean is None or self.scale is None:
            return rows
        return (rows - self.mean.to(rows.device)).div_(self.scale.to(rows.device)).nan_to_num_(0)

    def encode(self, cells: DeviceTable, device: DeviceLike) -> Matrix:
        encoder = self.encoder
        if encoder.device != device:
            encoder = copy(encoder).set_params(device=device)
        return self.scaled(encoder._encode(encoder._read_cells(cells.select(self.indices))))

    def names(self, names: list[str]) -> list[str]:
        return self.encoder._output_names([names[index] for index in self.indices])[: self.width]


def _is_in_target_units(encoder: Encoder) -> bool:
    return isinstance(encoder, TargetEncoder) or getattr(encoder, "output", "") == "prediction"

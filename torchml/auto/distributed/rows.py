"""This process's share of a table, read once into numbers and put aside a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.data.table import LabeledTable
from torchml.auto.distributed.levels import LevelCollector
from torchml.auto.distributed.matching import row_matcher
from torchml.base.data.chunked import Chunked
from torchml.base.data.copies import find_copies
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.rows import Rows
from torchml.base.data.spool import Kept, Spool
from torchml.core import processes
from torchml.core.devices import CPU, slices
from torchml.core.random import draw
from torchml.core.tensors import to_numpy, to_tensor

# A fold's features that take more than this in one process are encoded anew for every pass.
MOST_HELD_BYTES = 128 * 2**20
_CHUNK_BYTES = 8 * 2**20
_PURPOSE = 4  # keeps these draws apart from the splits'
_IN_SAMPLE = -1


@dataclass(frozen=True)
class _Chunk:
    cells: Kept  # (n, D) as a ``LevelCollector`` reads them
    target: Kept
    weights: Kept | None
    matches: Kept  # the row of the sample that each goes with
    draws: Kept  # from 0 to 1, by which rows are left out of the tuning; or _IN_SAMPLE

    def among(self, is_wanted: np.ndarray, share: float) -> np.ndarray:
        """Which rows match a wanted row of the sample, and have a draw below ``share``."""
        return is_wanted[self.matches()] & (self.draws() < share)


class SharedRows:
    """Gives the rows of this process that go with any rows of the sample.

    The rows of ``parts``, like the sample's, are indexed by their number in the table. In the
    columns at ``widened``, ``schema`` has the levels of all rows, after those of the sample.
    """

    def __init__(
        self, experiment: Experiment, parts: Iterable[LabeledTable], widened: Iterable[int]
    ) -> None:
        numbers = experiment.table.y.index.to_numpy()
        self._sample: DeviceTable = experiment.dataset.X
        self._target, self._chunks = experiment.dataset.target, list[_Chunk]()
        assert self._target is not None
        self.copies = find_copies(self._sample.values, self._target.values)  # within the sample
        spool, match = Spool(), row_matcher(experiment, self.copies is not None)
        key, sizes = draw(experiment.splitter.seed, _PURPOSE), np.zeros(len(numbers), np.int64)
        schema, has_infinity = self._sample.schema, np.zeros(self._sample.shape[1], np.int64)
        assert schema is not None
        levels = LevelCollector(schema, widened)
        for table in parts:
            own = table.y.index.to_numpy()
            cells, target = levels.read(table.X), experiment.task.learned_values(table)
            has_infinity |= np.isinf(cells).any(0)
            index = numbers.searchsorted(own).clip(max=len(numbers) - 1)
            is_sampled = numbers[index] == own
            matches = np.where(is_sampled, index, match(table)).astype(np.int32)
            draws = np.where(is_sampled, _IN_SAMPLE, (draw(key, own) >> 8) / 2**24).astype(
                np.float32
            )
            sizes += np.bincount(matches, minlength=len(sizes))
            arrays = _narrowed(cells), target, table.weights, matches, draws
            for rows in slices(len(own), 8 * cells.shape[1], _CHUNK_BYTES):
                kept: Any = (None if a is None else spool.keep(a[rows]) for a in arrays)
                self._chunks.append(_Chunk(*kept))
        with processes.together():
            self._sizes, has_infinity = (
                processes.total(torch.from_numpy(counts)).numpy()
                for counts in (sizes, has_infinity)
            )
        self.schema, self._codes = levels.agree()
        self.infinite = next(compress(schema.names, has_infinity), None)

    def count(self, sample_rows: np.ndarray | slice = slice(None)) -> int:
        """How many rows of all processes go with ``sample_rows``."""
        return int(self._sizes[sample_rows].sum())

    def matching(
        self, sample_rows: np.ndarray
    ) -> Iterator[tuple[DeviceTable, np.ndarray, np.ndarray, np.ndarray]]:
        """The cells, targets, weights and matches of this process's rows of ``sample_rows``."""
        is_wanted = self._mask(sample_rows)
        for chunk in self._chunks:
            if (taken := is_wanted[chunk.matches()]).any():
                weights = chunk.weights()[taken] if chunk.weights else np.ones(taken.sum())
                cells = self._cells(chunk, taken, CPU)
                yield cells, chunk.target()[taken], weights, chunk.matches()[taken]

    def _mask(self, sample_rows: np.ndarray) -> np.ndarray:
        is_wanted = np.zeros(len(self._sample), bool)
        is_wanted[sample_rows] = True
        return is_wanted

    def _cells(self, chunk: _Chunk, taken: np.ndarray, device: torch.device) -> DeviceTable:
        cells = chunk.cells()[taken].astype(np.float64, copy=False)
        for index, codes in self._codes.items():
            is_level = ~np.isnan(cells[:, index])
            cells[is_level, index] = codes[cells[is_level, index].astype(np.int64)]
        return DeviceTable(to_tensor(cells, device), self.schema)

    def rows(
        self, sample_rows: np.ndarray, share: float, known: Tensor,
        encode: Callable[[DeviceTable], Tensor],
        amend: Callable[[Tensor, DeviceTable, np.ndarray], None] | None,
    ) -> tuple[Rows, Tensor | None]:  # fmt: skip
        """The sorted ``sample_rows`` with ``share`` of their matches, and the classes among all.

        ``known`` has the features of the former, which an encoder that learned from their targets
        gives otherwise than ``encode`` would. ``amend`` may change any features, given their cells
        and matches. It is called with the processes together.
        """
        is_wanted = self._mask(sample_rows)
        lengths = [int(chunk.among(is_wanted, share).sum()) for chunk in self._chunks]
        chunks = [chunk for chunk, length in zip(self._chunks, lengths, strict=True) if length]
        device, lengths = known.device, list(filter(None, lengths))

        def features(number: int) -> Tensor:
            chunk = chunks[number]
            taken = chunk.among(is_wanted, share)
            result = encode(cells := self._cells(chunk, taken, device))
            is_sampled = chunk.draws()[taken] == _IN_SAMPLE
            indices = sample_rows.searchsorted(chunk.matches()[taken][is_sampled])
            result[to_tensor(is_sampled, device)] = known[to_tensor(indices, device)]
            if amend:
                amend(result, cells, chunk.matches()[taken])
            return result

        def vector(name: str) -> Tensor:
            result = known.new_empty(sum(lengths))
            for chunk, slot in zip(chunks, result.split(lengths), strict=False):
                slot.copy_(torch.from_numpy(getattr(chunk, name)()[chunk.among(is_wanted, share)]))
            return result

        source = Chunked(features, lengths, known.shape[1], device)
        is_held = 8 * len(source) * known.shape[1] <= MOST_HELD_BYTES
        is_weighted = bool(chunks) and chunks[0].weights is not None
        weights = vector("weights") if is_weighted else known.new_ones(1).expand(len(source))
        return self._labelled(source[:] if is_held else source, vector("target"), weights)

    def _labelled(self, source: Any, target: Tensor, weights: Tensor) -> tuple[Rows, Tensor | None]:
        assert self._target is not None
        if self._target.classes is None:
            return Rows(source, None, target, weights), None
        sizes = target.byte().bincount(minlength=self._target.class_count)
        held = processes.total(sizes).nonzero()[:, 0]
        if len(held) < len(sizes):
            target = torch.searchsorted(held.double(), target).double()
        labels = self._target.classes[to_numpy(held)], self._target.order
        return Rows(source, None, target, weights, (), *labels), held


def _narrowed(cells: np.ndarray) -> np.ndarray:
    """``cells`` in float32, if that loses nothing."""
    with np.errstate(over="ignore"):
        single = cells.astype(np.float32)
    return single if np.array_equal(single, cells, equal_nan=True) else cells

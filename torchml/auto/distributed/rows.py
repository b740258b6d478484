"""This process's share of a table, read once into numbers and put aside a chunk at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.auto.data.experiment import Setting
from torchml.auto.data.table import Sample
from torchml.auto.distributed.matching import twin_finder
from torchml.base.data.chunked import Chunked
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.rows import Rows
from torchml.base.data.spool import Kept, Spool
from torchml.core import processes
from torchml.core.devices import slices
from torchml.core.random import draw
from torchml.core.tensors import to_numpy, to_tensor

# A fold's features that take more than this in one process are encoded anew for every pass.
MOST_HELD_BYTES = 128 * 2**20
_CHUNK_BYTES = 8 * 2**20
_PURPOSE = 4
_IN_PILOT = -1


@dataclass(frozen=True)
class _Chunk:
    cells: Kept  # (n, D) as the pilot's schema reads them
    target: Kept
    weights: Kept | None
    twins: Kept  # places in the pilot
    lots: Kept  # from 0 to 1, by which rows are left out of the tuning; or _IN_PILOT

    def among(self, is_wanted: np.ndarray, share: float) -> np.ndarray:
        """Which rows have a wanted twin, and a lot below ``share``."""
        return is_wanted[self.twins()] & (self.lots() < share)


class SharedRows:
    """The rows of ``parts``, like the pilot's, are indexed by their number in the table."""

    def __init__(self, setting: Setting, parts: Iterable[Sample]) -> None:
        numbers = setting.posed.sample.y.index.to_numpy()
        self._pilot: DeviceTable = setting.placed.X
        self._target, self._chunks = setting.placed.target, list[_Chunk]()
        spool, twins_of = Spool(), twin_finder(setting.posed.sample, setting.rule)
        key, sizes = draw(setting.rule.seed, _PURPOSE), np.zeros(len(numbers), np.int64)
        schema, has_infinity = self._pilot.schema, np.zeros(self._pilot.shape[1], np.int64)
        assert schema is not None
        for sample in parts:
            own = sample.y.index.to_numpy()
            cells, target = schema.read(sample.X), setting.posed.values_of(sample)
            has_infinity |= np.isinf(cells).any(0)
            place = numbers.searchsorted(own).clip(max=len(numbers) - 1)
            is_pilot = numbers[place] == own
            twins = np.where(is_pilot, place, twins_of(sample)).astype(np.int32)
            lots = np.where(is_pilot, _IN_PILOT, (draw(key, own) >> 8) / 2**24).astype(np.float32)
            sizes += np.bincount(twins, minlength=len(sizes))
            arrays = _narrowed(cells), target, sample.weights, twins, lots
            for rows in slices(len(own), 8 * cells.shape[1], _CHUNK_BYTES):
                kept: Any = (None if a is None else spool.keep(a[rows]) for a in arrays)
                self._chunks.append(_Chunk(*kept))
        with processes.together():
            self._sizes, has_infinity = (
                processes.total(torch.from_numpy(counts)).numpy()
                for counts in (sizes, has_infinity)
            )
        self.infinite = next(compress(schema.names, has_infinity), None)

    def count(self, pilot_rows: np.ndarray | slice = slice(None)) -> int:
        """How many rows of all processes go with ``pilot_rows``."""
        return int(self._sizes[pilot_rows].sum())

    def rows(
        self, pilot_rows: np.ndarray, share: float, known: Tensor,
        encode: Callable[[DeviceTable], Tensor],
    ) -> tuple[Rows, Tensor | None]:  # fmt: skip
        """The sorted ``pilot_rows`` and ``share`` of their twins, and the classes that all hold.

        ``known`` has the features of the former, which an encoder that learned from their targets
        gives otherwise than ``encode`` would. It is called with the processes together.
        """
        is_wanted = np.zeros(len(self._pilot), bool)
        is_wanted[pilot_rows] = True
        lengths = [int(chunk.among(is_wanted, share).sum()) for chunk in self._chunks]
        chunks = [chunk for chunk, length in zip(self._chunks, lengths, strict=True) if length]
        device, lengths = known.device, list(filter(None, lengths))

        def features(number: int) -> Tensor:
            chunk = chunks[number]
            taken = chunk.among(is_wanted, share)
            cells = to_tensor(chunk.cells()[taken], device, torch.float64)
            result = encode(DeviceTable(cells, self._pilot.schema))
            is_pilot = chunk.lots()[taken] == _IN_PILOT
            places = pilot_rows.searchsorted(chunk.twins()[taken][is_pilot])
            result[to_tensor(is_pilot, device)] = known[to_tensor(places, device)]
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

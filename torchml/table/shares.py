"""Dealing the rows of a table's files among processes, and reading one share in chunks."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from torchml.core import processes
from torchml.core.errors import InputError, listing
from torchml.core.warnings import DataWarning, collecting, reissue
from torchml.table.formats.opening import row_count
from torchml.table.inference.numbers import is_missing
from torchml.table.reading import read_chunks
from torchml.table.schema import KINDS, SPELLINGS, Column, Schema
from torchml.table.sources import Source

T = TypeVar("T")


@dataclass(frozen=True)
class TableHead:
    """The kinds of a table's columns, from the first rows of each of its files."""

    columns: dict[str, Column]
    frame: pd.DataFrame  # those of the first file

    @classmethod
    def of(cls, source: Source) -> Self:
        files = source.one_by_one()

        def look(file: Source) -> dict[str, Column | None]:
            if (frame := next(read_chunks(file, None, quiet=True), None)) is None:
                return {}
            columns = Schema.learn(frame).columns
            return {
                c.name: _without_levels(c) if frame[c.name].notna().any() else None for c in columns
            }

        looked = [pair for pair in zip(files, _for_each(files, look), strict=True) if pair[1]]
        if not looked:
            raise InputError(f"{source} has no rows.")
        first, found = looked[0][0], [own for _, own in looked]
        for file, own in looked:
            if odd := own.keys() ^ found[0].keys():
                raise InputError(
                    f"{file} and {first} differ in their columns: {listing(sorted(odd))}. Use a "
                    "pattern that matches one kind of file."
                )
        columns = {name: _agreed(name, [own[name] for own in found]) for name in found[0]}
        return cls(columns, next(read_chunks(first, None, quiet=True)))


@dataclass(frozen=True)
class Share:
    """A run of a table's rows. Those of the processes follow one another."""

    schema: Schema
    pieces: list[tuple[Source, range]]  # of each file that it touches
    first: int
    total: int  # rows of the whole table

    @classmethod
    def of(cls, source: Source, columns: Collection[Column]) -> Self:
        """This process's share: an equal one or, where rows must be counted, whole files."""
        files, schema = source.one_by_one(), Schema(tuple(columns), named=True)

        def measure(file: Source) -> tuple[int, bool, list[str]]:
            stored = row_count(file)
            with collecting() as found:
                rows = stored or sum(map(len, read_chunks(file, schema, keeps_empty_rows=False)))
            return rows, stored is not None, list(map(str, found))

        counts, are_stored, found = zip(*_for_each(files, measure), strict=True)
        reissue(DataWarning(message) for own in found for message in own)
        starts = [0, *accumulate(counts)]
        with processes.together():
            rank, count = processes.rank(), processes.count()
            if all(are_stored) or len(files) < count:
                first, stop = (starts[-1] * own // count for own in (rank, rank + 1))
            else:
                first, stop = starts[(own := _own_files(files)).start], starts[own.stop]
        spans = (range(max(first, a) - a, min(stop, b) - a) for a, b in pairwise(starts))
        pieces = [(file, rows) for file, rows in zip(files, spans, strict=True) if rows]
        return cls(schema, pieces, first, starts[-1])

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The share's rows, indexed by their number in the whole table, from 1."""
        done, columns = self.first, self.schema.columns
        spellings = {column.name: column.spelling for column in columns if column.spelling}
        for file, rows in self.pieces:
            for frame in read_chunks(
                file, self.schema, rows=rows, quiet=True, keeps_empty_rows=False
            ):
                frame.index = pd.Index(done + 1 + np.arange(len(frame)), name="row")
                frame.attrs = {SPELLINGS: spellings, KINDS: {c.name: c.kind for c in columns}}
                done += len(frame)
                yield frame


def table_bytes(source: Source) -> int:
    """The size of a table: at 8 bytes a cell in files that count their rows, else on the disk."""
    return sum(map(_file_bytes, source.one_by_one()))


def _file_bytes(source: Source) -> int:
    rows = row_count(source)
    return (
        8 * rows * next(read_chunks(source, None, quiet=True)).shape[1]
        if rows
        else source.path.stat().st_size
    )


def _own_files(files: list[Source]) -> range:
    """A run of files for this process, with about its part of their bytes."""
    sizes = np.array([file.path.stat().st_size + 1 for file in files])
    count, rank = processes.count(), processes.rank()
    ranks = np.arange(count + 1)
    starts = (sizes.cumsum() - sizes / 2).searchsorted(ranks * sizes.sum() / count)
    if len(files) >= count:  # so each gets one at least
        starts = np.maximum.accumulate((starts - ranks).clip(0, len(files) - count)) + ranks
    return range(starts[rank], starts[rank + 1])


def _for_each(files: list[Source], look: Callable[[Source], T]) -> list[T]:
    """What ``look`` says of every file. One process looks at each."""
    with processes.together():
        own = [look(files[index]) for index in _own_files(files)]
        return [found for some in processes.gathered(own) for found in some]


def _without_levels(column: Column) -> Column:
    """The column with only those levels that would otherwise be read as missing."""
    levels = tuple(filter(is_missing, column.levels))
    return Column(column.name, column.kind, levels, column.spelling)


def _agreed(name: str, found: list[Column | None]) -> Column:
    """The kind that suits every file: text if they differ, and numbers if all start empty."""
    known = [column for column in found if column] or [Column(name, "number")]
    if len({column.kind for column in known}) > 1:
        return Column(name, "category")
    return next((column for column in known if column.spelling or column.levels), known[0])

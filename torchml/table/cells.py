"""What every format is first read into: named columns of cells, some rows at a time."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchml.core.errors import InputError

MOST_COLUMNS = 100_000
MOST_CELL_CHARACTERS = 131_072
MOST_LINE_CHARACTERS = 2**24
CELLS_PER_BLOCK = 500_000

Text: TypeAlias = pa.ChunkedArray  # of strings, with "" for an empty cell and no nulls
Row: TypeAlias = tuple[int, list[str]]  # the line on which it ends, and its cells

# What ``str.strip`` takes off, the NULs of fixed-width exports, and marks that have no width.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"


@dataclass(frozen=True)
class Cells:
    """Some rows of a file, before the kinds of its columns are known."""

    columns: dict[str, pa.ChunkedArray]  # trimmed text or, from Parquet, any type
    lines: np.ndarray  # (N,) the line of the file on which each row ends
    separator: str = ""  # none in a format that stores numbers as numbers
    stored_floats: frozenset[str] = frozenset()  # columns whose points are decimal for sure
    unnamed: frozenset[str] = frozenset()  # columns that are named by their position
    from_records: bool = False  # whether a row may leave out a column, as in JSON
    unreadable: Mapping[str, str] = field(default_factory=dict)  # errors, for when they are used

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def is_headless(self) -> bool:
        return len(self.unnamed) == len(self.columns)

    def text(self, name: str) -> Text:
        """A column as the file has it."""
        if name in self.unreadable:
            raise InputError(self.unreadable[name])
        try:
            return format_column(self.columns[name])
        except pa.ArrowException:
            kind = self.columns[name].type
            raise InputError(f"Column {name!r} holds {kind} values. Drop it.") from None

    def readable(self, but: Container[str] = ()) -> Self:
        """These rows with each column that cannot be read left empty, unless it is in ``but``."""
        names = {}
        for name, column in self.columns.items():
            with suppress(InputError):
                if name not in but and not pa.types.is_primitive(column.type):
                    self.text(name)
                names[name] = name
        return self.renamed(names, self.columns)

    def renamed(self, names: Mapping[str, str], wanted: Iterable[str]) -> Self:
        """The ``wanted`` columns, which ``names`` gives the present names of; else empty."""
        old = {new: names.get(new, "") for new in wanted}
        columns = {
            n: self.columns[o] if o in self.columns else blank(len(self)) for n, o in old.items()
        }
        stored_floats, unnamed = (
            frozenset(new for new in old if old[new] in among)
            for among in (self.stored_floats, self.unnamed)
        )
        unreadable = {n: self.unreadable[o] for n, o in old.items() if o in self.unreadable}
        return replace(
            self,
            columns=columns,
            stored_floats=stored_floats,
            unnamed=unnamed,
            unreadable=unreadable,
        )

    def only(self, names: Iterable[str]) -> Self:
        """These columns, each empty if there is none of its name."""
        same = {name: name for name in names}
        return self.renamed(same, same)

    def within(self, rows: range | None, first: int) -> Self:
        """The rows that are among ``rows`` of the file, given that these start at ``first``."""
        indices = first + np.arange(len(self))
        return self if rows is None else self.rows((rows.start <= indices) & (indices < rows.stop))

    def rows(self, kept: np.ndarray) -> Self:
        """The rows where the mask ``kept`` is true."""
        if kept.all():
            return self
        mask = pa.array(kept)
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept])


def join(blocks: Sequence[Cells]) -> Cells:
    """The rows of all ``blocks``. A column is empty where a block lacks it."""
    columns = {}
    for name in dict.fromkeys(name for block in blocks for name in block.columns):
        parts = [b.columns[name] if name in b.columns else blank(len(b)) for b in blocks]
        if len(types := {part.type for part in parts}) > 1:
            numeric = all(pa.types.is_integer(t) or pa.types.is_floating(t) for t in types)
            parts = [
                part.cast("float64", False) if numeric else format_column(part) for part in parts
            ]
        columns[name] = pa.chunked_array([c for part in parts for c in part.chunks], parts[0].type)
    lines = np.concatenate([block.lines for block in blocks])
    stored_floats = frozenset().union(*(block.stored_floats for block in blocks))
    unreadable = {name: error for block in blocks for name, error in block.unreadable.items()}
    return replace(
        blocks[0], columns=columns, lines=lines, stored_floats=stored_floats, unreadable=unreadable
    )


def as_text(cells: Iterable[str]) -> Text:
    if isinstance(cells, pa.ChunkedArray):
        return cells
    cells = list(cells)
    try:
        return pa.chunked_array([cells], pa.string())
    except UnicodeEncodeError:  # half of a surrogate pair
        return as_text(cell.encode(errors="replace").decode() for cell in cells)


def blank(rows: int) -> Text:
    return pa.chunked_array([pa.repeat("", rows)])


def is_blank(text: Text) -> bool:
    return not pc.max(pc.binary_length(text)).as_py()


def format_column(column: pa.ChunkedArray) -> Text:
    """Values of any type as a CSV file would hold them."""
    if column.type == pa.string():
        return column
    if pa.types.is_nested(column.type):
        return as_text(list_text(items or ()) for items in column.to_pylist())
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, r"\.0+(Z|[+-]\d+)?$", r"\1")
    return trimmed(text)


def list_text(items: Iterable[Any]) -> str:
    return "|".join(str(item) for item in items if item is not None)


def trimmed(text: Text) -> Text:
    """The cells without padding at either end."""
    for data in _bytes(text):
        if np.frombuffer(data, np.int8).min() <= ord(" "):  # bytes past ASCII are negative
            return pc.utf8_trim(text, PADDING)
    return text


def to_mask(mask: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(mask, dtype=bool)


def contains_any(text: Text, characters: Iterable[str]) -> bool:
    """Whether any cell has any of some ASCII ``characters``."""
    return any(ord(character) in data for data in _bytes(text) for character in characters)


def _bytes(text: Text) -> Iterator[bytes]:
    """The cells end to end, which is far quicker to search than each alone."""
    for chunk in filter(len, text.chunks):
        _, offsets, data = chunk.buffers()
        start, end = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
        if end > start:
            yield data.slice(start, end - start).to_pybytes()


def factorize(text: Text) -> tuple[Text, np.ndarray]:
    """The distinct cells, and the index of each row among them."""
    encoded = text.dictionary_encode().combine_chunks()
    return pa.chunked_array([encoded.dictionary]), np.asarray(encoded.indices)


def map_cells(text: Text, where: pa.ChunkedArray, rewrite: Callable[[str], str]) -> Text:
    """``text`` with ``rewrite`` applied to the cells ``where``, once for each that differs."""
    if not pc.any(where).as_py():
        return text
    old = text.filter(where).unique()
    new = as_text(map(rewrite, old.to_pylist()))
    return pc.coalesce(new.take(pc.index_in(text, old)), text)


def filled(row: Sequence[str]) -> int:
    """How many cells of a row hold anything."""
    return sum(map(bool, map(str.strip, row, repeat(PADDING))))


def rows_equal_to(wanted: Sequence[str], columns: Sequence[Text]) -> np.ndarray:
    """The mask of the rows whose cells are ``wanted``."""
    same = np.ones(len(columns[0]), bool)
    for cell, column in zip(wanted, columns, strict=True):
        same &= to_mask(pc.equal(column, cell))
        if not same.any():
            break
    return same


def empty_rows(columns: Sequence[Text]) -> np.ndarray:
    """The mask of the rows that hold nothing."""
    return rows_equal_to([""] * len(columns), columns)


def check_width(width: int, source: object) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has {width:,} columns. The limit is {MOST_COLUMNS:,}.")


def check_sizes(cells: Cells, source: object) -> Cells:
    """``cells``, unless one is past the limit."""
    for name, text in cells.columns.items():
        if text.type != pa.string() or not len(text):
            continue
        if pc.max(pc.binary_length(text)).as_py() > MOST_CELL_CHARACTERS:
            sizes = np.asarray(pc.utf8_length(text))
            if sizes.max() > MOST_CELL_CHARACTERS:
                raise InputError(
                    f"Line {cells.lines[sizes.argmax()]} of {source} has a cell of {sizes.max():,} "
                    f"characters in column {name[:60]!r}. The limit is {MOST_CELL_CHARACTERS:,}."
                )
    return cells

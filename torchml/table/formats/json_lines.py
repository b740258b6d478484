"""From JSON Lines to blocks of cells."""

import json
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

import numpy as np

from torchml.core.errors import InputError
from torchml.table.cells import (
    CELLS_PER_BLOCK,
    PADDING,
    Cells,
    as_text,
    check_sizes,
    check_width,
    list_text,
    trimmed,
)
from torchml.table.formats.delimited import lines_of
from torchml.table.formats.headers import column_names
from torchml.table.sources import Reading

Key: TypeAlias = str | tuple[str, ...]  # a nested one is its path

_MOST_EMPTY_SHARE = 100  # cells of the table for each value in the file, past one block


def read_records(file: IO[str], reading: Reading) -> Iterator[Cells]:
    """A row for each line, and a column for each key."""
    keys: dict[Key, str] = {}  # and their names, once they have them
    records: list[dict[Key, Any]] = []
    lines: list[int] = []
    size = rows = values = 0
    for number, line in enumerate(lines_of(file, reading), 1):
        if not (line := line.strip(PADDING)):
            continue
        records.append(_record(line, number, reading))
        lines.append(number)
        if not records[-1].keys() <= keys.keys():
            keys |= {key: "" for key in records[-1] if key not in keys}
        check_width(len(keys), reading)
        size, rows, values = size + len(line), rows + 1, values + len(records[-1]) + 1
        if rows * len(keys) > CELLS_PER_BLOCK + _MOST_EMPTY_SHARE * values:
            raise InputError(
                f"The first {number:,} lines of {reading} have {len(keys):,} different keys, and "
                f"fill under 1 in {_MOST_EMPTY_SHARE} of the cells. Give the lines the same keys."
            )
        if size > reading.block_size or len(records) * len(keys) > CELLS_PER_BLOCK:
            yield _cells(keys, records, lines, reading)
            records, lines, size = [], [], 0
    if not keys:
        raise InputError(f"{reading} is empty.")
    yield _cells(keys, records, lines, reading)


def _record(line: str, number: int, reading: Reading) -> dict[Key, Any]:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return dict(_flat(record, ())) if "{" in line[1:] else record
        cause = ""
    except (ValueError, RecursionError) as error:
        cause = f" ({getattr(error, 'msg', 'too long or too deep')})"
    raise InputError(
        f"Line {number} of {reading} is not a JSON object{cause}. JSON Lines has one on each line, "
        "with no array around them."
    )


def _flat(record: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[Key, Any]]:
    """The values by their paths. ``json_normalize`` would lose one of two that join alike."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, (*path, key))
        else:
            yield (*path, key) if path else key, value


def _name_new_keys(names: dict[Key, str], reading: Reading) -> None:
    """Name a path a.b or, where that is taken here or was at fit, [a][b]."""
    taken = set(names.values())
    paths = {
        key: (key,) if isinstance(key, str) else key for key, name in names.items() if not name
    }
    for key, path in sorted(paths.items(), key=lambda item: len(item[1])):
        dotted, bracketed = ".".join(path), "".join(f"[{part}]" for part in path)
        names[key] = (
            bracketed if (dotted and dotted in taken) or bracketed in reading.expected else dotted
        )
        taken.add(names[key])


def _cells(
    keys: dict[Key, str], records: list[dict[Key, Any]], lines: list[int], reading: Reading
) -> Cells:
    _name_new_keys(keys, reading)
    columns, stored_floats = {}, set()
    for key, name in zip(keys, column_names(list(keys.values()), reading), strict=True):
        values = [record.get(key) for record in records]
        if float in set(map(type, values)):
            stored_floats.add(name)
        texts = ("" if v is None else list_text(v) if type(v) is list else str(v) for v in values)
        columns[name] = trimmed(as_text(texts))
    cells = Cells(
        columns,
        np.array(lines, dtype=int),
        stored_floats=frozenset(stored_floats),
        from_records=True,
    )
    return check_sizes(cells, reading)

import csv
import io

import numpy as np
import pandas as pd
import pytest

from torchml import read_table
from torchml.core.errors import InputError
from torchml.table.reading import KEPT, read_chunks
from torchml.table.schema import Column, Schema

CELLS = ["1", "", "x", " y ", "é", '"q"', '"a,b;c"', '"a""b"', '""', 'a"b', ' "c,d"', '"x, ""y"""']
CELLS += ['"two\nlines"', '"three\r\n\r\nlines"']


@pytest.mark.parametrize("block_size", [100, 10_000])
@pytest.mark.parametrize(
    ("separator", "end"), [(",", "\n"), (";", "\r\n"), ("\t", "\r"), ("§", "\n")]
)
def test_cells_and_lines_are_those_of_the_csv_module(separator, end, block_size, file):
    random = np.random.default_rng(0)
    lines = [
        separator.join(["r", *random.choice(CELLS, 2), *[""] * (random.random() < 0.2)])
        + end * random.integers(1, 3)
        for _ in range(40)
    ]
    reader = csv.reader(
        io.StringIO("".join(lines), newline=""), delimiter=separator, skipinitialspace=True
    )
    expected = {}
    for row in filter(None, reader):
        expected[reader.line_num + 3] = [cell.strip() for cell in row[1:3]]
    top = f"sep={separator}\na,b,c\nr,s,t\n".replace(",", separator)
    source = file(top + "".join(lines))
    schema = Schema((Column("a", "category"),), named=True)
    frame = pd.concat(read_chunks(source, schema, ["b", "c"], block_size=block_size))[1:]
    cells = zip(frame[KEPT, "b"], frame[KEPT, "c"], strict=True)
    assert dict(zip(frame.index, map(list, cells), strict=True)) == expected


def test_a_ragged_row_is_named_by_its_line_past_blank_lines_and_long_cells(file):
    source = file("a,b\n" + '1,"x\ny"\n\n' * 100 + "1,2,3\n4,5\n")
    with pytest.raises(InputError, match=r"Line 302 .* has 3 cells"):
        read_table(source.path)


def test_two_stray_quotes_far_apart_do_not_join_the_lines_between(file):
    text = "a\tb\n" + "0\ty\n" * 200 + '1\t"\n' + f"2\t{'x' * 1000}\n" * 150 + '3\t"\n'
    assert len(read_table(file(text).path)) == 352
    with pytest.raises(InputError, match=r"Line 202 .* quote that is not closed"):
        read_table(file(text.replace("\t", ",")).path)

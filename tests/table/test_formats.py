import csv
import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from torchml import read_table
from torchml.core.errors import InputError
from torchml.core.warnings import collecting
from torchml.table.examples import generate_houses
from torchml.table.reading import KEPT, read_chunks, read_whole
from torchml.table.schema import LAYOUT, Column, Schema
from torchml.table.sources import Source

HOUSES = generate_houses(40).assign(new=lambda t: t["built"] > 1980)
WRITERS = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path, row_group_size=7),
    "t.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, date_format="iso"),
}


def parts(source, schema, **options):
    return pd.concat(read_chunks(source, schema, **options))


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_table_from_a_file_a_pattern_or_a_pipe(name, tmp_path, monkeypatch):
    for prefix, table in {"": HOUSES, "a": HOUSES[:25], "b": HOUSES[25:]}.items():
        WRITERS[name](table, tmp_path / (prefix + name))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / name).read_bytes())))
    expected = HOUSES.astype({"sold": "M8[us]"})
    for path in (tmp_path / name, tmp_path / f"?{name}", "-"):
        assert_frame_equal(read_table(path), expected, check_dtype=False)
    found = parts(
        Source(tmp_path / name), Schema.learn(HOUSES), keep=["Postcode"], rows=range(5, 17)
    )
    assert found.pop((KEPT, "Postcode")).tolist() == HOUSES["postcode"][5:17].tolist()
    found.index = range(5, 17)
    assert_frame_equal(found, expected[5:17], check_dtype=False, check_column_type=False)


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("a, a ,b\n1,2,3\n", {"a": [1], "a (2)": [2], "b": [3]}, "repeats column names"),
        ("a,b\nm,kg\n1,2\n", {"a": [1], "b": [2]}, "line 2 .* units or dashes"),
        ("a,b\n-,-\n1,x\n", {"a": [1], "b": ["x"]}, "line 2 .* units or dashes"),
        ("39,x,7\n50,x,8\n", {"39": [50], "x": ["x"], "7": [8]}, "--no-header"),
        ("a,b\n13/1/24,1\n1/13/24,2\n", {"a": ["13/1/24", "1/13/24"], "b": [1, 2]}, "line 3"),
        ("c,2019,2020\nx,1,2\n", {"c": ["x"], "2019": [1], "2020": [2]}, ""),
        ("sep=;\na,b;c\n1;2\n", {"a,b": [1], "c": [2]}, ""),
        ("a\n1,5\n2,25\n", {"a": [1.5, 2.25]}, ""),
        ("a  b\n1 2.5\n 3   4\n", {"a": [1, 3], "b": [2.5, 4]}, ""),
        ("a,b\nYes,no\nTRUE,yes\nn,no\n", {"a": [True, True, False], "b": ["no", "yes", "no"]}, ""),
        ("a,b\n25MAR2024,12 EUR\n", {"a": [pd.Timestamp(2024, 3, 25)], "b": [12]}, ""),
        ('{"a": {"b": 1}, "c": ["x", "y"]}\n', {"a.b": [1], "c": ["x|y"]}, ""),
    ],
)
def test_an_untidy_file_is_read_with_a_note_where_it_matters(text, expected, note, file):
    with collecting() as notes:
        assert read_whole(file(text)).to_dict("list") == expected
    assert len(notes) == bool(note)
    assert pd.Series(notes, dtype=str).str.contains(note).all()


def test_an_encoding_is_named_and_never_guessed(file):
    source = file("a,b\ncafé,1\n", encoding="utf-16")
    assert read_whole(source)["a"].tolist() == ["café"]
    for encoding in (None, "no-such"):
        with pytest.raises(InputError, match="--encoding"):
            read_table(source.path, encoding=encoding)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_a_table_past_a_limit_is_refused(name, tmp_path):
    WRITERS[name](pd.DataFrame({"a": ["x", "x" * 131_073], "b": 1, "c": 2}), tmp_path / name)
    with pytest.raises(InputError, match="131,072"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["t.csv", *(pytest.param(n, marks=pytest.mark.slow) for n in ("t.jsonl", "t.parquet"))]
)
def test_a_table_of_too_many_columns_is_refused(name, tmp_path):
    row, path = {f"x{index}": 1 for index in range(100_001)}, tmp_path / name
    if name == "t.parquet":
        parquet.write_table(pa.Table.from_pylist([row]), path)
    else:
        path.write_text(",".join(row) if name == "t.csv" else json.dumps(row))
    with pytest.raises(InputError, match="has 100,001 columns. The limit is 100,000"):
        read_table(path)


@pytest.mark.parametrize(
    ("at_fit", "new", "expected"),
    [
        (["1.250,5"], ["1.234", "1,234", "7"], [1234, 1.234, 7]),
        (["1,250.5"], ["1.234", "1,234", "007"], [1.234, 1234, 7]),
        (
            ["13/01/2024"],
            ["01/02/2024", "25/03/2024"],
            pd.to_datetime(["2024-02-01", "2024-03-25"]),
        ),
        (["true", "false"], ["yes", "0", "FALSE", "T"], [1, 0, 0, 1]),
        (["01", "x"], ["01", "1", "1.0", "2"], ["01", "01", "01", "2"]),
    ],
)
def test_a_row_alone_is_read_as_among_many(at_fit, new, expected, file):
    def table(column):
        return file("a;b\n" + "".join(f"{cell};x\n" for cell in column))

    schema = Schema.learn(read_whole(table(at_fit)))
    assert parts(table(new), schema)["a"].tolist() == list(expected)
    assert [parts(table([cell]), schema)["a"].item() for cell in new] == list(expected)


@pytest.mark.parametrize("block_size", [200, 10_000])
@pytest.mark.parametrize(
    ("at_fit", "doubtful", "plain", "proof"),
    [("1.5", "1.234", "7", "2,5"), ("13/01/2024", "01/02/2024", "01/01/2024", "01/13/2024")],
)
def test_another_locale_is_never_misread(at_fit, doubtful, plain, proof, block_size, file):
    schema = Schema.learn(read_whole(file(f"a;b\n{at_fit};x\n")))
    for first, last in ((doubtful, proof), (proof, doubtful)):
        source = file(f"a;b\n{first};x\n" + f"{plain};x\n" * 210 + f"{last};x\n")
        with pytest.raises(InputError, match=f"ambiguous: '{doubtful}' in line"):
            parts(source, schema, block_size=block_size)


@pytest.mark.parametrize(
    ("spelling", "expected"), [("", [1234, 1.234]), (".", [1234, 1.234]), (",", [1.234, 1234])]
)
def test_text_in_a_frame_follows_the_decimal_mark_at_fit(spelling, expected):
    column = Column("a", "number", spelling=spelling)
    assert [column.read(pd.Series([cell])).item() for cell in ("1,234", "1.234")] == expected


def test_parts_are_small_and_end_before_the_totals(file):
    source = file("a,b\n" + "x,2\n" * 300 + ",\n" + "x,2\n" * 300 + "Total,1200\n")
    schema = Schema.learn(pd.DataFrame({"a": ["x"], "b": [2]}))
    with collecting() as notes:
        sizes = list(map(len, read_chunks(source, schema, block_size=50)))
    assert (sum(sizes), max(sizes) < 250, len(notes)) == (601, True, 2)


@pytest.mark.parametrize("line", ["9,1,5,2,8", "9,1,2,8", "1,2", "9,1,5,2,8,"])
def test_a_file_without_a_header_may_leave_out_the_target(line, file):
    frame = pd.DataFrame({"a": [0], "b": [0]})
    frame.attrs[LAYOUT] = ("id", "a", "y", "b", "note"), "y"
    schema = Schema.learn(frame)
    assert parts(file(line, header=False), schema).to_dict("list") == {"a": [1], "b": [2]}
    with pytest.raises(InputError, match="2 or 4 or 5 are expected"):
        parts(file("1,2,3", header=False), schema)


def test_real_files_without_a_usual_header_are_read(data):
    with gzip.open(data / "SMSSpamCollection.tsv.gz", "rt", encoding="utf-8", newline="") as lines:
        labels = [row[0] for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)]
    assert (
        read_table(data / "SMSSpamCollection.tsv.gz", header=False)["column 1"].tolist() == labels
    )
    with pytest.warns(UserWarning, match="above line 2"):
        assert read_table(data / "adult.test.gz", header=False).shape == (16281, 15)
    for path in (data / "nist").glob("*.dat"):
        np.testing.assert_array_equal(read_table(path), np.loadtxt(path, skiprows=60))

import bz2
import gzip
import lzma
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from torchml import TableEncoder, read_table
from torchml.core.errors import InputError

CLEAN = (
    "code,price,kind,sold,new\n01234,1250.5,None,2024-03-25,True\n99501,,flat,2024-04-02,False\n"
)
EXPECTED = pd.DataFrame(
    {
        "code": ["01234", "99501"],
        "price": [1250.5, np.nan],
        "kind": ["None", "flat"],
        "sold": np.array(["2024-03-25", "2024-04-02"], "M8[us]"),
        "new": [True, False],
    }
)


def dated(first, second):
    return CLEAN.replace("2024-03-25", first).replace("2024-04-02", second)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace("1250.5", "1.250,50 €"),
    "thousands": CLEAN.replace("1250.5", '"$1,250.50"'),
    "spaces": CLEAN.replace(",", " , "),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "title": "Sales, spring\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN + CLEAN.splitlines()[0],
    "totals": CLEAN + "Total,1250.5,,,\n",
    "full-width digits": CLEAN.replace("1250", "\uff11\uff12\uff15\uff10"),
    "spelt gap": CLEAN.replace(",,", ",n/a,"),
    "upper-case truths": CLEAN.replace("True", "TRUE"),
    "day first": dated("25.03.2024", "02.04.2024"),
    "month first": dated("3/25/24", "4/2/24"),
    "month names": dated('"March 25, 2024"', "2-Apr-2024"),
    "zones": dated("2024-03-25T01:30:00+01:30", "2024-04-02 12:00 AM"),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_table(name, read):
    assert_frame_equal(read(VARIANTS[name]), EXPECTED)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_unless_cut_short(suffix, module, read):
    packed = module.compress(CLEAN.encode())
    assert_frame_equal(read(packed, f"table.csv.{suffix}"), EXPECTED)
    with pytest.raises(InputError, match="Cannot read"):
        read(packed[:-12], f"table.csv.{suffix}")


def test_a_gap_in_a_table_of_one_column_is_a_row(read):
    assert read('x\n1\n""\n\n3\n')["x"].isna().tolist() == [False, True, False]


def test_rows_to_predict_are_read_like_the_model_s(read, tmp_path):
    model = TableEncoder().fit(read("price;kind\n5.250,5;1.10\n3;None\n2;A\n"))
    read("kind;PRICE\nNone;5.250\n1.10;3\n", "new.csv")
    expected = {"kind": ["None", "1.10"], "PRICE": [5250, 3]}
    assert read_table(tmp_path / "new.csv", like=model).to_dict("list") == expected


def test_a_zip_of_one_file_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert_frame_equal(read_table(tmp_path / "table.zip"), EXPECTED)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n2\n", {"x": [1, 2]}),
        (",x\n0,5\n1,6\n", {"column 1": [0, 1], "x": [5, 6]}),
        ("x;y\n1,234;0,5\n", {"x": [1.234], "y": [0.5]}),
        ("x;y\n1.234;0,5\n", {"x": [1234], "y": [0.5]}),
        ('x,y\n1.250,"8,10"\n', {"x": [1.25], "y": [8.1]}),
        (",,x\na,0,5\n", {"column 1": ["a"], "column 2": [0], "x": [5]}),
        (
            "x,y\n12345678901234567890,2010-01\n",
            {"x": ["12345678901234567890"], "y": [pd.Timestamp(2010, 1, 1)]},
        ),
        ("x;y\n1.234;2\n", {"x": [1.234], "y": [2]}),
        ("x,y\n2024_01,1.2.3\n", {"x": ["2024_01"], "y": ["1.2.3"]}),
        ("x,y\nNone,9007199254740993\n", {"x": ["None"], "y": [9007199254740993]}),
        ('x\ty\n"a" b\t1\n"c\t2\n', {"x": ['"a" b', '"c'], "y": [1, 2]}),
        ('x,y\n"two\nlines",-inf\n', {"x": ["two\nlines"], "y": [-np.inf]}),
    ],
)
def test_cells_keep_their_meaning(text, expected, read):
    assert read(text).to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ("a,b\n", "a header but no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells, but the header has 2"),
        ("a,b,c\n1,2,3\n3,4\n", "Line 3 .* has 2 cells"),
        ('a,b\n1,"2\n3,4\n', "Line 2 .* quote that is not closed"),
        ('a,b\n"x,3\n4,5\n"z,6\n', "Line 2 .* quote that is not closed"),
        ("a,b,c\n1,2,3,4,5,6\n1,2,3,4,5,7\n", "Line 2 .* has 6 cells"),
        ("a,b\n01/02/2024,1\n", "'01/02/2024' in line 2 could be 2024-02-01 or 2024-01-02"),
        ("a;b\n1,234;1\n", "'1,234' in line 2 could be 1234 or 1.234"),
        ("a,b\ncafé,1\n".encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_an_unreadable_file_names_the_cause(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "separator", "shape", "numeric"),
    [
        ("AmesHousing.tsv.gz", "\t", (2930, 82), 37),
        ("FuelConsumptionCo2.csv", ",", (1067, 13), 8),
        ("bank-additional-full.csv.gz", ";", (41188, 21), 10),
        ("winequality-white.csv", ";", (4898, 12), 12),
        ("movielens/movies.csv.gz", ",", (9742, 3), 1),
        ("bike_hour.csv.gz", ",", (17379, 17), 16),
    ],
)
def test_real_files_have_the_numbers_that_pandas_reads(name, separator, shape, numeric, data):
    table = read_table(data / name)
    numbers = table.select_dtypes("number")
    assert (table.shape, numbers.shape[1]) == (shape, numeric)
    assert_frame_equal(numbers, pd.read_csv(data / name, sep=separator)[numbers.columns])


def test_ames_keeps_its_none_class_and_its_leading_zeros(data):
    table = read_table(data / "AmesHousing.tsv.gz")
    assert (table["Mas Vnr Type"] == "None").sum() == 1752
    assert table["PID"][0] == "0526301100"


@pytest.mark.parametrize("run", [" ", "1", ",11", '""', "(", "1:1", " e"])
def test_a_long_cell_takes_time_in_step_with_its_size(run, read):
    cell = "1" + run * (40_000 // len(run)) + "x"
    start = time.process_time()
    assert len(read(f"a\tb\n{cell}\t1\n2\t3\n")) == 2
    assert time.process_time() - start < 1

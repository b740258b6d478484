import datetime
import time

import openpyxl
import pandas as pd
import pytest

from torchml import read_table
from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning
from torchml.table.reading import read_chunks
from torchml.table.schema import Column, Schema
from torchml.table.sources import Source


@pytest.fixture
def workbook(tmp_path):
    def write(rows, merged=(), **formats):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell, style in formats.items():
            book.active[cell].number_format = style
        for area in merged:
            book.active.merge_cells(area)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


def test_a_merged_value_is_in_each_of_its_cells_but_a_title_is_no_header(workbook):
    rows = [[None, "Sales"], [None, *"abc"], [None, "x", 1, 2], [None, None, 3], [None, None, 5, 6]]
    found = read_table(workbook(rows, ["B1:D1", "B3:B5", "C4:D4"]))
    assert found.to_dict("list") == {"a": ["x"] * 3, "b": [1, 3, 5], "c": [2, 3, 6]}


def test_a_formula_that_was_never_calculated_is_refused_where_it_is_used(workbook):
    path = workbook([["a", "b"], [1, 2], [2, "=A3*2"]])
    with pytest.raises(InputError, match=r"'b' has a formula in row 3 .* and save it"):
        read_table(path)
    assert next(read_chunks(Source(path), Schema((Column("a", "number"),), True)))["a"].sum() == 3


@pytest.mark.parametrize(("values", "expected"), [([0.3], [25, 30]), ([0.3, 1], [0.25, 0.3, 1])])
def test_a_column_with_some_percentages_has_one_scale(values, expected, workbook):
    path = workbook([["a", "b"], *([value, 1] for value in [0.25, *values])], A2="0%")
    with pytest.warns(DataWarning, match="percentages"):
        assert read_table(path)["a"].tolist() == expected


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("0.0_%", 12),
        ("0*%", 12),
        ('0"%"', 12),
        ("0%;-0%", 1200),
        ("00000;@", "00012"),
        ("[Blue]000_)", "012"),
    ],
)
def test_only_the_digits_and_per_cent_sign_of_a_format_count(style, expected, workbook):
    assert read_table(workbook([["a", "b"], [12, 1]], A2=style))["a"].item() == expected


def test_blank_cells_far_to_the_right_take_no_time(workbook):
    path = workbook([["a", "b"], [1, 2]], **{f"XFD{row}": "0" for row in range(3, 2000)})
    start = time.process_time()
    assert read_table(path).shape == (1, 2)
    assert time.process_time() - start < 1


def test_an_excel_serial_is_a_date_only_with_a_date_format(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["formatted", "bare"])
    book.active.append([45376, 45376])
    book.active["A2"].number_format = "yyyy-mm-dd"
    book.save(path)
    assert read_table(path).iloc[0].tolist() == [pd.Timestamp("2024-03-25"), 45376]


def test_a_sheet_is_chosen_and_read_as_it_is_shown(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sales")
    for row in (["May"], [], ["zip", "rate", "x", "y"], [1040, 0.07, 1.234, "0,5"]):
        sheet.append(row)
    sheet["A4"].number_format, sheet["B4"].number_format = "00000", "0%"
    book.save(path)
    expected = {"zip": ["01040"], "rate": [7], "x": [1.234], "y": [0.5]}
    for name in ("sales", 2):
        assert read_table(path, sheet=name).to_dict("list") == expected
    with pytest.warns(UserWarning, match="Read the sheet 'Sales'"):
        assert read_table(path).to_dict("list") == expected
    with pytest.raises(InputError, match="Did you mean 'Sales'"):
        read_table(path, sheet="Sails")


def test_times_and_durations_of_a_sheet_are_seconds(workbook):
    row = [datetime.time(9, 30), datetime.timedelta(hours=30), 1e12]
    found = read_table(workbook([list("abc"), row, [None, None, 45376]], C2="d/m/yy", C3="d/m/yy"))
    assert found.iloc[0].tolist() == [34_200, 108_000, pd.NaT]

import openpyxl
import pandas as pd
import pytest

from torchml import TableEncoder, read_table
from torchml.core.warnings import collecting
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Schema
from torchml.table.sources import Source


@pytest.mark.parametrize(
    ("rows", "missing"),
    [
        ("1,2\n,\n\n3,4\n", [0, 1, 0]),
        (",\n1,2\n,\n", [1, 0, 1]),
        (",\n", [1]),
        ("1,2\n" + ",\n" * 300, [0] + [1] * 300),
        ("1,2\n3,4\n,\nTotal,6\n,\n", [0, 0]),
    ],
)
def test_an_empty_row_to_predict_is_a_row(rows, missing, file):
    model = TableEncoder().fit(pd.DataFrame({"a": ["1", "3"], "b": [1, 2]}))
    source, schema = file("a,b\n" + rows), Schema.learn(pd.DataFrame({"a": ["1"], "b": [1]}))
    with collecting():
        assert read_table(source.path, like=model)["b"].isna().tolist() == missing
        assert pd.concat(read_chunks(source, schema, block_size=50))["b"].isna().tolist() == missing


def test_an_empty_row_of_a_sheet_is_predicted_but_not_learned_from(tmp_path):
    pd.DataFrame({"a": [1, None, 3], "b": [1, None, 3]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert len(frame := read_table(tmp_path / "t.xlsx")) == 2
    assert next(read_chunks(Source(tmp_path / "t.xlsx"), Schema.learn(frame))).index.tolist() == [
        2,
        3,
        4,
    ]


@pytest.mark.parametrize(
    "notes",
    [
        "Source: ONS, 2020\n",
        ",,\nFigures are rounded to tens,,\ne,,\n",
        "\n* provisional\n",
        "Total,4,6\nAll figures are provisional.,,\n",
    ],
)
def test_notes_under_a_table_are_skipped(notes, file, tmp_path):
    text = "c,a,b\nx,1,2\ny,3,4\n" + notes
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append(line.split(",") if "ONS" not in line else [line])
    book.save(tmp_path / "t.xlsx")
    for path in (file(text).path, tmp_path / "t.xlsx"):
        with collecting() as warned:
            assert read_table(path).to_dict("list") == {"c": ["x", "y"], "a": [1, 3], "b": [2, 4]}
        assert "notes under the table" in str(warned[0])


@pytest.mark.parametrize(
    "rows",
    [
        "x,1,2\ny,3,4\nPapua New Guinea,,\n",
        "It is so.,1,2\nThis one is not.,,\n",
        "x,,\nNote: a b,,\n",
    ],
)
def test_a_last_row_with_missing_values_is_no_note(rows, file):
    assert len(read_whole(file("c,a,b\n" + rows))) == rows.count("\n")

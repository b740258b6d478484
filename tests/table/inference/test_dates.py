import numpy as np
import pandas as pd
import pytest

from torchml.core.warnings import DataWarning, collecting
from torchml.table.inference.dates import is_date, read_dates
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Column, Schema


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1969-12-31T23:59:59.123456", "1969-12-31T23:59:59.123456"),
        ("2024/2/29 3:04", "2024-02-29T03:04"),
        ("Monday, March 25th, 2024, 1:05 p.m.", "2024-03-25T13:05"),
        ("25SEP24 12:30 AM", "2024-09-25T00:30"),
        ("2024年3月25日", "2024-03-25"),
        ("Sept 2024", "2024-09-01"),
        ("12/31/9999", "9999-12-31"),
        ("25.03.2024 24:00", "2024-03-26"),
        ("25.03.2024 10:00:01,5 -01:30", "2024-03-25T11:30:01.5"),
    ],
)
def test_a_date_is_read_alone_or_beside_another_format(cell, expected):
    assert is_date(cell)
    for cells in ([cell, ""], [cell, "1 Jan 2000"]):
        [times] = read_dates(cells).values()
        assert times[0] == np.datetime64(expected)


@pytest.mark.parametrize(
    "cell", ["30/02/2024", "29 Feb 2023", "1.2.10", "1,2,2024", "2024-3", "1/1/2024 25:00", "today"]
)
def test_other_text_is_no_date(cell):
    assert not is_date(cell)
    assert not read_dates(["25/03/2024"] * 300 + [cell])


@pytest.mark.parametrize(
    ("cells", "years", "is_in_doubt"),
    [
        (["25/03/62", "14/07/85"], [1962, 1985], True),
        (["25-Mar-48", "14-Jul-85", "01-Jan-03"], [1948, 1985, 2003], True),
        (["25/03/98", "14/07/24"], [1998, 2024], False),
        (["25/03/20", "14/07/55"], [2020, 2055], True),
        (["85/07/14", "99/12/31", "03/01/02"], [1985, 1999, 2003], True),
        ([f"24/03/{day:02}" for day in range(1, 32)], [2024] * 31, True),
    ],
)
def test_short_years_are_weighed_against_their_column(cells, years, is_in_doubt, file):
    with collecting() as warned:
        frame = read_whole(file("d,x\n" + "".join(f"{cell},1\n" for cell in cells)))
    assert frame["d"].dt.year.tolist() == years
    assert [f"{min(years)} to {max(years)}" in str(own) for own in warned] == [True] * is_in_doubt
    for cell, year in list(zip(cells, years, strict=True))[:3]:
        alone = next(read_chunks(file(f"d,x\n{cell},1\n"), Schema.learn(frame)))
        assert alone["d"].dt.year.item() == year


def test_text_in_a_frame_gets_the_centuries_of_a_file():
    cells = pd.Series(["25/03/62", "14/07/85"])
    with pytest.warns(DataWarning, match="1962 to 1985"):
        column = Column.learn("d", cells)
    assert column.read(cells[:1]).item() == pd.Timestamp("1962-03-25").timestamp()


def test_a_column_saved_with_no_century_keeps_the_rule_of_posix():
    column = Column("d", "date", spelling="day-first")
    assert column.read(pd.Series(["25/03/62"])).item() == pd.Timestamp("2062-03-25").timestamp()

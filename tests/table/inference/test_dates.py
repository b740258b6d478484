import numpy as np
import pytest

from torchml.table.inference.dates import is_date, read_dates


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

import pytest

from torchml.core.warnings import DataWarning, collecting
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Column, Schema


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("c,pop,pop,gdp\n,2019,2020,2020", ["c", "pop 2019", "pop 2020", "gdp"]),
        ("c,pop,,gdp\n,2019,2020,2020", ["c", "pop 2019", "pop 2020", "gdp"]),
        ("c,pop,area,gdp\nYear,2019,2020,2020", ["c", "pop", "area", "gdp"]),
    ],
)
def test_a_second_row_of_years_is_part_of_the_header(top, names, file):
    with pytest.warns(DataWarning, match="line 2 .* years"):
        frame = read_whole(file(top + "\nx,1,2,3\ny,4,5,6\n"))
    assert (list(frame), frame["gdp"].tolist()) == (names, [3, 6])
    with collecting():
        later = next(read_chunks(file(top + "\nx,7,8,9\n"), Schema.learn(frame)))
    assert later.to_numpy().tolist() == [["x", 7, 8, 9]]


def test_a_first_row_of_data_may_hold_years(file):
    assert len(read_whole(file("c,built,sold\n,1990,2020\nx,1985,2021\n"))) == 2
    assert len(read_whole(file("c,rent,cost\nx,2000,1900\ny,850,700\n"))) == 2


def test_a_model_that_took_the_years_for_data_still_finds_its_columns(file):
    schema = Schema((Column("pop", "number"), Column("pop (2)", "number")), named=True)
    with collecting():
        later = next(read_chunks(file("c,pop,pop\n,2019,2020\nx,1,2\n"), schema))
    assert later.to_numpy().tolist() == [[1, 2]]

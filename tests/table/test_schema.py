import pandas as pd

from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import UNSEEN, Column, Schema


def test_codes_that_lost_their_zeros_are_the_levels_at_fit(file):
    schema = Schema.learn(read_whole(file("zip,x\n01234,1\n02110,1\n90210,1\n")))
    later = next(read_chunks(file("zip,x\n1234,1\n2110.0,1\n90210,1\n777,1\n"), schema))
    assert later["zip"].tolist() == ["01234", "02110", "90210", "777"]
    assert schema.columns[0].read(pd.Series(["2110", "777"])).tolist() == [1, UNSEEN]


def test_a_level_of_its_own_is_not_padded():
    assert Column.of_levels("a", ["01", "1"]).read(pd.Series(["1", "01"])).tolist() == [1, 0]

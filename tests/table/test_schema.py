import pandas as pd
import pytest

from torchml.core.errors import InputError
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import UNSEEN, Column, Schema


def test_codes_that_lost_their_zeros_are_the_levels_at_fit(file):
    schema = Schema.learn(read_whole(file("zip,x\n01234,1\n02110,1\n90210,1\n")))
    later = next(read_chunks(file("zip,x\n1234,1\n2110.0,1\n90210,1\n777,1\n"), schema))
    assert later["zip"].tolist() == ["01234", "02110", "90210", "777"]
    assert schema.columns[0].read(pd.Series(["2110", "777"])).tolist() == [1, UNSEEN]


def test_a_level_of_its_own_is_not_padded():
    assert Column.of_levels("a", ["01", "1"]).read(pd.Series(["1", "01"])).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("area,y", "no column 'rooms'."),
        ("area,romms", "no column 'rooms'. Did you mean 'romms'?"),
        ("y,romms", "no columns 'area', 'rooms'. Did you mean 'romms'?"),
    ],
)
def test_a_missing_feature_is_named_with_only_a_likely_misspelling(header, message, file):
    schema, source = (
        Schema.learn(pd.DataFrame({"area": [1], "rooms": [1]})),
        file(f"{header}\n1,2\n"),
    )
    for read in (
        lambda: next(read_chunks(source, schema)),
        lambda: schema.read(read_whole(source)),
    ):
        with pytest.raises(InputError) as caught:
            read()
        assert message in str(caught.value)
        assert "Choose" not in str(caught.value)

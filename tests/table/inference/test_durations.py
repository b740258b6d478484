import datetime

import numpy as np
import pandas as pd
import pytest

from torchml.core.errors import InputError
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Column, Schema


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["00:41:07", "01:15:32", "100:00:00", "-0:01:07.125"], [2467, 4532, 360_000, -67.125]),
        (["9:30", "12:05 AM", "1:00 pm"], [34_200, 300, 46_800]),
        (["9:30", "59:10", "1:02:03"], [570, 3550, 3723]),
        (["1 days 00:00:01", "-1 days +23:00:00"], [86_401, -3600]),
    ],
)
def test_durations_are_seconds_in_a_file_in_a_frame_and_alone(cells, seconds, file):
    frame = read_whole(file("t;x\n" + "".join(f"{cell};1\n" for cell in [*cells, ""])))
    np.testing.assert_equal(frame["t"].to_numpy(), [*seconds, np.nan])
    for schema in map(Schema.learn, (frame, pd.DataFrame({"t": cells}))):
        assert schema.columns[0].read(pd.Series(cells)).tolist() == seconds
        assert next(read_chunks(file(f"t;x\n{cells[0]};1\n"), schema))["t"].item() == seconds[0]


def test_a_duration_that_had_a_type_at_fit_may_come_as_text_or_as_an_object():
    column = Column.learn("t", pd.Series(pd.to_timedelta([1], "s")))
    for cell in ("00:41:07", pd.Timedelta(seconds=2467), datetime.time(0, 41, 7)):
        assert column.read(pd.Series([cell], dtype=object)).item() == 2467
    with pytest.raises(InputError, match="'41:07'"):
        column.read(pd.Series(["41:07"]))


def test_times_that_are_categories_are_found_again(file):
    source = file("t,x\n08:00,1\n16:00,2\n")
    for schema in (
        Schema.learn(read_whole(source), [0]),
        Schema((Column("t", "category", ("08:00", "16:00")),), True),
    ):
        assert schema.read(next(read_chunks(source, schema)))[:, 0].tolist() == [0, 1]


def test_ratios_stay_text(file):
    assert read_whole(file("r,x\n16:10,1\n4:3,2\n"))["r"].tolist() == ["16:10", "4:3"]

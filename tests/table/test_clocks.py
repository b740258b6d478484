import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from torchml import TableEncoder, read_table


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_keeps_its_local_clock_and_an_empty_column_takes_text(tmp_path, suffix):
    times = pd.date_range("2024-11-01 21:00", periods=72, freq="h", tz="America/Los_Angeles")
    path = tmp_path / f"table.{suffix}"
    getattr(pd.DataFrame({"t": times, "note": float("nan")}), f"to_{suffix}")(path, index=False)
    encoder = TableEncoder("ordinal").set_output(transform="pandas").fit(read_table(path))
    getattr(pd.DataFrame({"t": times, "note": "new"}), f"to_{suffix}")(path, index=False)
    found = encoder.transform(read_table(path, like=encoder))
    assert_array_equal(found["t hour"], times.hour)
    assert found["note"].isna().all()

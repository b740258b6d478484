import numpy as np
import pytest

from torchml.core.warnings import DataWarning
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Schema


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.5 e", ":", "13.1", ": c"], [12.5, np.nan, 13.1, np.nan]),
        (["12 bp", ":", "7 (p)"], [12, np.nan, 7]),
        (["12,5 e", "7"], [12.5, 7]),
        (["12*", "7"], [12, 7]),
    ],
)
def test_flagged_numbers_are_numbers_with_a_warning(cells, expected, file):
    source = file("a;b\n" + "".join(f"{cell};1\n" for cell in cells))
    with pytest.warns(DataWarning, match="'a' has flags"):
        frame = read_whole(source)
    with pytest.warns(DataWarning, match="'a' has flags"):
        later = next(read_chunks(source, Schema.learn(frame)))
    np.testing.assert_equal([frame["a"].to_numpy(), later["a"].to_numpy()], [expected] * 2)


@pytest.mark.parametrize("cells", [["12 b", "14"], ["1.5 s", "2.5 d"], ["1.5 kg", "2"], [":", ":"]])
def test_units_and_house_numbers_are_no_flags(cells, file):
    assert (
        read_whole(file("a;b\n" + "".join(f"{cell};1\n" for cell in cells)))["a"].tolist() == cells
    )

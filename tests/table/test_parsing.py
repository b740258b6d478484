import pandas as pd
import pytest

from torchml import read_table
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Schema
from torchml.table.shares import Share, TableHead


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_long_ids_stay_distinct_beside_a_blank(name, tmp_path):
    ids = [1234567890123456780 + step for step in range(12)]
    table, path = pd.DataFrame({"id": pd.array([None, *ids], "Int64"), "x": 1}), tmp_path / name
    if name == "t.jsonl":
        path.write_text('{"x": 1}\n' + "".join(f'{{"id": {own}}}\n' for own in ids))
    else:
        (table.to_csv if name == "t.csv" else table.to_parquet)(path, index=False)
    found = read_table(path)["id"]
    assert (found[1:].tolist(), found.isna().sum()) == (ids, 1)


def test_ids_past_64_bits_are_text(file):
    ids = ["9900000000000000001", "9900000000000000002"]
    assert read_whole(file("id\n" + "\n".join(ids)))["id"].tolist() == ids


@pytest.mark.parametrize(
    ("others", "is_level"),
    [
        ("EU SA AS", True),
        ("EMEA APAC", True),
        ("Ex Gd TA", False),
        ("YES NO", False),
        ("M F", False),
    ],
)
def test_na_is_a_level_only_among_codes_like_it(others, is_level, file):
    source = file("a,b\nNA,1\n,2\n" + "".join(f"{cell},3\n" for cell in others.split()))
    frame = read_whole(source)
    share = Share.of(source, TableHead.of(source).columns.values())
    for found in (frame, next(read_chunks(source, Schema.learn(frame))), next(share.chunks())):
        assert found["a"].isna().tolist()[:2] == [not is_level, True]

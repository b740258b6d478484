import pandas as pd
import pytest

from torchml import read_table
from torchml.core.errors import InputError
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Schema
from torchml.table.shares import Share, TableHead
from torchml.table.sources import Source


@pytest.fixture
def lake(tmp_path):
    for folder, values in {"year=2022": [], "year=2023": [1.0, 2.0], "year=2024": [3.0]}.items():
        (tmp_path / "lake" / folder).mkdir(parents=True)
        pd.DataFrame({"x": values}).to_parquet(tmp_path / "lake" / folder / "0.parquet")
    for name in ("_SUCCESS", "year=2024/1.parquet"):
        (tmp_path / "lake" / name).touch()
    (tmp_path / "lake/year=2024/.0.parquet.crc").write_text("crc")
    return tmp_path / "lake"


@pytest.mark.parametrize("pattern", ["", "*/*.parquet", "**/*.parquet"])
def test_partitions_are_columns_and_empty_parts_are_skipped(pattern, lake):
    source, expected = Source(lake / pattern), {"x": [1, 2, 3], "year": [2023, 2023, 2024]}
    assert read_table(source.path).to_dict("list") == expected
    share = Share.of(source, TableHead.of(source).columns.values())
    assert pd.concat(share.chunks()).to_dict("list") == expected


def test_one_partition_has_its_column_only_for_a_model_that_reads_it(lake):
    one = Source(lake / "year=2024" / "0.parquet")
    assert list(read_table(one.path)) == ["x"]
    assert next(read_chunks(one, Schema.learn(read_table(lake))))["year"].item() == 2024


def test_a_partition_may_be_escaped_or_missing(file, tmp_path):
    for folder in ("city=New%20York", "city=__HIVE_DEFAULT_PARTITION__"):
        file("x,y\n1,2\n", f"lake/{folder}/0.csv")
    assert read_table(tmp_path / "lake")["city"].fillna("").tolist() == ["New York", ""]


def test_a_table_whose_parts_are_all_empty_is_refused(lake):
    source = Source(lake / "year=2022")
    for read in (read_whole, TableHead.of, lambda own: list(read_chunks(own, None))):
        with pytest.raises(InputError, match="has no rows"):
            read(source)

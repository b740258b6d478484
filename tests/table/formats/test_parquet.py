import numpy as np
import pandas as pd

from torchml import read_table
from torchml.table.reading import read_chunks
from torchml.table.schema import Schema
from torchml.table.shares import Share, TableHead
from torchml.table.sources import Source


def test_an_ordered_categorical_keeps_its_order(tmp_path):
    sizes = pd.Categorical(["L", "S", None, "M"], ["S", "M", "L"], ordered=True)
    pd.DataFrame({"size": sizes}).to_parquet(tmp_path / "t.parquet", row_group_size=2)
    frame = read_table(tmp_path / "t.parquet")
    assert frame["size"].array.equals(sizes)
    schema = Schema.learn(frame)
    source = Source(tmp_path / "t.parquet")
    share = Share.of(source, TableHead.of(source).columns.values())
    assert Schema.learn(pd.concat(share.chunks())).columns[0].levels == ("S", "M", "L")
    later = pd.concat(read_chunks(source, schema))
    np.testing.assert_equal(schema.read(later)[:, 0], [2, 0, np.nan, 1])

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from torchml import TableEncoder, read_table
from torchml.core.errors import InputError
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


def test_a_column_that_cannot_be_read_is_refused_only_where_it_is_used(tmp_path):
    ids = pa.array([uuid.UUID(int=2**128 - 1).bytes] * 2, pa.binary(16))
    ids = pa.ExtensionArray.from_storage(pa.uuid(), ids) if hasattr(pa, "uuid") else ids
    parquet.write_table(pa.table({"id": ids, "x": [1, 2]}), path := tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"Column 'id' holds .* Drop it"):
        read_table(path)
    columns = TableHead.of(Source(path)).columns
    assert next(Share.of(Source(path), [columns["x"]]).chunks())["x"].tolist() == [1, 2]
    with pytest.raises(InputError, match="Column 'id' holds"):
        next(Share.of(Source(path), columns.values()).chunks())
    model = TableEncoder().fit(pd.DataFrame({"x": [1, 2]}))
    assert read_table(path, like=model)["x"].tolist() == [1, 2]

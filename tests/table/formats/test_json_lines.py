import pytest

from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Schema


@pytest.mark.parametrize("line", ['{"a.b": 1, "a": {"b": 2}}', '{"a": {"b": 2}, "a.b": 1}'])
def test_keys_that_join_to_one_name_are_two_columns(line, file):
    frame = read_whole(file(line, "t.jsonl"))
    assert frame.to_dict("list") == {"a.b": [1], "[a][b]": [2]}
    later = next(read_chunks(file('{"a": {"b": 5}}', "t.jsonl"), Schema.learn(frame)))
    assert (later["[a][b]"].item(), later["a.b"].isna().item()) == (5, True)

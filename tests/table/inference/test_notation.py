import pytest

from torchml.core.errors import InputError
from torchml.table.reading import read_chunks, read_whole
from torchml.table.schema import Schema


def test_points_between_semicolons_mark_thousands_beside_bare_integers(file):
    frame = read_whole(file("b;a\n5.678;1.234\n1.111;987\n2.222;12.500\n3.333;45\n"))
    assert frame.to_dict("list") == {"b": [5678, 1111, 2222, 3333], "a": [1234, 987, 12500, 45]}
    assert next(read_chunks(file("b;a\n1;2.345\n"), Schema.learn(frame)))["a"].item() == 2345


def test_points_that_could_be_either_are_refused_unless_another_column_decides(file):
    with pytest.raises(InputError, match=r"'1\.234' in line 2 could be 1\.234 or 1234"):
        read_whole(file("a;b\n1.234;1\n987;2\n"))
    assert read_whole(file("a;b\n1.230;0.5\n987;2\n"))["a"].tolist() == [1.23, 987]
    assert read_whole(file("a,b\n1.230,1\n987,2\n"))["a"].tolist() == [1.23, 987]

import pytest

from torchml.table.sources import Source


@pytest.fixture
def file(tmp_path):
    """Writes text to a file, and gives its source."""

    def write(text, name="t.csv", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(options.get("encoding") or "utf-8"))
        return Source(tmp_path / name, **options)

    return write

import os
import stat
from pathlib import Path

import pytest

import torchml
from torchml.core.files import check_writable, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@posix
def test_a_private_file_stays_private_while_and_after_it_is_written(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    modes = []

    def content():
        modes.extend(stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir())
        yield b"new"

    write_atomically({path: content()})
    assert (modes, stat.S_IMODE(path.stat().st_mode)) == ([0o600] * 2, 0o600)
    assert path.read_bytes() == b"new"


@posix
@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(exists, tmp_path):
    (link := tmp_path / "latest").symlink_to(real := tmp_path / "v1")
    if exists:
        real.touch()
    torchml.save(torchml.Ridge(3), link)
    assert link.is_symlink() and torchml.load(real).alpha == 3


def test_an_input_is_known_behind_a_folder_that_is_yet_to_be_made(tmp_path):
    (given := tmp_path / "in.csv").touch()
    with pytest.raises(torchml.InputError, match="one of the inputs"):
        check_writable([tmp_path / "new" / ".." / "in.csv"], [given])


def test_files_change_together_or_not_at_all(tmp_path):
    def full_disk():
        yield b"half"
        raise OSError(28, "No space left on device")

    (first := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(torchml.InputError, match="report: No space left"):
        write_atomically({first: b"new", tmp_path / "report": full_disk()})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("failure", [PermissionError(13, "In use"), KeyboardInterrupt()])
def test_a_failure_while_the_files_are_moved_in_puts_the_old_ones_back(
    failure, tmp_path, monkeypatch
):
    paths, move = [tmp_path / name for name in ("new", "report", "model")], Path.replace
    write_atomically(dict.fromkeys(paths[1:], b"old"))

    def failing(path, target):
        if target.name == "model":
            raise failure
        return move(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((torchml.InputError, KeyboardInterrupt)):
        write_atomically(dict.fromkeys(paths, b"new"))
    assert {p: p.read_bytes() for p in tmp_path.iterdir()} == dict.fromkeys(paths[1:], b"old")

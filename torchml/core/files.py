"""Writing files so that a failure or Ctrl-C leaves the old ones as they were."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from torchml.core.errors import InputError


def _real(path: Path) -> Path:
    """Where ``path`` leads, through links and through folders that are yet to be made."""
    return Path(os.path.realpath(path))


def check_writable(paths: Iterable[Path], inputs: Collection[Path] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or that are inputs too."""
    for path in paths:
        real = _real(path)
        folder = next(parent for parent in real.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written.")
        if real.exists() and not real.is_file():
            raise InputError(f"Cannot write {path}: it exists and is not a plain file.")
        if real.exists() and any(given.exists() and real.samefile(given) for given in inputs):
            raise InputError(f"Cannot write {path}: it is one of the inputs.")


def write_atomically(contents: Mapping[Path, bytes | Iterable[bytes]]) -> None:
    """Write every file under a temporary name, and only then move them all in.

    A file that is replaced keeps its permissions, and a link keeps pointing to it.
    """
    drafts = {
        path: _real(path).parent / f".torchml-{secrets.token_hex(6)}.tmp" for path in contents
    }
    try:
        for path, draft in drafts.items():
            check_writable([path])
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                if _real(path).exists():  # before any content is there to be read
                    shutil.copymode(_real(path), draft)
                content = contents[path]
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(_real(path))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()

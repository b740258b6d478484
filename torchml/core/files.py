"""Writing files so that a failure or Ctrl-C leaves the old ones as they were."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from torchml.core.errors import InputError


def _real(path: Path) -> Path:
    """Where ``path`` leads, through links and through folders that are yet to be made."""
    return Path(os.path.realpath(path))


def check_writable(paths: Iterable[Path], inputs: Collection[Path | int] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or that are inputs too.

    An input may be a file descriptor, as standard input is.
    """
    existing = list(map(os.stat, filter(os.path.exists, inputs)))
    for path in paths:
        real = _real(path)
        folder = next(parent for parent in real.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written.")
        if real.exists() and not real.is_file():
            raise InputError(f"Cannot write {path}: it exists and is not a plain file.")
        if real.exists() and any(os.path.samestat(real.stat(), given) for given in existing):
            raise InputError(f"Cannot write {path}: it is one of the inputs.")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse any other run that would write ``path`` meanwhile. A run that is killed lets go."""
    real = _real(path)
    new_folders = [folder for folder in real.parents if not folder.exists()]
    lock = FileLock(real.with_name(f".{real.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing into {path.parent}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # while it is held, so that it is no other run's
            Path(lock.lock_file).unlink()
        lock.release()
        for folder in new_folders:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()


def write_atomically(contents: Mapping[Path, bytes | Iterable[bytes]]) -> None:
    """Write every file under a temporary name, and only then move them all in.

    They all change or none does. A file that is replaced keeps its permissions, and a link keeps
    pointing to it.
    """
    drafts = {path: _temporary_name(_real(path)) for path in contents}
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
        with ExitStack() as undo:
            for count, (path, draft) in enumerate(drafts.items(), 1):
                if count < len(drafts):  # nothing can fail after the last
                    undo.enter_context(_restored_on_failure(_real(path)))
                draft.replace(_real(path))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def _temporary_name(path: Path) -> Path:
    return path.parent / f".torchml-{secrets.token_hex(6)}.tmp"


@contextmanager
def _restored_on_failure(path: Path) -> Iterator[None]:
    old = path.replace(_temporary_name(path)) if path.exists() else None
    try:
        yield
    except BaseException:
        if old:
            old.replace(path)
        else:
            path.unlink(missing_ok=True)
        raise
    if old:
        old.unlink()

"""Writing files so that a failure or Ctrl-C leaves the old ones as they were."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from torchml.core.errors import InputError


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then move them all in."""
    drafts = {path: path.parent / f".torchml-{secrets.token_hex(6)}.tmp" for path in contents}
    try:
        for path, draft in drafts.items():
            if path.exists() and not path.is_file():
                raise InputError(f"Cannot write {path}: it exists and is not a plain file.")
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()

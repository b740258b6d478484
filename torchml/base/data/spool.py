"""Arrays that are put aside: in memory while they are few, and then in a temporary file."""

import tempfile
import weakref
from collections.abc import Callable

import numpy as np

from torchml.core.errors import InputError

_MOST_HELD_BYTES = 64 * 2**20

Kept = Callable[[], np.ndarray]


class Spool:
    """The system removes its file when the process ends, however it ends."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_HELD_BYTES)  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.close)

    def keep(self, values: np.ndarray) -> Kept:
        """A function that reads ``values`` back."""
        start, shape, dtype = self._size, values.shape, values.dtype
        try:
            self._file.seek(start)
            self._size += self._file.write(values.tobytes())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep the rows in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR "
                "to a folder with room for the table."
            ) from None

        def read() -> np.ndarray:
            result = np.empty(shape, dtype)
            self._file.seek(start)
            self._file.readinto(result.reshape(-1).view(np.uint8).data)
            return result

        return read

"""Keeping what has been computed from one table, for the next fit that would compute the same."""

import hashlib
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import torch

from torchml.core.devices import batch_bytes

T = TypeVar("T")


class TransformCache:
    """Holds the transformed forms of one table for as long as a search works on it.

    Attributes
    ----------
    tables : the whole table as each device and kind of model reads it
    folds : for each device, the folds of the last fits there, if all fitted in memory together
    seconds_saved : the time that ``remember`` has spared its callers
    """

    def __init__(self) -> None:
        self.tables: dict[Hashable, Any] = {}
        self.folds: dict[torch.device, dict[Hashable, Any]] = {}
        self.seconds_saved = 0.0
        self._remembered: dict[Hashable, tuple[Any, float]] = {}
        self._bytes = 0

    def remember(
        self, key: Hashable, compute: Callable[[], tuple[T, int]], device: torch.device
    ) -> T:
        """Compute an expensive part of a fold, such as an embedding, once for all pipelines.

        ``compute`` gives the result and its bytes. Once these fill a batch, no more are kept.
        """
        if key in self._remembered:
            result, seconds = self._remembered[key]
            self.seconds_saved += seconds
            return result
        start = time.perf_counter()
        result, size = compute()
        if self._bytes + size <= batch_bytes(device):
            self._remembered[key] = result, time.perf_counter() - start
            self._bytes += size
        return result

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TransformCache, ()  # a worker gets the table alone


def fingerprint(*parts: Any) -> bytes:
    """A hash that is equal for equal numeric arrays and plain values."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(repr((part.dtype, part.shape) if is_array else part).encode())
        digest.update(part.tobytes() if is_array else b"")
    return digest.digest()

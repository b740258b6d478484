"""Keeping dear results, such as a trained embedding, for the next pipeline of a search."""

import hashlib
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import torch

from torchml.core.devices import batch_bytes

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, float]] = {}
        self._bytes = 0
        self.seconds_saved = 0.0

    def remember(
        self, key: Hashable, compute: Callable[[], tuple[T, int]], device: torch.device
    ) -> T:
        """``compute`` gives a result and its bytes. Once the memo is full it takes no more."""
        if key in self._kept:
            self.seconds_saved += self._kept[key][1]
            return self._kept[key][0]
        start = time.perf_counter()
        result, size = compute()
        if self._bytes + size <= batch_bytes(device):
            self._kept[key], self._bytes = (result, time.perf_counter() - start), self._bytes + size
        return result


def fingerprint(*parts: Any) -> bytes:
    """Equal for equal numeric arrays and plain values."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(repr((part.dtype, part.shape) if is_array else part).encode())
        digest.update(part.tobytes() if is_array else b"")
    return digest.digest()

"""Random numbers as hashes of counters: the same on every device, thread and batch position."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.errors import check_integer

RandomState = int | np.random.RandomState | None


def draw(key: Any, counter: Any) -> Any:
    """32 random bits for each ``key`` and ``counter``: integers or int64 tensors below 2**32.

    No product passes 2**63, so Python, torch and compiled kernels agree.
    """
    bits = ((counter + 1) * 0x61C88647) & 0xFFFFFFFF
    bits = bits ^ (bits >> 15) ^ key
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return bits ^ (bits >> 15)


def centred_uniform(key: int, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Random float32 values with a mean of 0 and a variance of 1."""
    bits = draw(key, torch.arange(math.prod(shape), device=device))
    return (bits >> 8).float().mul_(2**-24).sub_(0.5).mul_(12**0.5).view(shape)


def shuffled(key: int, count: int, device: torch.device) -> Tensor:
    """The numbers below ``count`` in a random order."""
    return draw(key, torch.arange(count, device=device)).argsort(stable=True)


def resolve_seed(random_state: RandomState) -> int:
    """The key for ``random_state``. ``None`` draws one from NumPy's global generator."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    check_integer("random_state", random_state, 0, 2**32 - 1)
    return int(draw(int(random_state), 0))

"""Drawing rows with replacement."""

import torch
from torch import Tensor

from torchml.core.random import draw
from torchml.ops.layout import ROW_SAMPLE


def bootstrap(
    keys: Tensor, lengths: Tensor, sizes: Tensor, rows: int, running: Tensor | None
) -> Tensor:
    turn = torch.arange(int(sizes.max()), device=keys.device)
    bits = draw(draw(keys, ROW_SAMPLE)[:, None], turn)
    if running is None:
        drawn = (bits * lengths[:, None]) >> 32
    else:  # the same product with the total, in two halves that do not overflow
        high, low = running[:, -1:] >> 31, running[:, -1:] & (2**31 - 1)
        drawn = torch.searchsorted(running, (bits * high + (bits * low >> 31)) >> 1, right=True)
    return drawn.new_zeros(len(keys), rows).scatter_add_(1, drawn, (turn < sizes[:, None]).long())

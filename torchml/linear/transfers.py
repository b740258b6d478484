"""Fetching from a GPU in one transfer, since each one waits for all the work that is queued."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from torchml.base.data.rows import Rows


def fetched(*tensors: Tensor) -> list[Tensor]:
    """``tensors`` on the CPU. Any whole numbers among them must be exact in float64."""
    if all(own.is_cpu for own in tensors):
        return list(tensors)
    flat = torch.cat([own.flatten().double() for own in tensors]).cpu()
    parts = flat.split([own.numel() for own in tensors])
    return [part.view(own.shape).to(own.dtype) for part, own in zip(parts, tensors, strict=True)]


def total_weights(folds: Sequence[Rows]) -> list[float]:
    """The total weight of each fold, over all processes. It is fetched once for all its fits."""
    totals: list[float] = []

    def total(index: int) -> float:
        if not totals:
            totals.extend(torch.stack([rows.total_weight for rows in folds]).tolist())
        return totals[index]

    return [rows.remember("total", partial(total, index)) for index, rows in enumerate(folds)]

"""Least squares with an L1 penalty on Gram matrices, with a block for each fold and path."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import batch_bytes, slices
from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.ops.cuda.driver import Launcher
from torchml.ops.cuda.source import source
from torchml.ops.layout import Squares

# A block's work grows with the cube of this, while the batched solver has the whole card.
MOST_COLUMNS = 512
_STRENGTHS_PER_LAUNCH = 8  # so that a launch is short, and a search can pause


def follow_paths(
    folds: Sequence[Squares], l1: Tensor, l2: Tensor, paths: Sequence[Sequence[int]],
    positive: bool, tol: float, max_iter: int,
) -> Steps[tuple[Tensor, Tensor, Tensor]]:  # fmt: skip
    device, width, length = l1.device, len(folds[0].scale), max(map(len, paths))
    weights = l1.new_zeros(*l1.shape, width)
    steps, solved = (
        torch.zeros_like(l1, dtype=own).contiguous() for own in (torch.int64, torch.bool)
    )
    grams: list[Any] = [fold.columns for fold in folds]
    state = Launcher(
        "Paths",
        device,
        grams=torch.stack(grams),
        targets=torch.stack([fold.target for fold in folds]),
        scales=torch.stack([fold.scale for fold in folds]),
        bounds=to_tensor([(fold.null, fold.floor, tol) for fold in folds], device, torch.float64),
        candidates=to_tensor(
            [[*own, *[-1] * (length - len(own))] for own in paths], device, torch.int64
        ),
        l1=l1,
        l2=l2,
        weights=weights,
        steps=steps,
        solved=solved,
        paths=len(paths),
        length=length,
        width=width,
        strengths=l1.shape[1],
        positive=bool(positive),
        most_steps=int(max_iter),
    )
    total = len(folds) * len(paths)
    for part in slices(total, 8 * width**2, batch_bytes(device)):
        tasks = part.stop - part.start
        state.set(first_task=part.start, tasks=tasks, factors=None)
        state.allocate(
            factors=(tasks, width, width),
            vectors=(tasks, source()["VECTORS"], width),
            active=(tasks, width + 1),
        )
        state["vectors"].zero_()
        for first in range(0, length, _STRENGTHS_PER_LAUNCH):
            stop = min(length, first + _STRENGTHS_PER_LAUNCH)
            state.set(first_place=first, stop_place=stop)
            state.launch("follow_paths", tasks)
            yield (part.start + tasks * stop / length) / total
    return weights, steps, solved

"""Drawing rows with replacement."""

import numpy as np
import torch
from torch import Tensor

from torchml.ops.cpu.linking import kernel
from torchml.ops.cpu.records import Words
from torchml.ops.cpu.splitting import draw
from torchml.ops.cpu.team import in_stretches
from torchml.ops.layout import ROW_SAMPLE


def bootstrap(
    keys: Tensor, lengths: Tensor, sizes: Tensor, rows: int, running: Tensor | None
) -> Tensor:
    counts, trees = np.zeros((len(keys), rows), np.int64), torch.stack([keys, lengths, sizes], 1)

    def work(first: int, stop: int) -> None:
        for tree, own in enumerate(trees[first:stop].tolist(), first):
            chances = None if running is None else running[tree].contiguous()
            _count_draws(*own, chances is not None, chances, counts[tree])

    in_stretches(work, len(keys), cost=3 * rows)
    return torch.from_numpy(counts)


@kernel
def _count_draws(
    key: int, length: int, size: int, has_chances: int, running: Words, counts: Words
) -> None:
    key, total = draw(key, ROW_SAMPLE), running[length - 1] if has_chances else 0
    for turn in range(size):
        bits = draw(key, turn)
        row = bits * length >> 32
        if has_chances:
            point = (bits * (total >> 31) + (bits * (total & 2**31 - 1) >> 31)) >> 1
            row, span = 0, length
            while span > 1:
                row += (span >> 1) * (running[row + (span >> 1) - 1] <= point)
                span -= span >> 1
        counts[row] += 1

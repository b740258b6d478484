"""Features that are too many to hold, and so are read again whenever they are needed."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate

import torch
from torch import Tensor


class Chunked:
    """Stands for a float64 tensor (N, D) of which only ranges of rows are taken, best in order.

    ``read`` gives the chunk of a number, whose rows ``lengths`` counts.
    """

    dtype = torch.float64

    def __init__(
        self, read: Callable[[int], Tensor], lengths: Sequence[int], width: int,
        device: torch.device,
    ) -> None:  # fmt: skip
        self._read, self._starts = lru_cache(1)(read), [0, *accumulate(lengths)]
        self.shape, self.device = (self._starts[-1], width), device

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Tensor:
        start, stop, _ = rows.indices(len(self))
        result = torch.empty(stop - start, self.shape[1], dtype=self.dtype, device=self.device)
        done = start
        while done < stop:
            number = bisect_right(self._starts, done) - 1
            part = self._read(number)[done - self._starts[number] : stop - self._starts[number]]
            if len(part) == len(result):
                return part
            result[done - start : done - start + len(part)] = part
            done += len(part)
        return result

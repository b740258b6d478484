"""Which rows each member of a batch of networks goes through, and dealing them into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.random import draw
from torchml.core.tensors import stack_padded, to_tensor

_AFTER_ANY_DRAW = 2**32


@dataclass(frozen=True)
class MemberRows:
    """The rows of M members, padded to one length L with rows of no weight."""

    rows: Tensor  # (M, L) indices
    shares: Tensor  # (M, L) of the member's weight
    counts: list[int]  # before the padding

    @classmethod
    def of(cls, rows: Sequence[Tensor], weights: Tensor, dtype: torch.dtype) -> Self:
        """``rows`` has each member's indices into ``weights`` (N,)."""
        padded = stack_padded(rows, -1, least=1)
        shares = weights[padded] * (padded >= 0)
        shares = (shares / shares.sum(1, keepdim=True)).nan_to_num_(0).to(dtype)
        # A member's own first row pads it, since another fold's may be of another width.
        padded = padded.where(padded >= 0, padded[:, :1].clamp(min=0))
        return cls(padded, shares, list(map(len, rows)))

    def select(self, members: list[int]) -> Self:
        """Some of the members. L stays, so that the others' sums keep their order."""
        at = to_tensor(members, self.rows.device)
        return type(self)(self.rows[at], self.shares[at], [self.counts[n] for n in members])

    def shuffled(self, key: int) -> Self:
        """In a random order, which depends only on ``key`` and on how many rows a member has."""
        is_padding, which = self._paddings
        turns = draw(key, torch.arange(self.rows.shape[1], device=which.device))
        turns = turns.expand_as(is_padding).masked_fill(is_padding, _AFTER_ANY_DRAW)
        order = turns.argsort(stable=True)[which]
        return type(self)(self.rows.gather(1, order), self.shares.gather(1, order), self.counts)

    @cached_property
    def _paddings(self) -> tuple[Tensor, Tensor]:
        """Where the padding is (·, L) for each distinct count, and which of those (M,) is whose."""
        counts, which = (
            to_tensor(own, self.rows.device) for own in np.unique(self.counts, return_inverse=True)
        )
        return torch.arange(self.rows.shape[1], device=which.device) >= counts[:, None], which

    def dealt(self, count: int) -> tuple[Tensor, Tensor]:
        """The rows and the shares (count, M, B), dealt like cards so that padding comes last."""
        spare = -self.rows.shape[1] % count
        rows = torch.cat([self.rows, self.rows[:, :1].expand(-1, spare)], 1)
        rows, shares = (
            own.unflatten(1, (-1, count)).permute(2, 0, 1).contiguous()
            for own in (rows, pad(self.shares, (0, spare)))
        )
        return rows, shares

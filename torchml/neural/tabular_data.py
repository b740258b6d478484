"""One fold's rows as a tabular network trains on them, and those that each member validates on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.groups import Groups
from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.data.validation import held_out_groups
from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import InputError
from torchml.core.random import draw, shuffled
from torchml.core.sparse import dense
from torchml.core.tensors import to_numpy, to_tensor
from torchml.losses import default_loss
from torchml.neural.network import Inputs
from torchml.neural.tabular_layout import TabularLayout

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class FoldData:
    """A fold's own rows, and after them any that the engine has held out."""

    layout: TabularLayout
    inputs: Inputs
    target: Tensor  # float32: (N, K) standardised numbers, or (N, 1) class numbers
    weights: Tensor  # (N,)
    own_count: int
    validation: list[Tensor]  # each member's rows; empty if none validates
    classes: int
    baseline: Tensor  # (K,) the raw prediction of a network that knows nothing
    target_centre: Any  # a float, or an array (K,) for several targets
    target_scale: Any  # zero for a constant target

    @classmethod
    def of(
        cls, rows: Rows, held_out: Rows | None, layout: TabularLayout, validation: list[Tensor]
    ) -> Self:
        """``validation`` counts on from ``rows`` into ``held_out``, of which nothing is learned."""
        sources = [rows] if held_out is None else [rows, held_out]
        target = torch.cat([own.target for own in sources])
        target = target.reshape(len(target), -1)
        baseline = target.new_zeros(target.shape[1])
        centre: Any = 0.0
        scale: Any = 1.0
        if rows.class_count:
            baseline = default_loss(rows.class_count).baseline(rows.target, rows.weights)
        else:
            mean, variance = mean_and_variance(target[: len(rows)], rows.weights)
            found = to_numpy(torch.stack([mean, variance.sqrt()]))
            if not np.isfinite(found).all():
                raise InputError("The target holds values too large to square. Rescale it.")
            target = (target - mean) / scale_of(variance)
            centre, scale = found if len(mean) > 1 else found[:, 0].tolist()
        return cls(
            layout=layout,
            inputs=_inputs(layout, sources),
            target=target.float(),
            weights=torch.cat([own.weights for own in sources]),
            own_count=len(rows),
            validation=validation,
            classes=rows.class_count,
            baseline=baseline.float(),
            target_centre=centre,
            target_scale=scale,
        )

    def training_rows(self, members: int, key: int) -> list[Tensor]:
        """Each member's rows, in an order of its own, so that no two see the same batches."""
        found = []
        for member in range(members):
            rows = shuffled(draw(key, member), self.own_count, self.weights.device)
            if self.validation:
                is_free = torch.ones_like(self.weights, dtype=torch.bool)
                rows = rows[is_free.index_fill_(0, self.validation[member], False)[rows]]
            found.append(rows)
        return found

    def present_slots(self) -> Tensor:
        """Whether any of the fold's own rows looks up each row of the table of vectors."""
        is_present = self.weights.new_zeros(1 + sum(self.layout.slot_counts), dtype=torch.bool)
        for slots in self.inputs.slots:
            is_present.index_fill_(0, slots[: self.own_count].flatten(), True)
        return is_present

    def levels_per_row(self) -> Tensor:
        """For each row of the table of vectors, the levels of its column over the fold's rows."""
        counts = np.array([1, *self.layout.slot_counts])
        return to_tensor(counts.repeat(counts) / self.own_count, self.weights.device)


def _inputs(layout: TabularLayout, sources: Sequence[Rows]) -> Inputs:
    tiles = [
        layout.inputs(dense(rows.features(some)), torch.float32)
        for rows in sources
        for some in slices(len(rows), 8 * rows.width, 8 * tile_bytes(rows.target.device))
    ]
    slots = [torch.cat(own) for own in zip(*(tile.slots for tile in tiles), strict=True)]
    return Inputs(slots, torch.cat([tile.numbers for tile in tiles]))


def validation_sets(rows: Rows, count: int, key: int) -> list[Tensor]:
    """``count`` sets of ``rows`` to validate on, as far as possible disjoint; or none at all.

    Groups and copies stay whole, and in time every set is the latest rows.
    """
    labels = to_numpy(rows.target.long()) if rows.class_count else np.zeros(len(rows), np.int64)
    groups = rows.inner_groups or Groups(np.arange(len(rows)))
    found = held_out_groups(groups, labels, key, VALIDATION_SHARE, count)
    sets = [to_tensor(own, rows.target.device) for own in found]
    return [sets[index % len(sets)] for index in range(count)] if sets else []

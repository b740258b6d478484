"""One fold's rows as a network trains on them: standardised, and split for early stopping."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from torchml.base.data.groups import Groups
from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.data.validation import held_out_groups
from torchml.core.errors import InputError
from torchml.core.random import shuffled
from torchml.core.sparse import Matrix, Sparse, dense
from torchml.core.tensors import to_numpy, to_tensor


@dataclass(frozen=True)
class TrainingData:
    """A fold's rows, their scales, and which of them are held out to stop early."""

    rows: Rows
    centre: Tensor  # (D,) float64
    factor: Tensor  # (D,) float64; zero for a constant column
    target: Tensor  # (N, K) standardised numbers, or (N, 1) class numbers
    target_centre: Tensor  # (K,)
    target_scale: Tensor  # (K,); zero for a constant target
    training: Tensor  # indices among the rows
    validation: Tensor  # likewise

    @classmethod
    def of(cls, rows: Rows, validation_share: float, key: int) -> "TrainingData":
        """Learn the scales of ``rows``, and hold out a random share of each class."""
        centre, factor = rows.remember("network", lambda: _scaling(rows.features(), rows.weights))
        target = rows.target.reshape(len(rows), -1)
        if rows.class_count:
            mean, scale = target.new_zeros(1), target.new_ones(1)
        else:
            mean, variance = mean_and_variance(target, rows.weights)
            target, scale = (target - mean) / scale_of(variance), variance.sqrt()
        strata = rows.target if rows.class_count else torch.zeros_like(rows.weights)
        held = _held_out(
            strata, rows.inner_groups if validation_share else None, validation_share, key
        )
        indices = (~held).nonzero()[:, 0], held.nonzero()[:, 0]
        return cls(rows, centre, factor, target, mean, scale, *indices)

    @cached_property
    def mean_weight(self) -> float:
        return float(self.rows.weights.mean()) if self.rows.is_weighted else 1.0

    def fill(self, indices: Tensor, out: Tensor) -> None:
        """Write the standardised features of the rows at ``indices`` (n,) into ``out`` (n, D)."""
        source, index = self.rows.source, self.rows.index
        at = indices if index is None else index.index_select(0, indices)
        values = dense(source[at]) if isinstance(source, Sparse) else source.index_select(0, at)
        out.copy_(values.double().sub_(self.centre).mul_(self.factor))

    def invertible(self) -> "TrainingData":
        """The same with no scale of zero, so that ``standardised`` loses no weight."""
        factor, scale = (own.where(own > 0, 1) for own in (self.factor, self.target_scale))
        return replace(self, factor=factor, target_scale=scale)

    def standardised(self, layers: list[Tensor], biases: list[Tensor]) -> list[Tensor]:
        """The parts of a network that takes and gives values as they are, in these scales."""
        layers, biases = list(layers), list(biases)
        layers[-1] = layers[-1] / self.target_scale
        biases[-1] = (biases[-1] - self.target_centre) / self.target_scale
        biases[0] = biases[0] + self.centre @ layers[0]
        layers[0] = layers[0] / self.factor[:, None]
        return [*layers, *(bias[None] for bias in biases)]

    def unstandardised(
        self, layers: list[Tensor], biases: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Layers (H, ·, ·) and biases in float64 that take and give values as they are."""
        layers, biases = [t.double() for t in layers], [t.double() for t in biases]
        layers[0] = layers[0][:, : self.rows.width] * self.factor[:, None]
        biases[0] = biases[0] - (self.centre[:, None] * layers[0]).sum(1, keepdim=True)
        layers[-1] = layers[-1] * self.target_scale
        biases[-1] = biases[-1] * self.target_scale + self.target_centre
        return layers, biases


def _scaling(features: Matrix, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the factor (D,) that standardise each column."""
    mean, variance = mean_and_variance(features, weights)
    if not variance.isfinite().all():
        raise InputError("The table holds values too large to square. Rescale it.")
    low, high = _column_extremes(features)
    # Dividing a rare indicator or word by its deviation would make it drown the other columns.
    # This measures such a column by the size of the values that it has now and then.
    usual = (variance / (2 * torch.minimum(mean - low, high - mean))).clamp(max=(high - low) / 2)
    return mean, (1 / torch.maximum(variance.sqrt(), usual)).where(variance > 0, 0)


def _column_extremes(features: Matrix) -> list[Tensor]:
    """The least and the greatest value of each column."""
    if isinstance(features, Tensor):
        return [features.amin(0).double(), features.amax(0).double()]
    values, columns = features.values.double(), features.columns.long()
    zeros = values.new_zeros(features.width)
    is_full = features.full_columns()
    low, high = (
        zeros.scatter_reduce(0, columns, values, end, include_self=False)
        for end in ("amin", "amax")
    )
    return [low.where(is_full, low.clamp(max=0)), high.where(is_full, high.clamp(min=0))]


def _held_out(strata: Tensor, groups: Groups | None, share: float, key: int) -> Tensor:
    """A random ``share`` of each stratum as a mask (N,), but never the whole of one.

    The ``groups`` stay whole, if any can be spared.
    """
    held = torch.zeros_like(strata, dtype=torch.bool)
    if groups and (found := held_out_groups(groups, to_numpy(strata.long()), key, share, 1)):
        held[to_tensor(found[0], held.device)] = True
    elif share:
        order = shuffled(key, len(strata), strata.device)
        ranked, within = strata[order].sort(stable=True)
        due = (torch.arange(len(strata), device=strata.device).double() * share).ceil()
        held[order[within][1:]] = (due.diff() > 0) & (ranked.diff() == 0)
    return held

"""How the columns of a raw table become the inputs of a tabular network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.devices import CPU, slices, tile_bytes
from torchml.core.records import storable
from torchml.core.tensors import sorted_with_order, stack_padded, to_tensor, whole_weights
from torchml.neural.network import Inputs

CLIP = 3.0  # what a scaled number tends to, in interquartile ranges from the median
FARTHEST = 1e6  # in the same units: beyond this, infinity too, all numbers are alike
BINS = 32  # of a number's embedding
_MOST_ONE_HOT = 8  # the most levels that are not embedded, as in RealMLP
_LEAST_LEVEL_ROWS = 2  # a level of one row would only let the network learn that row by heart
_LEAST_STEP = 1e-4  # between two edges, on the clipped scale; less would be rounding in float32


@storable
@dataclass(frozen=True)
class TabularLayout:
    """What one fold's rows say of each column. The tensors are float64, or indices of columns.

    The network's numbers are the scaled columns, flags for missing values, and one-hot levels.
    """

    scaled: Tensor  # (D,) the numbers that vary; first those with more than two values
    centre: Tensor  # (D,)
    factor: Tensor  # (D,)
    edges: Tensor  # (first ones, BINS + 1) quantiles, on the clipped scale
    flagged: Tensor  # the numbers that had missing values
    one_hot: Tensor  # for each one-hot input, its column
    one_hot_levels: Tensor  # and the value that it stands for
    embedded: list[int]  # the categories that are looked up
    # The sorted values of each. All share one table: its first row is zeros, and then each has a
    # row for what is missing, rare or unseen, and one for each level.
    levels: list[Tensor]

    @classmethod
    def learn(
        cls, features: Tensor, weights: Tensor, categorical: Sequence[int], embeds_all: bool
    ) -> Self:
        device = features.device
        numbers = sorted(set(range(features.shape[1])) - set(categorical))
        indices = to_tensor(numbers, device, torch.int64)
        tiles = slices(len(numbers), 8 * len(features), 8 * tile_bytes(device)) if numbers else []
        found = [_quantiles(features[:, indices[some]].T.double(), weights) for some in tiles]
        summary = torch.cat([weights.new_zeros(0, BINS + 5), *found])
        distinct = summary[:, -1]
        order = torch.cat([(distinct > 2).nonzero(), (distinct == 2).nonzero()])[:, 0]
        edges, (lower, centre, upper) = summary[order, : BINS + 1], summary[order, -4:-1].T
        spread = (upper - lower).where(upper > lower, edges[:, -1] / 2 - edges[:, 0] / 2)
        factor = 1 / spread.clamp(min=1e-300)
        edges = _clipped((edges - centre[:, None]) * factor[:, None])
        levels = dict(zip(categorical, _common_levels(features, categorical), strict=True))
        most = 0 if embeds_all else _MOST_ONE_HOT
        hot = [index for index in categorical if len(levels[index]) <= most]
        embedded = [index for index in categorical if len(levels[index]) > most]
        return cls(
            scaled=indices[order],
            centre=centre.clone(),
            factor=factor,
            edges=edges[: int((distinct > 2).sum())].clone(),
            flagged=indices[features.isnan().any(0)[indices]],
            one_hot=to_tensor([n for n in hot for _ in range(len(levels[n]))], device, torch.int64),
            one_hot_levels=torch.cat([weights[:0], *(levels[index] for index in hot)]),
            embedded=embedded,
            levels=[levels[index].clone() for index in embedded],
        )

    @property
    def number_count(self) -> int:
        """How many numbers the network gets. A table with nothing in it gives one, of zeros."""
        return max(1, len(self.scaled) + len(self.flagged) + len(self.one_hot))

    @property
    def slot_counts(self) -> list[int]:
        return [1 + len(own) for own in self.levels]

    def ramps(self) -> tuple[Tensor, Tensor]:
        """The slope and the offset (·, BINS) of the lines that rise by 1 across each bin.

        Each passes through zero in its bin's middle, and that of an empty bin is zero.
        """
        return self._ramps

    @cached_property
    def _ramps(self) -> tuple[Tensor, Tensor]:
        widths = self.edges.diff()
        slopes = (1 / widths).where(widths > _LEAST_STEP, 0)
        return slopes, -slopes * (self.edges[:, :-1] + widths / 2)

    def inputs(self, features: Tensor, dtype: torch.dtype) -> Inputs:
        """The inputs of the rows ``features`` (N, ·), with numbers of ``dtype``."""
        device, features = features.device, features.double()
        scaled, flagged, hot = (
            features.index_select(1, own.to(device))
            for own in (self.scaled, self.flagged, self.one_hot)
        )
        scaled = ((scaled - self.centre.to(device)) * self.factor.to(device)).nan_to_num(0)
        blocks = [_clipped(scaled), flagged.isnan(), hot == self.one_hot_levels.to(device)]
        numbers = torch.cat([block.to(dtype) for block in blocks], 1)
        numbers = numbers if numbers.shape[1] else numbers.new_zeros(len(numbers), 1)
        if not self.embedded:
            return Inputs([], numbers)
        columns, levels, starts = (to_tensor(own, device) for own in self._padded_levels)
        cells = features.detach().T.index_select(0, columns)
        at = torch.searchsorted(levels, cells).clamp_(max=levels.shape[1] - 1)
        is_known = (levels.gather(1, at) == cells) & (at < starts.diff(dim=0) - 1)
        return Inputs([(at.add_(1).mul_(is_known).add_(starts[:-1])).T.contiguous()], numbers)

    @cached_property
    def _padded_levels(self) -> tuple[Tensor, Tensor, Tensor]:
        """The embedded columns, their levels (C, L), and where their rows start (C + 1, 1)."""
        starts = torch.tensor([1, *self.slot_counts], device=CPU).cumsum(0)[:, None]
        return torch.tensor(self.embedded, device=CPU), stack_padded(self.levels, torch.inf), starts


def _clipped(values: Tensor) -> Tensor:
    """About the values near zero, and smoothly up to ``CLIP`` far from it."""
    values = values.clamp(-FARTHEST, FARTHEST)
    return values * ((values / CLIP).square() + 1).rsqrt()


def _quantiles(columns: Tensor, weights: Tensor) -> Tensor:
    """For each of ``columns`` (D, N): BINS + 1 edges, three quartiles, and its distinct values.

    They are those of the finite values, by weight. For the edges, no one value weighs more than a
    bin's share, so that a column that is mostly zero has its bins where it varies.
    """
    values, order = sorted_with_order(columns.where(columns.isfinite(), torch.nan))
    is_known, rises = ~values.isnan(), values.diff() > 0
    below = (whole_weights(weights)[order] * is_known).cumsum(1)
    is_last = is_known & pad(values.diff() != 0, (0, 1), value=True)  # of the rows with one value
    of_value = (below * is_last).cummax(1).values.diff(prepend=torch.zeros_like(below[:, :1]))
    capped = of_value.minimum(below[:, -1:] // BINS).cumsum(1)

    def positions(cumulative: Tensor, parts: int) -> Tensor:
        wanted = cumulative[:, -1:] * torch.arange(1, parts, device=values.device) // parts
        return torch.searchsorted(cumulative, wanted.clamp_(min=1)).clamp_(max=values.shape[1] - 1)

    last = (is_known.sum(1, keepdim=True) - 1).clamp_(min=0)
    at = torch.cat([0 * last, positions(capped, BINS), last, positions(below, 4)], 1)
    return torch.cat([values.gather(1, at), rises.sum(1, keepdim=True) + 1], 1)


def _common_levels(features: Tensor, columns: Sequence[int]) -> Iterator[Tensor]:
    """The sorted values that enough rows hold, for each of ``columns``."""
    for some in slices(len(columns), 8 * len(features), 8 * tile_bytes(features.device)):
        cells = features[:, to_tensor(list(columns[some]), features.device)]
        values, ahead = sorted_with_order(cells.T.double())[0], _LEAST_LEVEL_ROWS - 1
        is_first = pad(values.diff() != 0, (1, 0), value=True)
        is_common = is_first & (pad(values[:, ahead:], (0, ahead), value=torch.nan) == values)
        yield from values[is_common].split(is_common.sum(1).tolist())

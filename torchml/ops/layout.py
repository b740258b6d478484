"""The data that the kernels read and write.

Shapes: F folds, N rows, D features, T trees, M nodes, K outputs.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from torchml.core.records import storable
from torchml.core.sparse import Matrix
from torchml.core.tensors import moved

BINS = 256
MISSING_BIN = 0
LAST_BIN = BINS - 1

# Columns of ``Grown.nodes``. The K gradient sums start at GRADIENT.
FEATURE, BIN, MISSING_LEFT, LEFT, COUNT, HESSIAN, GRADIENT = range(7)

# Columns of ``TreeJobs.limits``. WIDTH is the fold's own number of features, DRAWN how many of
# them a node tries, and PRIME the least prime that is at least WIDTH. With MAX_LEAVES above 0,
# the node that gains most splits first, and of equals the leftmost.
FOLD, MAX_DEPTH, MIN_LEAF, MIN_SPLIT, WIDTH, DRAWN, PRIME, MAX_LEAVES = range(8)

# Columns of ``TreeJobs.penalties``. L2 and MIN_HESSIAN are in the units of the Hessians.
# LEVEL_COST is the gain that a split of a category forfeits for each level past the second.
# In each node one cut of each feature is drawn at random, and every other cut forfeits CUT_COST.
# If that is infinite, the others are not tried at all. A node stays a leaf if its best split gains
# less than MIN_GAIN.
L2, MIN_HESSIAN, LEVEL_COST, CUT_COST, MIN_GAIN = range(PENALTIES := 5)

# What splits lower: the squared error, which for classes is the Gini impurity; the entropy of
# classes; or the Poisson deviance.
VARIANCE, ENTROPY, POISSON = range(3)

# Kinds of feature. Along a RISING one, gradient / Hessian may never fall.
FALLING, ORDERED, RISING, CATEGORICAL = -1, 0, 1, 2

# A node's levels are cut in the order of their mean gradient, shrunk to the node's own as if
# each had this many more rows. Of several outputs, the one with the largest sum is used.
LEVEL_SMOOTHING = 10.0
# The share of its score that a split keeps at any finite cost, so that such splits stay ranked.
LEAST_KEPT = 1e-3
SET_WORDS = BINS // 64

# Counters of the draws from a node's key. The node tries features in the order
# (start + i * stride) % prime, and each child gets a key of its own. CUTS gives the key that
# draws each feature's cut. The root's key also draws the tree's rows, and its sketch.
LEFT_KEY, RIGHT_KEY, START, STRIDE, ROW_SAMPLE, CUTS, SKETCH = range(7)


def on_device(value: Any, device: torch.device, copy: bool = False) -> Any:
    """A tensor, or a dataclass of tensors, on ``device``. With ``copy``, it shares no memory."""
    if is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value)]
        return replace(value, **{n: on_device(getattr(value, n), device, copy) for n in names})
    if not isinstance(value, Tensor):
        return value
    return value.to(device, copy=True) if copy else moved(value, device)


def in_set(sets: Tensor, number: Tensor, bin_: Tensor) -> Tensor:
    """Whether the bit ``bin_`` is on in the row ``number`` of ``sets``."""
    return (sets[number, bin_ >> 6] >> (bin_ & 63)) & 1 > 0


@dataclass(frozen=True)
class SparseBins:
    """The bins of the values that are not zero, row after row and by rising column."""

    starts: Tensor  # (F, N + 1) int64: where each row's entries start
    columns: Tensor  # (E,) int32
    values: Tensor  # (E,) uint8
    zeros: Tensor  # (F, D) uint8: the bin of every other value

    @cached_property
    def keys(self) -> Tensor:
        """``(fold * N + row) * D + column`` of each entry, which rises."""
        row = torch.repeat_interleave(self.starts.diff().flatten())
        return row * self.zeros.shape[1] + self.columns

    def usable(self, min_leaf: int) -> tuple[Tensor, ...]:
        """The entries of the columns that have enough of them to fill a leaf, in both orders.

        That is ``starts``, ``columns`` and ``values``; then where each column's entries start
        (F, D + 1), and their rows and bins.
        """
        if min_leaf not in self._usable:
            (folds, width), rows = self.zeros.shape, self.starts.shape[1] - 1
            row = torch.repeat_interleave(self.starts.diff().flatten())
            columns = row // rows * width + self.columns
            kept = columns.bincount()[columns] >= min_leaf
            starts = torch.nn.functional.pad(kept.cumsum(0), (1, 0))[self.starts]
            columns, order = columns[kept].sort(stable=True)
            firsts = torch.arange(folds)[:, None] * width + torch.arange(width + 1)
            values, holders = self.values[kept], (row[kept] % rows).int()
            by_column = torch.searchsorted(columns, firsts), holders[order], values[order]
            self._usable[min_leaf] = starts, self.columns[kept], values, *by_column
        return self._usable[min_leaf]

    @cached_property
    def _usable(self) -> dict[int, tuple[Tensor, ...]]:
        return {}


@dataclass(frozen=True)
class Bins:
    """The binned training rows of each fold, padded to one shape."""

    by_row: Tensor  # (F, N, D) uint8, or (F, N, 0) if sparse
    sizes: Tensor  # (F, D) int64: bins in use, the missing one included
    kinds: Tensor  # (F, D) int64
    sparse: SparseBins | None = None
    # (F, D, W) int64, with a bit for each set of features that may meet on a path from the root.
    # A feature has no cuts in a node unless some set holds it and all the features above.
    interactions: Tensor | None = None

    @cached_property
    def set_words(self) -> int:
        """The width of ``Grown.sets``."""
        return SET_WORDS if (self.kinds == CATEGORICAL).any() else 0

    @cached_property
    def is_monotonic(self) -> bool:
        return bool((self.kinds.abs() == 1).any())

    @cached_property
    def offsets(self) -> Tensor:
        """Where each feature's bins start (D + 1,) in a histogram that suits every fold."""
        return torch.nn.functional.pad(self.sizes.amax(0).cumsum(0), (1, 0))

    @cached_property
    def cells(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What a version of the kernels has derived from these bins, for its next call."""
        return {}


@dataclass(frozen=True)
class TreeJobs:
    """What each tree of a batch is to fit, in fixed point.

    A split's score is ``sum((G_left * b - G_right * a) ** 2) / (a * b)``, where ``a`` and ``b``
    are the two sides' Hessian sums plus ``l2``. That ranks splits as the usual gain does,
    without its cancellation. Ties go to the lower feature, then to missing values on the right,
    then to the lower bin. A split on a monotonic feature bounds each side by the mean of the two
    sides' values, and no split may take a child past its bounds.

    With another ``criterion``, the score is ``a + b`` times the rise in ``sum(G * log(G / H))``.
    Gradients are then never negative, and for ENTROPY what they leave of H is one more class.
    """

    gradients: Tensor  # (T, N, K) int64
    hessians: Tensor  # (T, N) int64; zero leaves a row out of the tree
    limits: Tensor  # (T, 8) int64
    keys: Tensor  # (T,) int64: the root's random key
    penalties: Tensor  # (T, 5) float64
    # (F, N) float64. With targets, a node splits until they are all equal, and the Hessians are
    # row weights. Without, it splits while that lowers the loss, and ``Grown.leaves`` is filled.
    targets: Tensor | None = None
    criterion: int = VARIANCE


@dataclass(frozen=True)
class Grown:
    """Trees one after another, each in breadth-first order.

    A row goes left if its bin is at most BIN. LEFT counts from the tree's root, the right child
    follows the left one, and a leaf's FEATURE is -1. For a categorical feature, a row goes left if
    its bin's bit is in the node's set; levels that the node never saw go with the missing values.
    """

    nodes: Tensor  # (M, 6 + K) int64
    sets: Tensor  # (M, 4) int64, or (M, 0) if no feature is categorical
    sizes: Tensor  # (T,) int64: nodes in each tree
    leaves: Tensor  # (T, N) int32: the node, out of M, that each row ends in; or (T, 0)

    def tree_of_nodes(self) -> Tensor:
        return torch.repeat_interleave(self.sizes, output_size=len(self.nodes))


@storable
@dataclass(frozen=True)
class Forest:
    """Fitted trees as flat arrays, laid out like ``Grown``, that read raw values."""

    feature: Tensor  # (M,) int32
    threshold: Tensor  # (M,) float64: a value at or below it goes left
    # (M,) int32: -1, or the row of ``sets`` in which bit ``value + 1`` says to go left.
    # Empty if there are no sets.
    set_number: Tensor
    sets: Tensor  # (S, 4) int64
    missing_left: Tensor  # (M,) bool
    left: Tensor  # (M,) int32
    value: Tensor  # (M, K) or (M, 1) float64
    count: Tensor  # (M,) int32: training rows that reached the node
    cover: Tensor  # (M,) float64: their weight, in any unit; for boosting, their number
    gain: Tensor  # (M,) float64: how much the split lowered the loss
    starts: Tensor  # (T + 1,) int64: each tree's root, then M

    def __len__(self) -> int:
        return len(self.starts) - 1

    def goes_right(self, node: Tensor, value: Tensor) -> Tensor:
        """Which way each ``node`` sends the ``value`` of its feature. They broadcast."""
        right = value > self.threshold[node]
        if len(self.sets):
            number, bin_ = self.set_number[node], (value.nan_to_num(0).long() + 1) & LAST_BIN
            right = right.where(number < 0, ~in_set(self.sets, number.clamp(min=0), bin_))
        return torch.where(value.isnan(), ~self.missing_left[node], right)

    def is_sound(self, width: int, outputs: int) -> bool:
        """Whether every path ends in a leaf within the arrays. The kernels do not check bounds."""
        size = len(self.feature)
        layout = [
            (self.feature, torch.int32, (size,)),
            (self.threshold, torch.float64, (size,)),
            (self.missing_left, torch.bool, (size,)),
            (self.left, torch.int32, (size,)),
            (self.starts, torch.int64, (len(self.starts),)),
            (self.set_number, torch.int32, (size if len(self.sets) else 0,)),
            (self.sets, torch.int64, (len(self.sets), SET_WORDS)),
        ]
        if any(array.dtype != dtype or array.shape != shape for array, dtype, shape in layout):
            return False
        if self.value.dtype != torch.float64 or self.value.shape not in [
            (size, 1),
            (size, outputs),
        ]:
            return False
        if (self.set_number >= len(self.sets)).any() or outputs < 1:
            return False
        sizes = self.starts.diff()
        if self.starts[0] != 0 or self.starts[-1] != size or (sizes < 1).any():
            return False
        child = self.starts[:-1].repeat_interleave(sizes) + self.left
        onward = child > torch.arange(size, device=child.device)
        inside = child + 1 < self.starts[1:].repeat_interleave(sizes)
        return bool(((self.feature < 0) | (onward & inside & (self.feature < width))).all())


@storable
@dataclass(frozen=True)
class Levels:
    """The number that a forest reads for each value of a categorical column."""

    column: int
    values: Tensor  # (L,) float64, sorted
    numbers: Tensor  # (L,) float32
    other: float  # for a missing value or an unseen one
    as_set: bool  # whether the numbers are bits of the forest's sets, or have an order

    def find(self, values: Tensor) -> Tensor:
        """The index of each value among the known ones, or L."""
        values = values.double().contiguous()
        known = moved(self.values, values.device)
        index = torch.searchsorted(known, values).clamp_(max=len(known) - 1)
        return index.masked_fill_(known[index] != values, len(known))

    def read(self, values: Tensor) -> Tensor:
        numbers = torch.nn.functional.pad(self.numbers, (0, 1), value=self.other)
        return moved(numbers, values.device)[self.find(values)]


@dataclass(frozen=True)
class Squares:
    """Half the mean squared error on a fold. Each column has a mean square of 1, or is zero."""

    columns: Matrix  # (D, N); with no ``shares``, the Gram matrix (D, D)
    target: Tensor  # (N,); with no ``shares``, its mean product with each column (D,)
    shares: Tensor | None  # (N,)
    centre: Tensor | None  # (D,) yet to be taken off sparse columns
    scale: Tensor  # (D,) what the input's columns were divided by
    null: float  # the loss with no coefficient
    floor: float  # a change in the objective that is too small to matter

"""The data that every version of the tree kernels reads and writes.

Shapes: F folds, N rows, D features, T trees, M nodes, K outputs.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

BINS = 256
MISSING_BIN = 0
LAST_BIN = BINS - 1

# Columns of ``Grown.nodes``. The K gradient sums start at GRADIENT.
FEATURE, BIN, MISSING_LEFT, LEFT, COUNT, HESSIAN, GRADIENT = range(7)

# Columns of ``TreeJobs.limits``. WIDTH is the fold's own number of features, DRAWN how many of
# them a node tries, and PRIME the least prime that is at least WIDTH.
FOLD, MAX_DEPTH, MIN_LEAF, MIN_SPLIT, WIDTH, DRAWN, PRIME = range(7)

# Counters of the draws from a node's key. The node tries features in the order
# (start + i * stride) % prime, and each child gets a key of its own.
LEFT_KEY, RIGHT_KEY, START, STRIDE = range(4)


@dataclass(frozen=True)
class Bins:
    """The binned training rows of each fold, padded to one shape."""

    by_row: Tensor  # (F, N, D) uint8
    sizes: Tensor  # (F, D) int64: bins in use, the missing one included

    @cached_property
    def by_column(self) -> Tensor:
        """The same bins as (F, D, N)."""
        return torch.stack([fold.T.contiguous() for fold in self.by_row])


@dataclass(frozen=True)
class TreeJobs:
    """What each tree of a batch is to fit, in fixed point.

    A split's score is ``sum((G_left * b - G_right * a) ** 2) / (a * b)``, where ``a`` and ``b``
    are the two sides' Hessian sums plus ``l2``. That ranks splits as the usual gain does,
    without its cancellation. Ties go to the lower feature, then to missing values on the right,
    then to the lower bin.
    """

    gradients: Tensor  # (T, N, K) int64
    hessians: Tensor  # (T, N) int64; zero leaves a row out of the tree
    limits: Tensor  # (T, 7) int64
    keys: Tensor  # (T,) int64: the root's random key
    l2: Tensor  # (T,) float64, in the units of the Hessians
    min_hessian: Tensor  # (T,) float64, likewise
    # (F, N) float64. With targets, a node splits until they are all equal, and the Hessians are
    # row weights. Without, it splits while that lowers the loss, and ``Grown.leaves`` is filled.
    targets: Tensor | None = None


@dataclass(frozen=True)
class Grown:
    """Trees one after another, each in breadth-first order.

    A row goes left if its bin is at most BIN. LEFT counts from the tree's root, the right child
    follows the left one, and a leaf's FEATURE is -1.
    """

    nodes: Tensor  # (M, 6 + K) int64
    sizes: Tensor  # (T,) int64: nodes in each tree
    leaves: Tensor  # (T, N) int64: the node, out of M, that each row ends in; or (T, 0)


@dataclass(frozen=True)
class Forest:
    """Fitted trees as flat arrays, laid out like ``Grown``, that read raw values."""

    feature: Tensor  # (M,) int32
    threshold: Tensor  # (M,) float64: a value at or below it goes left
    missing_left: Tensor  # (M,) bool
    left: Tensor  # (M,) int32
    value: Tensor  # (M, K) or (M, 1) float64
    count: Tensor  # (M,) int32: training rows that reached the node
    gain: Tensor  # (M,) float32: the split's gain, as a share of the largest
    starts: Tensor  # (T + 1,) int64: each tree's root, then M

    def __len__(self) -> int:
        return len(self.starts) - 1

    def is_sound(self, width: int, outputs: int) -> bool:
        """Whether every path ends in a leaf within the arrays. The kernels do not check bounds."""
        size = len(self.feature)
        layout = [
            (self.feature, torch.int32, (size,)),
            (self.threshold, torch.float64, (size,)),
            (self.missing_left, torch.bool, (size,)),
            (self.left, torch.int32, (size,)),
            (self.starts, torch.int64, (len(self.starts),)),
        ]
        if any(array.dtype != dtype or array.shape != shape for array, dtype, shape in layout):
            return False
        if self.value.dtype != torch.float64 or self.value.shape not in [
            (size, 1),
            (size, outputs),
        ]:
            return False
        sizes = self.starts.diff()
        if self.starts[0] != 0 or self.starts[-1] != size or (sizes < 1).any():
            return False
        child = self.starts[:-1].repeat_interleave(sizes) + self.left
        onward = child > torch.arange(size, device=child.device)
        inside = child + 1 < self.starts[1:].repeat_interleave(sizes)
        return bool(((self.feature < 0) | (onward & inside & (self.feature < width))).all())

"""The data that rounds of boosting read and write.

Shapes: A boosters, R rounds, T trees in a booster's round, K outputs, N rows, V validation rows,
Y targets, which are one or K.
A round has a tree for each output, or one tree with all K values in each leaf. Such a tree splits
on a sketch: the outputs are dealt at random into a few sums, each output with a random sign.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchml.core.random import draw
from torchml.core.tensors import to_tensor
from torchml.ops.layout import SKETCH

# The losses that a kernel knows. An output's parameter is the power of TWEEDIE, the level of
# QUANTILE, or the delta of HUBER, where 0 stands for twice each round's median residual. For
# HUBER_AT_QUANTILE it is the level of the residuals' sizes that gives each round's delta.
SQUARED, LOGISTIC, SOFTMAX, TWEEDIE, QUANTILE, HUBER, HUBER_AT_QUANTILE = range(7)

GRADIENT_BITS = 52  # so that float64 holds any sum exactly
# The share of the gain that a category's levels bring by chance which counts against its split.
LEVEL_SHARE = 0.5
# With the Hessian they fill one vector of four words. Seven gained little, and took longer.
SKETCH_WIDTH = 3


@dataclass(frozen=True)
class RoundLoss:
    """A built-in loss. Its class in ``losses`` defines the arithmetic."""

    kind: int
    parameters: tuple[float, ...]  # (K,)
    longest_step: float  # of a leaf, before the learning rate


@dataclass(frozen=True)
class ActiveBoosters:
    """The A boosters that still run."""

    number: Tensor  # (A,) its index among all boosters
    first_row: Tensor  # (A, 1) the number of this process's first row
    raw: Tensor  # (A, K, N)
    target: Tensor  # (A, Y, N)
    weights: Tensor  # (A, N) zero for validation rows and padding; bytes, if the rest are 1
    validation: Tensor  # (A, V) the rows whose scores are kept after each round
    validation_weights: Tensor  # (A, V) summing to 1 over those that are held out
    limits: Tensor  # (A, 8)
    hessian_bits: Tensor  # (A, 1)
    learning_rate: Tensor  # (A, 1)
    l2: Tensor  # (A, 1)
    subsample: Tensor  # (A, 1)
    least_hessian: Tensor  # (A, 1)
    cut_cost: Tensor  # (A, 1) in units of the gain that a cut brings by chance
    min_gain: Tensor  # (A, 1) of a split, as gradient ** 2 / Hessian

    def __getitem__(self, kept: list[int]) -> "ActiveBoosters":
        at = to_tensor(kept, self.number.device, torch.int64)
        return ActiveBoosters(**{name: values[at] for name, values in vars(self).items()})


@dataclass(frozen=True)
class RoundDraws:
    """The random choices of R rounds, which all boosters share."""

    keys: Tensor  # (R, T) of the trees
    sums: Tensor  # (R, K // T) the sum of the sketch that each of a tree's outputs goes to
    signs: Tensor  # (R, K // T)
    width: int  # the sums in the sketch

    @classmethod
    def create(
        cls, seed: int, rounds: range, trees: int, outputs: int, device: torch.device
    ) -> "RoundDraws":
        keys = draw(seed, np.arange(rounds.start * trees, rounds.stop * trees)).reshape(-1, trees)
        sums, signs, width = np.zeros_like(keys[:, :1]), np.ones_like(keys[:, :1]), 1
        if trees < outputs:
            bits, width = draw(draw(keys, SKETCH), np.arange(outputs)), min(outputs, SKETCH_WIDTH)
            sums, signs = bits.argsort(kind="stable") % width, 1 - 2 * (bits & 1)
        return cls(
            to_tensor(keys, device), to_tensor(sums, device), to_tensor(signs, device), width
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rounds: slice) -> "RoundDraws":
        return RoundDraws(self.keys[rounds], self.sums[rounds], self.signs[rounds], self.width)


@dataclass(frozen=True)
class GrownRounds:
    """The trees of some rounds, booster by booster and round by round, with M nodes in all."""

    nodes: Tensor  # (M, 5) int32: the columns of ``Grown.nodes`` up to the count
    sets: Tensor  # (M, 4 or 0)
    value: Tensor  # (M, K // T); with several values, zero but in the leaves
    loss_reduction: Tensor  # (M,) how much a leaf here would lower the loss of the sketch
    sizes: Tensor  # (A * R * T,)
    staged: Tensor  # (R, A, K, V) the raw scores of the validation rows after each round

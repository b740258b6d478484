"""The hot kernels. This module alone chooses between their versions.

``plain`` defines each op in torch and runs on any device. ``cpu`` holds the fused versions,
which give the same bits. ``TORCHML_KERNELS=torch`` forces the plain ones.
"""

import os
from importlib import import_module
from types import ModuleType

from torch import Tensor

from torchml.core.errors import check_choice
from torchml.ops.layout import Bins, Forest, Grown, TreeJobs


def _kernels(tensor: Tensor) -> ModuleType:
    choice = os.environ.get("TORCHML_KERNELS") or "auto"
    check_choice("TORCHML_KERNELS", choice, ("auto", "torch"))
    fused = choice == "auto" and tensor.device.type == "cpu"
    return import_module("torchml.ops.cpu" if fused else "torchml.ops.plain")


def sort_columns(features: Tensor) -> Tensor:
    """Each column of ``features`` (N, D) as a sorted row of (D, N), with NaN last."""
    return _kernels(features).sort_columns(features)


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    """The uint8 bin (N, D) of each value: 0 for NaN, else 1 + the ``edges`` (D, 256) below it."""
    return _kernels(features).bin_values(features, edges)


def weighted_magnitude(values: Tensor, weights: Tensor) -> Tensor:
    """The sum (T, K) of ``abs(values)`` (T, K, N) times ``weights`` (T, N), in any order."""
    return _kernels(values).weighted_magnitude(values, weights)


def to_fixed_point(values: Tensor, weights: Tensor, scale: Tensor, least: int) -> Tensor:
    """``round(round(values * scale) * weights)`` as int64. ``values`` is overwritten.

    If ``least`` is 1, so is the result for every row that has a weight.
    """
    return _kernels(values).to_fixed_point(values, weights, scale, least)


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    """Grow every tree of a batch to its limits."""
    return _kernels(bins.by_row).grow_trees(bins, jobs)


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    """Add to ``totals`` (N, K) the leaf that each row reaches in each of ``trees``, in order.

    Trees with one value per leaf take turns among the K outputs.
    """
    _kernels(features).add_leaves(features, forest, trees, totals)

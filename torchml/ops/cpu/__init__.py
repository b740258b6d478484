"""The ops as fused, threaded Numba kernels, compiled at first use and cached on disk."""

from torchml.ops.cpu.binning import bin_values, sort_columns
from torchml.ops.cpu.fixed_point import to_fixed_point, weighted_magnitude
from torchml.ops.cpu.grower import grow_trees
from torchml.ops.cpu.predictor import add_leaves

__all__ = [
    "add_leaves",
    "bin_values",
    "grow_trees",
    "sort_columns",
    "to_fixed_point",
    "weighted_magnitude",
]

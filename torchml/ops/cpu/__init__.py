"""The ops as fused, threaded Numba kernels, compiled at first use and cached on disk."""

from torchml.ops.cpu.binning import bin_values, sort_columns
from torchml.ops.cpu.boosting import FusedRounds
from torchml.ops.cpu.bootstrap import bootstrap
from torchml.ops.cpu.centres import reassign, squared_distances
from torchml.ops.cpu.exponential import exponentiate
from torchml.ops.cpu.fixed_point import to_fixed_point, weighted_magnitude
from torchml.ops.cpu.grower import grow_trees
from torchml.ops.cpu.neighbors import nearest
from torchml.ops.cpu.paths import follow_paths
from torchml.ops.cpu.predictor import add_leaves
from torchml.ops.cpu.preparing import prepare
from torchml.ops.cpu.products import add_rows, multiply_sparse

__all__ = [
    "FusedRounds",
    "add_leaves",
    "add_rows",
    "bin_values",
    "bootstrap",
    "exponentiate",
    "follow_paths",
    "grow_trees",
    "multiply_sparse",
    "nearest",
    "prepare",
    "reassign",
    "sort_columns",
    "squared_distances",
    "to_fixed_point",
    "weighted_magnitude",
]

"""The reference implementations, in plain torch. They define each op, and run on any device."""

from torchml.ops.plain.binning import bin_values, sort_columns
from torchml.ops.plain.bootstrap import bootstrap
from torchml.ops.plain.centres import reassign, squared_distances
from torchml.ops.plain.exponential import exponentiate
from torchml.ops.plain.fixed_point import to_fixed_point, weighted_magnitude
from torchml.ops.plain.grower import grow_trees
from torchml.ops.plain.neighbors import nearest
from torchml.ops.plain.predictor import add_leaves
from torchml.ops.plain.products import add_rows, multiply_sparse

__all__ = [
    "add_leaves",
    "add_rows",
    "bin_values",
    "bootstrap",
    "exponentiate",
    "grow_trees",
    "multiply_sparse",
    "nearest",
    "reassign",
    "sort_columns",
    "squared_distances",
    "to_fixed_point",
    "weighted_magnitude",
]

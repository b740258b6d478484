"""The ops in plain torch: their definition, and the version for any device."""

from torchml.ops.plain.binning import bin_values, sort_columns
from torchml.ops.plain.fixed_point import to_fixed_point, weighted_magnitude
from torchml.ops.plain.grower import grow_trees
from torchml.ops.plain.predictor import add_leaves

__all__ = [
    "add_leaves",
    "bin_values",
    "grow_trees",
    "sort_columns",
    "to_fixed_point",
    "weighted_magnitude",
]

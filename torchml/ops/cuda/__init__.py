"""The ops as fused CUDA kernels, compiled by NVRTC at first use and cached on disk.

Those that torch already does in a few launches have no kernel of their own.
"""

from torchml.ops.cuda.binning import bin_values
from torchml.ops.cuda.boosting import FusedRounds
from torchml.ops.cuda.distances import manhattan_distances
from torchml.ops.cuda.exponential import exponentiate
from torchml.ops.cuda.grower import grow_trees
from torchml.ops.cuda.paths import follow_paths
from torchml.ops.cuda.predictor import add_leaves

__all__ = [
    "FusedRounds",
    "add_leaves",
    "bin_values",
    "exponentiate",
    "follow_paths",
    "grow_trees",
    "manhattan_distances",
]

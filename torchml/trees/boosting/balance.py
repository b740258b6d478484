"""Making a model with a log link predict the right total.

The gamma and Tweedie losses weigh a row's error by a power of its prediction, so even their
minimum misses the total, and shrunken steps average logarithms, which falls short of the mean.
"""

from dataclasses import replace

from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import stable_sum
from torchml.ops.layout import on_device
from torchml.trees.batch import Ensemble
from torchml.trees.binning.bins import BinnedFold
from torchml.trees.boosting.training import TrainingSet
from torchml.trees.nodes import Trees
from torchml.trees.predictor import add_trees


def balanced(
    ensemble: Ensemble, trees: Trees, binned: BinnedFold, rows: Rows, trained: TrainingSet,
    raw: Tensor,
) -> Ensemble:  # fmt: skip
    """``ensemble`` with the baselines at which the rows that it learned from get their total.

    ``raw`` (N, K) has their scores before its first tree, and is overwritten.
    """
    weights = trained.weights.index_fill(0, trained.validation, 0)
    total = stable_sum(rows.target.reshape(raw.shape).T * weights)
    indices = ensemble.indices[: max(ensemble.lengths.values(), default=0)]
    forest = on_device(trees.forest(indices, binned.edges, explained=False), raw.device)
    baselines, added = {}, 0
    for candidate, length in ensemble.lengths.items():
        for part in slices(len(rows), 8 * rows.stored_width, 16 * tile_bytes(raw.device)):
            add_trees(binned.as_trained(rows, part), forest, range(added, length), raw[part])
        ratio = total / stable_sum(raw.T.exp().mul_(weights))
        baselines[candidate] = ensemble.baseline + ratio.log().nan_to_num(0, 0, 0)
        added = length
    return replace(ensemble, balanced=baselines)

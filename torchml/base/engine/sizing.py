"""The one rule for how many folds and candidates are in memory together.

The prepared folds in hand stay within a budget, and so does each batch that is fitted on them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from torchml.base.engine.folds import Fold
from torchml.base.estimators.batch import prefix_groups
from torchml.base.estimators.model import Model
from torchml.core.devices import slices

_BYTES_PER_PREDICTION = 32  # with the temporaries of scoring it


def has_room(held: int, last: Fold, models: Iterable[Model], budget: int) -> bool:
    """Whether one more fold like the ``last`` fits beside the ``held`` ones."""
    shape = last.train.count, last.train.stored_width
    return (held + 1) * (max(own._fold_bytes(*shape) for own in models) + last.own_bytes) <= budget


def batches(
    folds: Sequence[Fold], candidates: Sequence[Model], scores_train: bool, budget: int,
    joins_folds: bool = False,
) -> Iterator[tuple[slice, list[int]]]:  # fmt: skip
    """Cut folds by candidates into those to fit together. ``joins_folds`` cuts only candidates."""
    rows, width = max(f.train.count for f in folds), max(f.train.width for f in folds)
    classes = folds[0].train.class_count
    outputs = classes if classes > 2 else math.prod(folds[0].train.target.shape[1:])
    scored = max(rows * scores_train, *(len(fold.test or ()) for fold in folds))
    groups = prefix_groups(candidates)
    fitting = max(candidates[group[-1]]._fit_bytes(rows, width, outputs) for group in groups)
    predicting = _BYTES_PER_PREDICTION * scored * outputs * max(map(len, groups))
    for some in slices(len(groups), fitting * len(folds) ** joins_folds + predicting, budget):
        chosen = [index for group in groups[some] for index in group]
        cuts = slices(len(folds), fitting * len(groups[some]), budget)
        for some_folds in [slice(None)] if joins_folds else cuts:
            yield some_folds, chosen

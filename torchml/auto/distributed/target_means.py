"""Target means from the training rows of all shares, in place of those from the sample.

The rows of one level, inner fold and class are summed into one weighted row. An ordinary
``TargetEncoder`` learns from those what it would from the rows themselves.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torchml.auto.distributed.rows import SharedRows
from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.data.inputs import take
from torchml.base.engine import Dataset
from torchml.core import processes
from torchml.core.random import draw, resolve_seed
from torchml.core.sparse import dense
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.compose.blocks import Block
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.target import USUAL_FOLDS, TargetEncoder
from torchml.table.schema import Schema

_LARGEST_SUM = 2.0**62  # sums are of integers, so that no order of adding changes them


@dataclass(frozen=True)
class CrossFitted:
    """The target means that training rows get: each from the rows of the other inner folds."""

    outputs: slice  # where they are among the features
    folds: np.ndarray  # the inner fold of each row of the sample, and so of its matches
    tables: dict[int, Tensor]  # by column, each (slots, folds, K)

    def of(self, cells: DeviceTable, matches: np.ndarray) -> Tensor:
        folds = to_tensor(self.folds[matches], cells.values.device)
        return torch.cat([own[cells.slots(i)[0], folds] for i, own in self.tables.items()], 1)

    def put(self, features: Tensor, cells: DeviceTable, matches: np.ndarray) -> None:
        features[:, self.outputs] = self.of(cells, matches).to(features)


def refit_target_means(
    encoder: TableEncoder, rows: SharedRows, dataset: Dataset, sampled: np.ndarray
) -> CrossFitted:
    """Give an ``encoder`` that was fitted on the rows ``sampled`` the means of their matches."""
    state, device = encoder.state_, dataset.X.values.device
    assert state.schema is not None
    (old,) = (block for block in state.blocks if isinstance(block.encoder, TargetEncoder))
    first = list(encoder.get_feature_names_out()).index(old.names(state.schema.names)[0])
    key, folds = resolve_seed(encoder.random_state), np.zeros(len(dataset), np.int64)
    groups = dataset.groups or rows.copies
    folds[sampled] = (
        groups[sampled].folds(key, USUAL_FOLDS) if groups else draw(key, sampled) % USUAL_FOLDS
    )
    blocks, tables = [], {}
    for index, sums in _sums(rows, dataset, sampled, folds, old.indices).items():
        own = TargetEncoder(cv=USUAL_FOLDS, random_state=key, device=encoder.device)
        schema = Schema((rows.schema.columns[index],), named=True)
        tables[index] = _fit_on_sums(own, sums, schema, dataset, sampled)
        blocks.append(Block(own, [index], tables[index].shape[2]))
    means = CrossFitted(slice(first, first + old.width), folds, tables)
    if old.mean is not None:
        weights = dataset.vectors(device)[1][to_tensor(sampled, device)]
        whole = old.standardised(means.of(dataset.X[sampled], sampled), weights, len(blocks))
        assert whole.mean is not None and whole.scale is not None
        parts = zip(
            blocks, whole.mean.chunk(len(blocks)), whole.scale.chunk(len(blocks)), strict=True
        )
        blocks = [
            replace(block, mean=mean.clone(), scale=scale.clone()) for block, mean, scale in parts
        ]
        for block, (index, table) in zip(blocks, tables.items(), strict=True):
            tables[index] = dense(block.scaled(table.flatten(0, 1))).view_as(table)
    encoder.state_ = replace(
        state,
        schema=state.schema.with_columns({i: rows.schema.columns[i] for i in old.indices}),
        blocks=[new for block in state.blocks for new in (blocks if block is old else [block])],
    )
    return means


def _sums(
    rows: SharedRows, dataset: Dataset, sampled: np.ndarray, folds: np.ndarray, indices: list[int]
) -> dict[int, np.ndarray]:
    """By column (slots, folds, ·): each class's weight, or the weight and the weighted target."""
    assert dataset.target is not None
    classes = dataset.target.class_count

    def terms(target: np.ndarray, weights: np.ndarray) -> Tensor:
        parts = target[:, None] == np.arange(classes) if classes else target[:, None] ** [0, 1]
        return torch.from_numpy(weights[:, None] * parts)

    largest = torch.zeros(classes or 2, dtype=torch.float64)
    for _, target, weights, _ in rows.matching(sampled):
        largest = largest.maximum(terms(target, weights).abs().amax(0))
    sizes = {index: FIRST_LEVEL + len(rows.schema.columns[index].levels) for index in indices}
    sums = {
        i: torch.zeros(n * USUAL_FOLDS, len(largest), dtype=torch.int64) for i, n in sizes.items()
    }
    with processes.together():
        largest = processes.greatest(largest)
        unit = largest.where(largest > 0, 1) * rows.count(sampled) / _LARGEST_SUM
        for cells, target, weights, matches in rows.matching(sampled):
            units = (terms(target, weights) / unit).round().long()
            for index, own in sums.items():
                slots = cells.slots(index)[0]
                own.index_add_(0, slots * USUAL_FOLDS + torch.from_numpy(folds[matches]), units)
        return {
            index: (processes.total(own) * unit).view(sizes[index], USUAL_FOLDS, -1).numpy()
            for index, own in sums.items()
        }


def _fit_on_sums(
    encoder: TargetEncoder, sums: np.ndarray, schema: Schema, dataset: Dataset, sampled: np.ndarray
) -> Tensor:
    """Fit ``encoder`` on one column's ``sums``. Returns the cross-fitted (slots, folds, K)."""
    assert dataset.target is not None
    if dataset.target.class_count:  # the encoder has outputs only for those that the sample holds
        held, firsts = np.unique(dataset.target.values[sampled], return_index=True)
        weights = sums[:, :, held.astype(int)]
        slots, folds, classes = weights.nonzero()
        y, weights = take(dataset.y, sampled[firsts][classes]), weights[slots, folds, classes]
    else:
        slots, folds = sums[:, :, 0].nonzero()
        weights = sums[slots, folds, 0]
        y = sums[slots, folds, 1] / weights
    device = dataset.X.values.device
    codes = np.where(slots == MISSING_SLOT, np.nan, slots - FIRST_LEVEL)
    encoder.set_params(target_type="multiclass" if dataset.target.class_count else "continuous")
    cells = DeviceTable(to_tensor(codes[:, None], device), schema)
    found = encoder.fit_transform(cells, y, weights, folds)
    found = to_numpy(found.values if isinstance(found, DeviceTable) else found)
    table = np.full((*sums.shape[:2], found.shape[1]), to_numpy(encoder.target_mean_))
    table[slots, folds] = found
    return to_tensor(table, device)

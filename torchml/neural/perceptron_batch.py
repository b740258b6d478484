"""Perceptrons on several folds and with several settings, as the members of one trainer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.random import centred_uniform, draw
from torchml.core.sparse import stored
from torchml.core.tensors import stack_padded, to_tensor
from torchml.losses import default_loss
from torchml.neural.adam import Update
from torchml.neural.member_rows import MemberRows
from torchml.neural.network import Network
from torchml.neural.training import Architecture, Trainer, TrainingPlan
from torchml.neural.training_data import TrainingData

_AVERAGED = 0.1  # the share of the steps whose weights are averaged
_INITIAL_WEIGHTS = 2**31  # their counter of the key; epochs use the lower ones


@dataclass(frozen=True)
class BatchPlan:
    """What all perceptrons of a batch share."""

    activation: str
    steps: int  # in an epoch
    key: int
    descent: dict[str, Any]  # further fields of the ``TrainingPlan``


class _Perceptrons(Architecture):
    """Networks like ``template``, whose rows are made dense and standardised as they are read.

    The rows of the folds are numbered one after another, from ``starts``.
    """

    def __init__(self, template: Network, folds: Sequence[TrainingData], starts: list[int]) -> None:
        self._template, self._folds, self._starts = template, folds, starts
        self._in_fold, self.widest = len(template.layers[0]) // len(folds), template.widest

    def read(self, rows: Tensor, members: list[int]) -> Iterator[Tensor]:
        like, folds = self._template.layers[0], [member // self._in_fold for member in members]
        size, width = rows.shape[2], like.shape[1]
        for some in slices(len(rows), 8 * len(members) * size * width, tile_bytes(like.device)):
            blocks = {}
            for fold in dict.fromkeys(folds):  # whose members all go through the same rows
                data, at = self._folds[fold], rows[some, folds.index(fold)] - self._starts[fold]
                blocks[fold] = like.new_zeros(at.numel(), width)
                data.fill(at.flatten(), blocks[fold][:, : data.rows.width])
            yield from torch.stack([blocks[fold].view(-1, size, width) for fold in folds], 1)

    def forward(self, parts: Sequence[Tensor], inputs: Tensor, step: int | None) -> Tensor:
        return self._template.with_parts(parts).through_layers(inputs)


def perceptron_trainer(
    folds: Sequence[TrainingData], initial: Sequence[list[Tensor]], plan: BatchPlan,
    penalties: Tensor, rates: Tensor,
) -> Trainer:  # fmt: skip
    """For H networks on each of F folds, fold after fold. ``penalties`` and ``rates`` are (F * H,).

    Each fold starts from its ``initial`` parts. Folds are padded to one width with columns of
    zeros, and train in the features' precision.
    """
    fold_of = [n for n in range(len(folds)) for _ in range(len(rates) // len(folds))]
    dtype, depth = stored(folds[0].rows.source).dtype, len(initial[0]) // 2
    at = to_tensor(fold_of, rates.device)
    parts = [stack_padded(own)[at].to(dtype) for own in zip(*initial, strict=True)]
    starts = [0, *accumulate(len(data.rows) for data in folds)]
    weights = torch.cat([data.rows.weights for data in folds])

    def by_member(indices: list[Tensor]) -> MemberRows:
        numbered = [own + start for own, start in zip(indices, starts, strict=False)]
        return MemberRows.of(numbered, weights, dtype).select(fold_of)

    training = TrainingPlan(
        target=torch.cat([data.target for data in folds]).to(dtype),
        classes=folds[0].rows.class_count,
        training=by_member([data.training for data in folds]),
        validation=by_member([d.validation for d in folds]) if len(folds[0].validation) else None,
        steps=plan.steps,
        key=plan.key,
        averaged=_AVERAGED,
        **plan.descent,
    )
    rates, penalties = rates[:, None, None], penalties[:, None, None]
    updates = [Update(rates, penalties)] * depth + [Update(rates)] * depth
    template = Network([], parts[:depth], parts[depth:], plan.activation)
    return Trainer(_Perceptrons(template, folds, starts), parts, updates, training)


def random_parts(data: TrainingData, hidden: tuple[int, ...], key: int) -> list[Tensor]:
    """Random layers and biases, that depend on nothing but the seed and this fold."""
    rows, key = data.rows, draw(key, _INITIAL_WEIGHTS)
    last = data.target.new_zeros(data.target.shape[1])
    if rows.class_count:
        last = default_loss(rows.class_count).baseline(rows.target, rows.weights)
    layers, biases = [], []
    for depth, shape in enumerate(pairwise([rows.width, *hidden, len(last)])):
        values = centred_uniform(draw(key, depth), (shape[0] + 1, shape[1]), last.device)
        values *= (2 / sum(shape)) ** 0.5
        layers.append(values[1:])
        biases.append(values[:1])
    layers[0] = layers[0] * (data.factor > 0)[:, None]
    return [*layers, *biases[:-1], last.float()[None]]

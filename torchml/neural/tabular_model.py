"""What the tabular networks share: their state, their options, and training a batch of them."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.columns import categorical_columns
from torchml.base.estimators.grouped import GroupedModel
from torchml.base.estimators.modules import copied
from torchml.base.estimators.state import Learned, State, fitted_state, state_of
from torchml.base.estimators.table import count_or, device_table_for
from torchml.core.devices import DeviceLike, resolve_device, tile_bytes
from torchml.core.errors import check_choice, check_integer, check_number
from torchml.core.progress import Steps, rescaled
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.sparse import Matrix, dense, dense_tiles
from torchml.core.tensors import to_tensor
from torchml.losses import default_loss
from torchml.neural.early_stopping import EarlyStopping, History, train_until_stopped
from torchml.neural.network import hidden_sizes, passes_of
from torchml.neural.tabular_batch import TabularBatch, TabularPlan
from torchml.neural.tabular_data import VALIDATION_SHARE, FoldData, validation_sets
from torchml.neural.tabular_layout import BINS, TabularLayout
from torchml.neural.tabular_network import TabularNetwork
from torchml.neural.training import member_bytes

# The width of the vectors for up to so many columns. Narrowing them bounds a wide table's work.
_LEVEL_WIDTHS = {32: 8, 64: 4, math.inf: 2}
_NUMBER_WIDTHS = {16: 8, 32: 4, 128: 2, math.inf: 0}
# By whether the target is classes. A fit of numbers loses detail to SiLU and to dropout.
_ACTIVATION, _DROPOUT = {True: "silu", False: "relu"}, {True: 0.2, False: 0.0}
# Pairs of members share their validation rows, since an ensemble gains from more passes than one.
_POOLED = 2
# "auto" takes this many times the root of the rows as a batch, rounded to a power of two.
_BATCH_PER_ROOT, _MOST_BATCH_ROWS = 2.5, 1024
# "auto" makes this many passes at most, and on a long table no more than go through so many rows.
_MOST_EPOCHS, _MOST_ROWS_SEEN, _LEAST_EPOCHS = 100, 3_000_000, 5
_FOLD_BYTES_PER_CELL = 20  # the inputs alone and among all folds', and the sort for the quantiles


@fitted_state
class TabularNetState(State):
    """The members, and how their training went."""

    network: TabularNetwork
    n_iter: int
    loss_curve: list[float]
    validation_scores: list[float] | None

    def is_sound(self) -> bool:
        return self.network.is_sound(self.n_features_in, self.class_count)


@dataclass(frozen=True)
class FittedTabularNets(FittedBatch):
    """The ensembles of a batch. Both mappings go by fold, and then by candidate."""

    networks: Mapping[int, Sequence[TabularNetwork]]
    histories: Mapping[int, Sequence[History]]
    class_count: int

    def predict(self, fold: int, features: Matrix) -> Tensor:
        own = self.networks[fold]
        return torch.stack([_predictions(network, features, self.class_count) for network in own])

    def state(self, fold: int, candidate: int) -> TabularNetState:
        history = self.histories[fold][candidate]
        return TabularNetState(
            network=self.networks[fold][candidate],
            n_iter=history.kept_epoch + 1,
            loss_curve=list(history.losses),
            validation_scores=list(history.scores) or None,
        )

    def found(self, candidate: int) -> dict[str, Any]:
        return {"max_iter": self.histories[0][candidate].kept_epoch + 1, "early_stopping": False}


def _predictions(network: TabularNetwork, features: Matrix, classes: int) -> Tensor:
    raw = network.outputs((tile for _, tile in dense_tiles(features)), features.device)
    return default_loss(classes).link(raw.T).T


class TabularNet(GroupedModel):
    """An ensemble of networks that takes a raw table."""

    _takes_text = _takes_missing = _takes_sparse = True
    _batched: ClassVar[tuple[str, ...]] = ("learning_rate", "weight_decay")
    state_: TabularNetState
    n_iter_ = Learned[int]()
    loss_curve_ = Learned[list[float]]()
    validation_scores_ = Learned[list[float] | None](nullable=True)

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (128, 128, 128),
        *,
        activation: str = "auto",
        n_members: int = 8,
        embedding_size: int | str = "auto",
        categorical_features: Any = None,
        learning_rate: float = 0.05,
        weight_decay: float = 0.02,
        dropout: float | str = "auto",
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool = True,
        n_iter_no_change: int = 10,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    hidden_layer_sizes: Any
    activation: str
    n_members: int
    embedding_size: Any
    categorical_features: Any
    learning_rate: float
    weight_decay: float
    dropout: Any
    batch_size: Any
    max_iter: Any
    early_stopping: bool
    n_iter_no_change: int
    random_state: RandomState

    def to_module(self) -> nn.Module:
        """A trainable copy that gives what ``predict`` does or, for classes, logits.

        It takes a tensor (N, columns), and its ``features(X)`` makes that of a raw table.
        """
        self._check_fitted()
        return TabularModule(self)

    def _takes_infinity(self) -> bool:
        return True

    def _check_options(self) -> None:
        hidden_sizes(self.hidden_layer_sizes)
        check_choice("activation", self.activation, ("auto", "relu", "silu"))
        check_integer("n_members", self.n_members, 1)
        for name in ("embedding_size", "batch_size", "max_iter"):
            if getattr(self, name) != "auto":
                check_integer(f"{name}, unless it is 'auto',", getattr(self, name), 1)
        check_number("learning_rate", self.learning_rate, 0, 1, ends="(]")
        check_number("weight_decay", self.weight_decay, 0, 1, ends="[]")
        if self.dropout != "auto":
            check_number("dropout, unless it is 'auto',", self.dropout, 0, 1)
        check_choice("early_stopping", self.early_stopping, (True, False))
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        # Only the options tell which columns are categories, before the table is read.
        named = self.categorical_features
        levels = min(width, len(named)) if isinstance(named, list | tuple) else 0
        numbers, level_width = width - levels, _width(_LEVEL_WIDTHS, levels)
        number_width = _width(_NUMBER_WIDTHS, numbers)
        inputs = numbers * (1 + number_width) + levels * int(
            count_or(self.embedding_size, level_width)
        )
        sizes, ramps = [inputs, *hidden_sizes(self.hidden_layer_sizes), outputs], BINS * numbers
        weights = ramps * number_width + sum((n + 1) * size for n, size in pairwise(sizes))
        batch, tile = -(-rows // self._steps(rows)), tile_bytes(resolve_device(self.device))
        # A step's ramps are freed before those of the validation rows, which come in tiles.
        ramp_bytes = 4 * ramps * bool(number_width)
        of_ramps = max(ramp_bytes * batch, min(int(ramp_bytes * rows * VALIDATION_SHARE), tile))
        return self.n_members * (member_bytes(weights, sum(sizes), rows, batch, 4) + of_ramps)

    def _fold_bytes(self, rows: int, width: int) -> int:
        return _FOLD_BYTES_PER_CELL * rows * width

    def _passes(self, rows: int, width: int) -> float:
        epochs = count_or(self.max_iter, _MOST_EPOCHS)
        return epochs * count_or(self.n_members, 1) * passes_of(self.hidden_layer_sizes)

    def _passes_to_apply(self) -> float:
        return len(self.state_.network.curves) * passes_of(self.hidden_layer_sizes)

    def _steps(self, rows: int) -> int:
        """The batches in an epoch. With "auto", folds of about one size have equally many."""
        if self.batch_size != "auto":
            return -(-rows // int(self.batch_size))
        size = min(_MOST_BATCH_ROWS, _BATCH_PER_ROOT * rows**0.5)
        return 2 ** max(0, round(math.log2(rows / size)))

    def _epochs(self, rows: int) -> int:
        if self.max_iter != "auto":
            return int(self.max_iter)
        seen = _MOST_ROWS_SEEN // 2 ** round(math.log2(rows))
        return min(_MOST_EPOCHS, max(_LEAST_EPOCHS, seen))

    def _pooled(self) -> int:
        """How many members in a row validate on the same rows of their own fold."""
        return _POOLED if self.n_members % _POOLED == 0 else 1

    def _fold_data(self, rows: Rows, held_out: Rows | None, key: int) -> FoldData:
        categorical, embeds_all = (
            categorical_columns(self.categorical_features, rows),
            self.embedding_size != "auto",
        )
        layout = rows.remember(
            ("tabular layout", categorical, embeds_all),
            lambda: TabularLayout.learn(
                dense(rows.features()), rows.weights, categorical, embeds_all
            ),
        )
        validation = []
        if held_out is not None:
            first, device = len(rows), rows.target.device
            validation = [torch.arange(first, first + len(held_out), device=device)]
            validation *= self.n_members
        elif self.early_stopping:
            sets = validation_sets(rows, self.n_members // self._pooled(), key)
            validation = [own for own in sets for _ in range(self._pooled())]
        return FoldData.of(rows, held_out, layout, validation)

    def _plans(self, data: FoldData, key: int) -> tuple[TabularPlan, EarlyStopping]:
        layout, level_width, is_classes = data.layout, self.embedding_size, data.classes > 0
        if level_width == "auto":
            level_width = _width(_LEVEL_WIDTHS, len(layout.embedded))
        plan = TabularPlan(
            members=int(self.n_members),
            hidden=hidden_sizes(self.hidden_layer_sizes),
            activation=_ACTIVATION[is_classes] if self.activation == "auto" else self.activation,
            level_width=int(level_width),
            number_width=_width(_NUMBER_WIDTHS, len(layout.edges)),
            dropout=_DROPOUT[is_classes] if self.dropout == "auto" else self.dropout,
            steps=self._steps(data.own_count),
            pooled=self._pooled(),
            key=key,
        )
        patience = self.n_iter_no_change if data.validation else math.inf
        return plan, EarlyStopping(self._epochs(data.own_count), patience, together=plan.members)

    def _fit_batch(self, batch: Batch) -> Steps[FittedTabularNets]:
        key, data = resolve_seed(self.random_state), []
        # The held-out rows also score the candidate, which one fold's own choice would flatter.
        is_watched = len(batch.held_out) > 1 and all(map(len, batch.held_out))
        for fold, rows in enumerate(batch.folds):
            held_out = batch.held_out[fold] if is_watched else None
            data.append(self._fold_data(rows, held_out, draw(key, 0)))
            yield 0.0
        groups: dict[tuple[TabularPlan, EarlyStopping], list[int]] = {}
        if is_watched:
            plan, rule = self._plans(max(data, key=lambda own: own.own_count), draw(key, 1))
            plan = replace(plan, pooled=plan.members)
            groups[plan, replace(rule, together=len(data) * plan.members)] = [*range(len(data))]
        else:
            for fold, own in enumerate(data):
                groups.setdefault(self._plans(own, draw(key, 1)), []).append(fold)
        networks = dict[int, Sequence[TabularNetwork]]()
        histories = dict[int, Sequence[History]]()
        for (plan, rule), folds in groups.items():
            start, share = len(networks) / len(data), len(folds) / len(data)
            training = _train(batch, {fold: data[fold] for fold in folds}, plan, rule)
            trained = yield from rescaled(training, start, share)
            networks.update(trained.networks)
            histories.update(trained.histories)
        return FittedTabularNets(networks, histories, batch.class_count)

    def _predict(self, features: Matrix) -> Tensor:
        return _predictions(self.state_.network, features, self.state_.class_count)


def _width(widths: dict[float, int], columns: int) -> int:
    return next(width for most, width in widths.items() if columns <= most)


def _train(
    batch: Batch, data: dict[int, FoldData], plan: TabularPlan, rule: EarlyStopping
) -> Steps[FittedTabularNets]:
    """Train every candidate on the folds of ``data``, as one batch of networks."""
    members, count = TabularBatch(list(data.values()), plan), len(batch.candidates)
    settings = [(float(own.learning_rate), float(own.weight_decay)) for own in batch.candidates]
    trainer = members.trainer(*to_tensor(settings, batch.folds[0].target.device).T)
    pairs = [(fold, candidate) for candidate in range(count) for fold in data]
    joined = rule.together // plan.members  # the folds that stop together

    def is_dropped(ensemble: int) -> bool:
        return batch.dropped.issuperset(pairs[ensemble * joined : (ensemble + 1) * joined])

    parts, records = yield from train_until_stopped(trainer, rule, is_dropped, batch.hurry.is_set)
    networks, histories = {}, {}
    for index, fold in enumerate(data):
        networks[fold] = [members.network(parts, h, index) for h in range(count)]
        histories[fold] = [records[(h * len(data) + index) // joined] for h in range(count)]
    return FittedTabularNets(networks, histories, batch.class_count)


class TabularModule(nn.Module):
    """A fitted tabular network with all its members. Their weights train, and the scaling stays."""

    def __init__(self, model: TabularNet) -> None:
        super().__init__()
        self._model = deepcopy(model).set_params(device="cpu")
        parts = state_of(model).network.parts
        self.weights = nn.ParameterList(copied(part).double().contiguous() for part in parts)

    def features(self, X: Any) -> Tensor:
        """The tensor (N, columns) of a table like the fitted one, with text as codes."""
        return dense(device_table_for(self._model, X).values).to(self.weights[0].device)

    def forward(self, features: Tensor) -> Tensor:
        output = self._model.state_.network.with_parts(list(self.weights)).forward(features)
        output = output.squeeze(-1)
        return output.to(features.dtype) if features.is_floating_point() else output

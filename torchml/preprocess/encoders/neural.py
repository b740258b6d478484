"""Entity embeddings: vectors for levels, learned by a network that predicts the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.base.estimators.table import count_or
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import finish
from torchml.core.random import RandomState, centred_uniform, draw, resolve_seed
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.losses import default_loss
from torchml.neural.adam import Update
from torchml.neural.early_stopping import EarlyStopping, train_until_stopped
from torchml.neural.member_rows import MemberRows
from torchml.neural.network import Inputs, Network, PlainArchitecture, hidden_sizes
from torchml.neural.training import Trainer, TrainingPlan
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.embedder import Columns, Embedder, EmbedderState
from torchml.preprocess.encoders.network_layout import (
    ColumnGroup,
    NetworkLayout,
    group_columns,
    slot_counts,
)
from torchml.preprocess.encoders.numeric import numeric_features

_BATCH_ROWS = 1024
_MIN_STEPS, _MAX_STEPS = 25, 100  # in an epoch: enough on small tables, and quick on large
_MIN_ROWS_TO_VALIDATE, _VALIDATION_FOLDS = 200, 10  # so that 20 rows or more choose the epoch
# The spread that vectors start with, by ``output``. A wide one lets the network tell levels apart
# sooner, but stays in the vectors as noise, so levels with few rows start next to zero.
_START_SPREAD, _SPARSE_START_SPREAD = {"vectors": 0.1, "prediction": 1.0}, 0.01


@dataclass(frozen=True)
class _Settings:
    """The options whose defaults go by the output and the rows."""

    hidden_layer_sizes: Any
    epochs: int
    alpha: float
    widest: int  # of the vectors


# On a long table, smaller networks predict as well, and a weaker penalty gets them there sooner.
# On a short one they would take too few steps to find an interaction.
_USUAL, _LIGHT = _Settings((64, 32), 12, 0.1, 16), _Settings((32, 16), 6, 0.05, 8)
_LEAST_LIGHT_ROWS = 40_000


@fitted_state
class NeuralEmbedderState(EmbedderState):
    """The vectors and, if the output is a prediction, the networks that make it."""

    network: Network | None
    layout: NetworkLayout
    suffixes: list[str]  # of the names of the predictions
    validation_loss: np.ndarray | Tensor


class NeuralEmbedder(Embedder):
    """Trains a small network with a table of vectors for each column, and gives those vectors.

    Vectors carry the targets of the rows that they were trained on. So the network is then
    frozen, and the tables of columns with many or rare levels are trained afresh ``cv`` times,
    each without one fold of the rows. ``fit_transform`` gives a row the vectors that did not see
    it: use it on the rows that the next model trains on. ``transform`` gives their mean. Missing
    values are a level, and an unseen level gets zeros.

    Parameters
    ----------
    n_components : int, default=None
        The numbers in a vector. By default 2, 4, 8 or 16, by the column's levels, or up to 8 if
        light.
    columns : list of str or int, default=None
        The columns to embed. By default all of text or categories; in a table of numbers alone,
        those of integer type, else all. The network reads the other columns too. Numbers and
        date parts follow the vectors in the output.
    output : {"vectors", "prediction"}, default="vectors"
        "prediction" trains ``cv`` whole networks, and gives their raw prediction instead. From
        40,000 rows on it takes the light defaults, which then do as well in a third of the time.
    hidden_layer_sizes : sequence of int, default=None
        The width of each hidden layer. By default (64, 32), or (32, 16) if light.
    epochs : int, default=None
        The passes over the rows: by default 12, or 6 if light. The best is kept, by the loss on
        a tenth that is held out.
    learning_rate : float, default=0.01
        Adam's first step size, which falls to zero along a cosine.
    alpha : float, default=None
        Each table is penalised by ``alpha * levels * sum(vectors ** 2) / rows``. By default 0.1,
        or 0.05 if light.
    cv : int, default=5
        The number of folds for cross-fitting.
    target_type : {"auto", "continuous", "binary", "multiclass"}, default="auto"
        How to read ``y``. "auto" takes text, and up to ten whole numbers that repeat, as classes.
    random_state : int, RandomState or None, default=0
        The seed of the weights, folds and batches. None gives another result at each fit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    validation_loss_ : array of shape (epochs,)
        The loss on the held-out rows after each epoch. Empty under 200 rows, where there are none.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"day": ["Mon", "Tue", "Sat", "Sun"] * 200})
    >>> embedder = NeuralEmbedder().fit(days, [1.5, 1.6, 9.5, 9.4] * 200)
    >>> embedder.nearest("day", "Sat").index[0]
    'Sun'
    """

    state_: NeuralEmbedderState
    validation_loss_ = Learned[Any]()

    _needs_target = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        columns: Columns = None,
        output: str = "vectors",
        hidden_layer_sizes: Sequence[int] | None = None,
        epochs: int | None = None,
        learning_rate: float = 0.01,
        alpha: float | None = None,
        cv: int = 5,
        target_type: str = "auto",
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_components: int | None
    output: str
    hidden_layer_sizes: Sequence[int] | None
    epochs: int | None
    learning_rate: float
    alpha: float | None
    cv: int
    random_state: RandomState

    def to_module(self) -> torch.nn.Module:
        """Return a trainable copy of the vectors, which takes what its ``indices(X)`` gives."""
        if state_of(self).network is not None:
            raise InputError("to_module gives the vectors, so fit with output='vectors'.")
        return super().to_module()

    def _check_options(self) -> None:
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        check_choice("output", self.output, ("vectors", "prediction"))
        settings = self._settings(rows=0)
        hidden_sizes(settings.hidden_layer_sizes)
        check_integer("epochs", settings.epochs, 1)
        check_number("learning_rate", self.learning_rate, 0, ends="()")
        check_number("alpha", settings.alpha, 0)
        check_integer("cv", self.cv, 2, 100)

    def _passes(self, rows: int, width: int) -> float:
        return count_or(self.epochs, _USUAL.epochs) * count_or(self.cv, 1) * _USUAL.widest

    def _settings(self, rows: int) -> _Settings:
        given = {name: getattr(self, name) for name in ("hidden_layer_sizes", "epochs", "alpha")}
        usual = _LIGHT if self.output == "prediction" and rows >= _LEAST_LIGHT_ROWS else _USUAL
        return replace(usual, **{name: own for name, own in given.items() if own is not None})

    def _as_categories(self, table: Any) -> list[int]:
        if named := super()._as_categories(table):
            return named
        if isinstance(table, pd.DataFrame):
            if any(dtype.kind not in "biufmM" for dtype in table.dtypes):
                return []
            if whole := [index for index, dtype in enumerate(table.dtypes) if dtype.kind in "biu"]:
                return whole
        return [] if getattr(table, "categories", None) else list(range(table.shape[1]))

    def _learn(self, data: TrainingData) -> Tensor:
        if not (embedded := self._embedded_columns(data)):
            raise InputError("The table has no text or categories. Name the columns to embed.")
        key, rows, state = resolve_seed(self.random_state), len(data.cells), self.state_
        independent = rows if data.units is None else len(pd.unique(data.units))
        groups = group_columns(state, independent, self.n_components, self._settings(rows).widest)
        layout = NetworkLayout.learn(state, [group.indices for group in groups], data)
        inputs, fold = layout.inputs(state, data.cells), data.fold_ids(draw(key, 1), self.cv)
        outside = fold != torch.arange(self.cv, device=fold.device)[:, None]
        predicts, is_held = self.output == "prediction", torch.zeros_like(outside[0])
        if rows >= _MIN_ROWS_TO_VALIDATE:
            is_held.index_fill_(0, data.validation_rows(draw(key, 2), _VALIDATION_FOLDS), True)
        seen = outside if predicts else torch.ones_like(outside[:1])
        plan = self._plan(data, layout, seen & ~is_held, seen & is_held, draw(key, 3))
        start = self._start(data, plan, groups, inputs, draw(key, 4))
        network, losses = _train(start, inputs, plan, self._updates(data, layout, start))
        if not predicts:
            sparse = [table for table, group in enumerate(groups) if group.is_sparse]
            network = _repeated(network, self.cv, emptied=sparse)
            if sparse:  # those tables are learned afresh without each fold, and all else stays
                updates = self._updates(data, layout, network)
                updates = [own if n in sparse else None for n, own in enumerate(updates)]
                training = _member_rows(outside, data.weights)
                epochs = (self._settings(rows).epochs + 1) // 2
                plan = replace(plan, training=training, validation=None, cosine_epochs=epochs)
                network, _ = _train(network, inputs, plan, updates)
        by_column = layout.tables_by_column(state, network)
        tables = [by_column[index] for index in embedded]
        learned = NeuralEmbedderState(
            embedded=embedded,
            # Whole networks' spaces do not line up, so the first one's vectors stand for all.
            tables=[table[:, 0].clone() if predicts else table.mean(1) for table in tables],
            slot_weights=[to_numpy(data.slot_weights(index)) for index in embedded],
            network=network if predicts else None,
            layout=layout,
            suffixes=data.target_suffixes(),
            validation_loss=like_input(losses.mean(0), data.X),
        )
        self._store(learned)
        if predicts:
            raw = network.outputs(inputs)[fold, torch.arange(rows, device=fold.device)]
            return layout.in_target_units(raw)
        vectors = [by_column[index][data.cells.slots(index)[0], fold] for index in embedded]
        return torch.cat([*vectors, numeric_features(state, data.cells)], dim=1)

    def _plan(
        self, data: TrainingData, layout: NetworkLayout, training: Tensor, held: Tensor, key: int
    ) -> TrainingPlan:
        """For members that train on the rows ``training`` and validate on ``held``, both (M, N)."""
        assert data.target is not None
        rows = len(data.weights)
        target = data.weights.new_tensor(data.target.values).reshape(rows, -1)
        steps = min(rows, _MAX_STEPS, max(_MIN_STEPS, rows // _BATCH_ROWS))
        return TrainingPlan(
            target=((target - layout.target_mean) / layout.target_scale).float(),
            classes=data.target.class_count,
            training=_member_rows(training, data.weights),
            validation=_member_rows(held, data.weights) if held.any() else None,
            steps=steps,
            key=key,
            cosine_epochs=self._settings(rows).epochs,
        )

    def _updates(
        self, data: TrainingData, layout: NetworkLayout, network: Network
    ) -> list[Update | None]:
        strength, updates = (
            self._settings(len(data.cells)).alpha / float(data.repeats.sum()),
            list[Update | None](),
        )
        for group in layout.groups:
            # Half the squared error is the loss, and so half the penalty goes with it.
            sizes = np.array(slot_counts(self.state_, group))
            penalty = data.weights.new_tensor(np.repeat(strength * sizes, sizes))
            by_member = penalty[:, None].expand(len(network.layers[0]), -1, -1)
            updates.append(Update(self.learning_rate, by_member))
        return updates + [Update(self.learning_rate)] * 2 * len(network.layers)

    def _start(
        self,
        data: TrainingData,
        plan: TrainingPlan,
        groups: list[ColumnGroup],
        inputs: Inputs,
        key: int,
    ) -> Network:
        """The untrained networks. A slot that no row holds starts, and so stays, at zero."""
        tables, width, members = [], inputs.numbers.shape[1], len(plan.training.rows)
        for number, group in enumerate(groups):
            is_present = torch.cat([data.slot_weights(index) for index in group.indices]) > 0
            spread = _SPARSE_START_SPREAD if group.is_sparse else _START_SPREAD[self.output]
            shape = len(is_present), members, group.width
            noise = centred_uniform(draw(key, 100 + number), shape, is_present.device)
            tables.append(noise * (is_present[:, None, None].float() * spread))
            width += group.width * len(group.indices)
        loss = default_loss(plan.classes)
        bias = torch.cat(
            [loss.baseline(own, data.weights) for own in plan.target.T.double()]
        ).float()
        sizes = [
            width,
            *hidden_sizes(self._settings(len(data.cells)).hidden_layer_sizes),
            len(bias),
        ]
        return Network.started(tables, sizes, bias, key)

    def _encode(self, cells: DeviceTable) -> Tensor:
        network, layout = self.state_.network, self.state_.layout
        if network is None:
            return super()._encode(cells)
        network = network.with_parts([part.to(cells.values.device) for part in network.parts])
        return layout.in_target_units(network.outputs(layout.inputs(self.state_, cells)).mean(0))

    def _output_names(self, names: list[str]) -> list[str]:
        if self.state_.network is None:
            return super()._output_names(names)
        return [f"network{suffix}" for suffix in self.state_.suffixes]


def _member_rows(masks: Tensor, weights: Tensor) -> MemberRows:
    return MemberRows.of([mask.nonzero()[:, 0] for mask in masks], weights, torch.float32)


def _train(
    start: Network, inputs: Inputs, plan: TrainingPlan, updates: list[Update | None]
) -> tuple[Network, Tensor]:
    """The members, each at its best epoch, and their validation losses (M, epochs or 0)."""
    assert plan.cosine_epochs is not None
    trainer = Trainer(PlainArchitecture(start, inputs), start.parts, updates, plan)
    parts, histories = finish(train_until_stopped(trainer, EarlyStopping(plan.cosine_epochs)))
    network, losses = start.with_parts(parts), [own.validation_losses for own in histories]
    network = replace(network, tables=[table.contiguous() for table in network.tables])
    return network, to_tensor(losses, inputs.numbers.device)


def _repeated(network: Network, members: int, emptied: list[int]) -> Network:
    """Copies of a single network, with zeros in the tables ``emptied``."""
    parts = enumerate(network.parts)
    return network.with_parts([own.repeat(members, 1, 1) * (n not in emptied) for n, own in parts])

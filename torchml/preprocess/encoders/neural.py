"""Entity embeddings: vectors for levels, learned by a network that predicts the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.random import RandomState, centred_uniform, draw, resolve_seed
from torchml.core.tensors import like_input, to_numpy
from torchml.losses import default_loss
from torchml.neural.network import Network
from torchml.neural.training import TrainingPlan, train
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.embedder import Columns, Embedder, EmbedderState
from torchml.preprocess.encoders.network_layout import (
    ColumnGroup,
    NetworkLayout,
    group_columns,
    slot_counts,
)
from torchml.preprocess.encoders.numeric import numeric_features

_MIN_ROWS_TO_VALIDATE, _VALIDATION_FOLDS = 200, 10  # so that 20 rows or more choose the epoch
# The spread that vectors start with, by ``output``. A wide one lets the network tell levels apart
# sooner, but stays in the vectors as noise, so levels with few rows start next to zero.
_START_SPREAD, _SPARSE_START_SPREAD = {"vectors": 0.1, "prediction": 1.0}, 0.01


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
        The numbers in a vector. By default 2, 4, 8 or 16, by the column's levels.
    columns : list of str or int, default=None
        The columns to embed. By default all of text or categories; in a table of numbers alone,
        those of integer type, else all. The network reads the other columns too. Numbers and
        date parts follow the vectors in the output.
    output : {"vectors", "prediction"}, default="vectors"
        "prediction" trains ``cv`` whole networks, and gives their raw prediction instead.
    hidden_layer_sizes : sequence of int, default=(64, 32)
        The width of each hidden layer.
    epochs : int, default=12
        The passes over the rows. The best is kept, by the loss on a tenth that is held out.
    learning_rate : float, default=0.01
        Adam's first step size, which falls to zero along a cosine.
    alpha : float, default=0.1
        Each table is penalised by ``alpha * levels * sum(vectors ** 2) / rows``.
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
        hidden_layer_sizes: Sequence[int] = (64, 32),
        epochs: int = 12,
        learning_rate: float = 0.01,
        alpha: float = 0.1,
        cv: int = 5,
        target_type: str = "auto",
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_components: int | None
    output: str
    hidden_layer_sizes: Sequence[int]
    epochs: int
    learning_rate: float
    alpha: float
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
        for size in self._hidden():
            check_integer("Each of hidden_layer_sizes", size, 1)
        check_integer("epochs", self.epochs, 1)
        check_number("learning_rate", self.learning_rate, 0, ends="()")
        check_number("alpha", self.alpha, 0)
        check_integer("cv", self.cv, 2, 100)

    def _hidden(self) -> list[int]:
        return np.ravel(self.hidden_layer_sizes).tolist()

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
        groups = group_columns(state, independent, self.n_components)
        layout = NetworkLayout.learn(state, [group.indices for group in groups], data)
        plan, fold = self._plan(data, layout, draw(key, 3)), data.fold_ids(draw(key, 1), self.cv)
        fold_weights = data.weights * (fold != torch.arange(self.cv, device=fold.device)[:, None])
        predicts = self.output == "prediction"
        weights, validation = fold_weights if predicts else data.weights[None], None
        if rows >= _MIN_ROWS_TO_VALIDATE:
            validation = data.validation_rows(draw(key, 2), _VALIDATION_FOLDS)
        start = self._start(data, plan, groups, len(weights), draw(key, 4))
        network, losses = train(start, plan, weights, self.epochs, validation)
        if not predicts:
            sparse = [table for table, group in enumerate(groups) if group.is_sparse]
            network = self._retrained_by_fold(network, plan, fold_weights, sparse)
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
            validation_loss=like_input(losses.mean(1), data.X),
        )
        self._store(learned)
        if predicts:
            raw = network.outputs(plan.inputs)[fold, torch.arange(rows, device=fold.device)]
            return layout.in_target_units(raw)
        vectors = [by_column[index][data.cells.slots(index)[0], fold] for index in embedded]
        return torch.cat([*vectors, numeric_features(state, data.cells)], dim=1)

    def _plan(self, data: TrainingData, layout: NetworkLayout, key: int) -> TrainingPlan:
        assert data.target is not None
        target = data.weights.new_tensor(data.target.values)
        rows = float(data.repeats.sum())
        # Half the squared error is the loss, and so half the penalty goes with it.
        sizes = (np.array(slot_counts(self.state_, group)) for group in layout.groups)
        strengths = [np.repeat(self.alpha * size / rows, size) for size in sizes]
        penalties = [target.new_tensor(strength).float()[:, None, None] for strength in strengths]
        target = ((target - layout.target_mean) / layout.target_scale).float()
        inputs, loss = layout.inputs(self.state_, data.cells), default_loss(data.target.class_count)
        return TrainingPlan(inputs, target, loss, penalties, self.learning_rate, key)

    def _start(
        self,
        data: TrainingData,
        plan: TrainingPlan,
        groups: list[ColumnGroup],
        members: int,
        key: int,
    ) -> Network:
        """The untrained networks. A slot that no row holds starts, and so stays, at zero."""
        tables, inputs = [], plan.inputs.numbers.shape[1]
        for number, group in enumerate(groups):
            is_present = torch.cat([data.slot_weights(index) for index in group.indices]) > 0
            spread = _SPARSE_START_SPREAD if group.is_sparse else _START_SPREAD[self.output]
            shape = len(is_present), members, group.width
            noise = centred_uniform(draw(key, 100 + number), shape, is_present.device)
            tables.append(noise * (is_present[:, None, None].float() * spread))
            inputs += group.width * len(group.indices)
        bias = plan.loss.baseline(plan.target.double(), data.weights).float()
        return Network.started(tables, [inputs, *self._hidden(), len(bias)], bias, key)

    def _retrained_by_fold(
        self, network: Network, plan: TrainingPlan, weights: Tensor, tables: list[int]
    ) -> Network:
        """A copy of ``network`` for each fold, with ``tables`` learned afresh without that fold."""
        network = _repeated(network, self.cv, emptied=tables)
        if not tables:
            return network
        return train(network, plan, weights, (self.epochs + 1) // 2, only_tables=tables)[0]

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


def _repeated(network: Network, members: int, emptied: list[int]) -> Network:
    """Copies of a single network, with zeros in the tables ``emptied``."""
    tables = [t.repeat(1, members, 1) * (n not in emptied) for n, t in enumerate(network.tables)]
    rest = [part.repeat(members, 1, 1) for part in network.parts[len(tables) :]]
    return network.with_parts(tables + rest)

"""What the multi-layer perceptrons share: their state, and training a batch of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.grouped import GroupedModel
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.base.estimators.state import Learned, State, fitted_state, state_of
from torchml.base.estimators.unused import changed_options, refuse_unused
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Steps, rescaled
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.sparse import Matrix, dense_tiles
from torchml.core.tensors import like_input, to_tensor
from torchml.losses import default_loss
from torchml.neural.early_stopping import EarlyStopping, History, train_until_stopped
from torchml.neural.network import Inputs, Network, hidden_sizes
from torchml.neural.perceptron_batch import BatchPlan, perceptron_trainer
from torchml.neural.training_data import TrainingData

_MODULES = {"relu": nn.ReLU, "tanh": nn.Tanh, "logistic": nn.Sigmoid, "identity": nn.Identity}
_LEAST_ROWS_TO_HOLD_OUT = 200  # a tenth of fewer would stop the training at random
_PENALTY_ROWS = 200  # scikit-learn's own batch, by which it divides alpha
# "auto" aims at small batches, within a range of steps an epoch, unless they would grow too large.
_BATCH_ROWS, _LEAST_STEPS, _MOST_STEPS, _MOST_BATCH_ROWS = 128, 8, 128, 2048


@fitted_state
class PerceptronState(State):
    """The layers, in the units of the input, and how their training went."""

    coefs: list[Any]  # each (inputs, outputs)
    intercepts: list[Any]  # each (outputs,)
    activation: str
    loss_curve: list[float]
    validation_scores: list[float] | None
    best_validation_score: float | None

    @property
    def n_layers(self) -> int:
        return len(self.coefs) + 1

    @property
    def n_outputs(self) -> int:
        return len(self.intercepts[-1])

    @property
    def out_activation(self) -> str:
        return {0: "identity", 2: "logistic"}.get(self.class_count, "softmax")

    @property
    def n_iter(self) -> int:
        return len(self.loss_curve)

    @property
    def loss(self) -> float:
        return self.loss_curve[-1]

    @property
    def best_loss(self) -> float | None:
        return None if self.validation_scores else min(self.loss_curve)

    def is_sound(self) -> bool:
        sizes = [self.n_features_in, *map(len, self.intercepts)]
        shapes = [tuple(layer.shape) for layer in self.coefs]
        return self.activation in _MODULES and shapes == list(pairwise(sizes))


@dataclass(frozen=True)
class FittedNetworks(FittedBatch):
    """The perceptrons of a batch, by fold."""

    networks: Mapping[int, Network]  # whose members are the candidates, in the units of the input
    histories: Mapping[int, Sequence[History]]
    class_count: int

    def predict(self, fold: int, features: Matrix) -> Tensor:
        return _predictions(self.networks[fold], features, self.class_count)

    def state(self, fold: int, candidate: int) -> PerceptronState:
        network, history = self.networks[fold], self.histories[fold][candidate]
        return PerceptronState(
            coefs=[layer[candidate].clone() for layer in network.layers],
            intercepts=[bias[candidate, 0].clone() for bias in network.biases],
            activation=network.activation,
            loss_curve=history.losses,
            validation_scores=history.scores or None,
            best_validation_score=history.scores[history.kept_epoch] if history.scores else None,
        )


def _predictions(network: Network, features: Matrix, classes: int) -> Tensor:
    tiles = (network.outputs(Inputs([], tile.double())) for _, tile in dense_tiles(features))
    return default_loss(classes).link(torch.cat(list(tiles), dim=1).mT).mT


class Perceptron(GroupedModel):
    """A network of dense layers, trained by Adam."""

    _takes_sparse = True
    _batched: ClassVar[tuple[str, ...]] = ("alpha", "learning_rate_init")
    state_: PerceptronState
    coefs_ = Learned[list[Any]]()
    intercepts_ = Learned[list[Any]]()
    n_layers_ = Learned[int]()
    n_outputs_ = Learned[int]()
    out_activation_ = Learned[str]()
    n_iter_ = Learned[int]()
    loss_curve_ = Learned[list[float]]()
    loss_ = Learned[float]()
    best_loss_ = Learned[float | None](nullable=True)
    validation_scores_ = Learned[list[float] | None](nullable=True)
    best_validation_score_ = Learned[float | None](nullable=True)

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        alpha: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate_init: float = 0.01,
        max_iter: int = 200,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    hidden_layer_sizes: Any
    activation: str
    alpha: Any
    batch_size: Any
    learning_rate_init: float
    max_iter: int
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    random_state: RandomState

    def to_module(self) -> nn.Module:
        """A trainable copy that gives what ``predict`` does or, for classes, logits."""
        activation = _MODULES[state_of(self).activation]
        layers: list[nn.Module] = []
        for weight, bias in zip(self.coefs_, self.intercepts_, strict=True):
            layers += [linear_layer(weight.T, bias), activation()]
        return Layers(*layers[:-1], is_vector=self.n_outputs_ == 1)

    def _check_options(self) -> None:
        self._hidden()
        check_choice("activation", self.activation, _MODULES)
        if self.alpha != "auto":
            check_number("alpha, unless it is 'auto',", self.alpha, 0)
        if self.batch_size != "auto":
            check_integer("batch_size, unless it is 'auto',", self.batch_size, 1)
        check_number("learning_rate_init", self.learning_rate_init, 0, 100, ends="(]")
        check_integer("max_iter", self.max_iter, 1)
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        check_number("validation_fraction", self.validation_fraction, 0, 1, ends="()")
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)
        check_number("tol", self.tol, 0)
        if not self.early_stopping:
            refuse_unused(self, "validation_fraction", needs="early_stopping")

    def _hidden(self) -> tuple[int, ...]:
        return hidden_sizes(self.hidden_layer_sizes)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        sizes = [width, *self._hidden(), outputs]
        weights = sum((inputs + 1) * size for inputs, size in pairwise(sizes))
        return 160 * weights + 32 * -(-rows // self._steps(rows)) * sum(sizes) + 16 * rows

    def _steps(self, rows: int) -> int:
        """The batches in an epoch. With "auto", folds of about one size have equally many."""
        if self.batch_size != "auto":
            return -(-rows // int(self.batch_size))
        steps = min(_MOST_STEPS, max(_LEAST_STEPS, 2 ** (rows // _BATCH_ROWS).bit_length() // 2))
        return min(rows, max(steps, 2 ** (rows // _MOST_BATCH_ROWS).bit_length()))

    def _training_data(self, rows: Rows, key: int) -> TrainingData:
        is_auto = self.early_stopping == "auto" and not changed_options(self, "validation_fraction")
        validates = len(rows) >= _LEAST_ROWS_TO_HOLD_OUT if is_auto else self.early_stopping
        data = TrainingData.of(rows, self.validation_fraction if validates else 0, key)
        if validates and not is_auto and not len(data.validation):
            raise InputError(
                f"early_stopping has no rows to hold out of these {len(rows)} "
                f"(n_samples={len(rows)}). Raise validation_fraction, or turn it off."
            )
        return data

    def _penalty(self, data: TrainingData) -> float:
        """The L2 strength beside the mean loss."""
        if self.alpha == "auto":
            return 1 / max(_PENALTY_ROWS, len(data.training))
        rows = _PENALTY_ROWS if self.batch_size == "auto" else self.batch_size
        return self.alpha / (min(rows, len(data.training)) * float(data.rows.weights.mean()))

    def _fit_batch(self, batch: Batch) -> Steps[FittedNetworks]:
        key, count = resolve_seed(self.random_state), len(batch.candidates)
        data = [self._training_data(rows, draw(key, 0)) for rows in batch.folds]
        # Folds can train together if they take as many steps, and all or none of them validate.
        groups: dict[tuple[int, bool], list[int]] = {}
        for fold, own in enumerate(data):
            form = self._steps(len(own.training)), len(own.validation) > 0
            groups.setdefault(form, []).append(fold)
        networks, histories = dict[int, Network](), dict[int, list[History]]()
        for (steps, _), folds in groups.items():
            plan = BatchPlan(self._hidden(), self.activation, steps, draw(key, 1))
            rule = EarlyStopping(self.max_iter, self.n_iter_no_change, self.tol)
            training = _train(batch, {fold: data[fold] for fold in folds}, plan, rule)
            start, share = len(networks) / len(data), len(folds) / len(data)
            trained, records = yield from rescaled(training, start, share)
            for index, fold in enumerate(folds):
                members = slice(index * count, (index + 1) * count)
                parts, depth = [part[members] for part in trained], len(trained) // 2
                layers, biases = data[fold].unstandardised(parts[:depth], parts[depth:])
                networks[fold] = Network([], layers, biases, self.activation)
                histories[fold] = records[members]
        return FittedNetworks(networks, histories, batch.class_count)

    def _adopt(self, state: Any, rows: Rows, X: Any) -> None:
        coefs = [like_input(layer, X) for layer in state.coefs]
        intercepts = [like_input(bias, X) for bias in state.intercepts]
        super()._adopt(replace(state, coefs=coefs, intercepts=intercepts), rows, X)

    def _predict(self, features: Matrix) -> Tensor:
        layers, biases = (
            [torch.atleast_2d(to_tensor(t, features.device, torch.float64))[None] for t in own]
            for own in (self.coefs_, self.intercepts_)
        )
        network = Network([], layers, biases, self.state_.activation)
        return _predictions(network, features, self.state_.class_count)[0]


def _train(
    batch: Batch, data: dict[int, TrainingData], plan: BatchPlan, rule: EarlyStopping
) -> Steps[tuple[list[Tensor], list[History]]]:
    """Train every candidate on the folds of ``data``, fold after fold, as one batch of networks."""
    models = batch.candidates
    members = list(product(data, range(len(models))))
    settings = [(models[h]._penalty(data[f]), models[h].learning_rate_init) for f, h in members]
    penalties, rates = to_tensor(settings, batch.folds[0].target.device).T
    trainer = perceptron_trainer(list(data.values()), plan, penalties, rates)
    return train_until_stopped(trainer, rule, lambda member: members[member] in batch.dropped)

"""What the multi-layer perceptrons share: their options, and training a batch of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from math import ceil, inf, log
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.grouped import GroupedModel
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.base.estimators.state import Learned, state_of
from torchml.base.estimators.table import count_or
from torchml.base.estimators.unused import changed_options, refuse_unused
from torchml.core.devices import DeviceLike, resolve_device, tile_bytes
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Steps, rescaled
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.sparse import Matrix
from torchml.core.tensors import like_input, stack_padded, to_tensor
from torchml.neural import lbfgs
from torchml.neural.adam import Adam, Momentum
from torchml.neural.early_stopping import SLOWING, EarlyStopping, History, train_until_stopped
from torchml.neural.network import Network, hidden_sizes, passes_of
from torchml.neural.perceptron_batch import BatchPlan, perceptron_trainer, random_parts
from torchml.neural.perceptron_state import MODULES, FittedNetworks, PerceptronState, predictions
from torchml.neural.training import member_bytes
from torchml.neural.training_data import TrainingData

_LEAST_ROWS_TO_HOLD_OUT = 200  # a tenth of fewer would stop the training at random
_LEAST_RATE = 1e-6  # at which an adaptive rate ends, as in scikit-learn
_PENALTY_ROWS = 200  # scikit-learn's own batch, by which it divides alpha
# "auto" aims at small batches, within a range of steps an epoch, unless they would grow too large.
_BATCH_ROWS, _LEAST_STEPS, _MOST_STEPS, _MOST_BATCH_ROWS = 128, 8, 128, 2048


class Perceptron(GroupedModel):
    """A network of dense layers, trained by Adam, by momentum or by L-BFGS."""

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
        solver: str = "adam",
        alpha: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.01,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        max_fun: int = 15000,
        verbose: int = 0,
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
    solver: str
    learning_rate: str
    power_t: float
    shuffle: bool
    warm_start: bool
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    max_fun: int
    random_state: RandomState

    def to_module(self) -> nn.Module:
        """A trainable copy that gives what ``predict`` does or, for classes, logits."""
        activation = MODULES[state_of(self).activation]
        layers: list[nn.Module] = []
        for weight, bias in zip(self.coefs_, self.intercepts_, strict=True):
            layers += [linear_layer(weight.T, bias), activation()]
        return Layers(*layers[:-1], is_vector=self.n_outputs_ == 1)

    def _check_options(self) -> None:
        self._hidden()
        check_choice("activation", self.activation, MODULES)
        if self.alpha != "auto":
            check_number("alpha, unless it is 'auto',", self.alpha, 0)
        if self.batch_size != "auto":
            check_integer("batch_size, unless it is 'auto',", self.batch_size, 1)
        check_number("learning_rate_init", self.learning_rate_init, 0, 100, ends="(]")
        check_integer("max_iter", self.max_iter, 1)
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        check_number("validation_fraction", self.validation_fraction, 0, 1, ends="()")
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)
        check_choice("solver", self.solver, ("adam", "sgd", "lbfgs"))
        check_choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
        for name in ("shuffle", "warm_start", "nesterovs_momentum"):
            check_choice(name, getattr(self, name), (True, False))
        for name, most in (("tol", inf), ("power_t", inf), ("beta_1", 1), ("beta_2", 1)):
            check_number(name, getattr(self, name), 0, most)
        check_number("momentum", self.momentum, 0, 1, ends="[]")
        check_number("epsilon", self.epsilon, 0, ends="()")
        check_integer("max_fun", self.max_fun, 1)
        if not self.early_stopping:
            refuse_unused(self, "validation_fraction", needs="early_stopping")

    def _hidden(self) -> tuple[int, ...]:
        return hidden_sizes(self.hidden_layer_sizes)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        sizes = [width, *self._hidden(), outputs]
        weights = sum((inputs + 1) * size for inputs, size in pairwise(sizes))
        batch, validated = -(-rows // self._steps(rows)), int(rows * self.validation_fraction)
        # It reads an epoch's rows, and predicts those held out, in tiles.
        tiles = min(
            8 * (rows * width + validated * max(sizes[1:])), tile_bytes(resolve_device(self.device))
        )
        return member_bytes(weights, sum(sizes[1:]), rows, batch, item_size=8) + tiles

    def _passes(self, rows: int, width: int) -> float:
        return count_or(self.max_iter, 1) * self._passes_to_apply()

    def _passes_to_apply(self) -> float:
        return passes_of(self.hidden_layer_sizes)

    def _steps(self, rows: int) -> int:
        """The batches in an epoch. With "auto", folds of about one size have equally many."""
        if self.batch_size != "auto":
            return -(-rows // int(self.batch_size))
        steps = min(_MOST_STEPS, max(_LEAST_STEPS, 2 ** (rows // _BATCH_ROWS).bit_length() // 2))
        return min(rows, max(steps, 2 ** (rows // _MOST_BATCH_ROWS).bit_length()))

    def _training_data(self, rows: Rows, key: int) -> TrainingData:
        if self.solver == "lbfgs":
            return TrainingData.of(rows, 0, key)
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
        rows = inf if self.solver == "lbfgs" else rows
        return self.alpha / (min(rows, len(data.training)) * data.mean_weight)

    def _earlier_fit(self) -> PerceptronState | None:
        """What a warm start goes on from."""
        state = vars(self).get("state_")
        return state if self.warm_start and isinstance(state, PerceptronState) else None

    def _initial_parts(self, data: TrainingData, key: int) -> list[Tensor]:
        parts = random_parts(data, self._hidden(), key)
        if (state := self._earlier_fit()) is None:
            return parts
        is_alike = [own.shape for own in state.coefs] == [
            own.shape for own in parts[: len(parts) // 2]
        ]
        if not is_alike or not np.array_equal(state.classes, data.rows.classes):  # type: ignore[arg-type]
            raise InputError("A warm start needs the layers, columns and targets that it had.")
        layers, biases = (
            [to_tensor(part, data.target.device, torch.float64) for part in own]
            for own in (state.coefs, state.intercepts)
        )
        return data.standardised(layers, biases)

    def _descent(self) -> dict[str, Any]:
        """How the weights move, as fields of a ``TrainingPlan``."""
        if self.solver == "adam":
            adam = partial(
                Adam, square_decay=self.beta_2, mean_decay=self.beta_1, epsilon=self.epsilon
            )
            return {"shuffles": self.shuffle, "optimiser": adam}
        optimiser = partial(Momentum, momentum=self.momentum, is_nesterov=self.nesterovs_momentum)
        power = self.power_t if self.learning_rate == "invscaling" else 0
        return {"shuffles": self.shuffle, "optimiser": optimiser, "decay_power": power}

    def _slowings(self) -> int:
        """How often the rate is lowered before a stall ends the training."""
        is_adaptive = self.solver == "sgd" and self.learning_rate == "adaptive"
        return is_adaptive * max(0, ceil(log(self.learning_rate_init / _LEAST_RATE, SLOWING)))

    def _fit_batch(self, batch: Batch) -> Steps[FittedNetworks]:
        key, count = resolve_seed(self.random_state), len(batch.candidates)
        data = [self._training_data(rows, draw(key, 0)) for rows in batch.folds]
        earlier, descent = self._earlier_fit(), self._descent()
        data = [own.invertible() if earlier else own for own in data]
        key = draw(key, 1 + (earlier.n_iter if earlier else 0))
        # Folds can train together if their steps and rates agree, and all or none of them validate.
        groups: dict[tuple[int, bool, int], list[int]] = {}
        for fold, own in enumerate(data):
            rows = len(own.training)
            form = (
                self._steps(rows),
                len(own.validation) > 0,
                rows * bool(descent.get("decay_power")),
            )
            groups.setdefault(form, []).append(fold)
        networks, histories = dict[int, Network](), dict[int, list[History]]()
        for (steps, _, _), folds in groups.items():
            train = self._minimise if self.solver == "lbfgs" else self._descend
            plan = BatchPlan(self.activation, steps, key, descent)
            training = train(batch, {fold: data[fold] for fold in folds}, plan)
            start, share = len(networks) / len(data), len(folds) / len(data)
            trained, records = yield from rescaled(training, start, share)
            for index, fold in enumerate(folds):
                members = slice(index * count, (index + 1) * count)
                parts, depth = [part[members] for part in trained], len(trained) // 2
                layers, biases = data[fold].unstandardised(parts[:depth], parts[depth:])
                networks[fold] = Network([], layers, biases, self.activation)
                histories[fold] = records[members]
        return FittedNetworks(networks, histories, batch.class_count)

    def _descend(
        self, batch: Batch, data: dict[int, TrainingData], plan: BatchPlan
    ) -> Steps[tuple[list[Tensor], list[History]]]:
        """Train every candidate on the folds of ``data``, fold after fold, as one batch."""
        models, folds = batch.candidates, list(data.values())
        members = list(product(data, range(len(models))))
        settings = [(models[h]._penalty(data[f]), models[h].learning_rate_init) for f, h in members]
        penalties, rates = to_tensor(settings, batch.folds[0].target.device).T
        initial = [self._initial_parts(own, plan.key) for own in folds]
        return train_until_stopped(
            perceptron_trainer(folds, initial, plan, penalties, rates),
            EarlyStopping(self.max_iter, self.n_iter_no_change, self.tol),
            lambda member: members[member] in batch.dropped,
            slowings=[models[h]._slowings() for _, h in members],
        )

    def _minimise(
        self, batch: Batch, data: dict[int, TrainingData], plan: BatchPlan
    ) -> Steps[tuple[list[Tensor], list[History]]]:
        """The same by L-BFGS, one network at a time."""
        limits, fits = {"maxiter": self.max_iter, "maxfun": self.max_fun, "gtol": self.tol}, []
        for own, model in product(data.values(), batch.candidates):
            start = self._initial_parts(own, plan.key)
            fits.append(lbfgs.minimise(own, start, plan.activation, model._penalty(own), limits))
            yield len(fits) / len(data) / len(batch.candidates)
        parts, histories = zip(*fits, strict=True)
        return [stack_padded(own)[:, 0] for own in zip(*parts, strict=True)], list(histories)

    def _adopt(self, state: Any, rows: Rows, X: Any) -> None:
        coefs = [like_input(layer, X) for layer in state.coefs]
        intercepts = [like_input(bias, X) for bias in state.intercepts]
        state = replace(state, coefs=coefs, intercepts=intercepts)
        if earlier := self._earlier_fit():
            scores = (earlier.validation_scores or []) + (state.validation_scores or [])
            curve = earlier.loss_curve + state.loss_curve
            state = replace(state, loss_curve=curve, validation_scores=scores or None)
        super()._adopt(state, rows, X)

    def _predict(self, features: Matrix) -> Tensor:
        layers, biases = (
            [torch.atleast_2d(to_tensor(t, features.device, torch.float64))[None] for t in own]
            for own in (self.coefs_, self.intercepts_)
        )
        network = Network([], layers, biases, self.state_.activation)
        return predictions(network, features, self.state_.class_count)[0]

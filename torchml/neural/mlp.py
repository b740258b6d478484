"""Multi-layer perceptrons."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier, Fits, Model, Regressor
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Progress, portion
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.sparse import Matrix, dense_tiles
from torchml.core.tensors import like_input, to_tensor
from torchml.losses import default_loss
from torchml.neural.batched import Cohort, Plan
from torchml.neural.early_stopping import History, Stopping, train_to_rest
from torchml.neural.network import ACTIVATIONS, Inputs, Network
from torchml.neural.training_data import Feed

_MODULES = {"relu": nn.ReLU, "tanh": nn.Tanh, "logistic": nn.Sigmoid, "identity": nn.Identity}
_LEAST_ROWS_TO_HOLD_OUT = 200
_PENALTY_ROWS = 200  # scikit-learn's own batch, by which it divides alpha
_LEAST_STEPS, _MOST_STEPS, _BATCH_ROWS = 8, 128, 128


@dataclass(frozen=True)
class NetworkFits(Fits):
    networks: Sequence[Network]  # for each fold its candidates, in the units of the input
    histories: Sequence[Sequence[History]]
    classes: int

    def predict(self, fold: int, features: Matrix) -> Tensor:
        return _predictions(self.networks[fold], features, self.classes)

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        network, history = self.networks[fold], self.histories[fold][candidate]
        checked = bool(history.scores)
        return {
            "coefs_": [layer[candidate].clone() for layer in network.layers],
            "intercepts_": [bias[candidate, 0].clone() for bias in network.biases],
            "n_layers_": len(network.layers) + 1,
            "n_outputs_": network.layers[-1].shape[2],
            "out_activation_": {0: "identity", 2: "logistic"}.get(self.classes, "softmax"),
            "n_iter_": len(history.losses),
            "loss_curve_": history.losses,
            "loss_": history.losses[-1],
            "best_loss_": None if checked else min(history.losses),
            "validation_scores_": history.scores if checked else None,
            "best_validation_score_": history.scores[history.kept] if checked else None,
            "_activation": network.activation,
        }


def _predictions(network: Network, features: Matrix, classes: int) -> Tensor:
    tiles = (network.outputs(Inputs([], tile.double())) for _, tile in dense_tiles(features))
    return default_loss(classes).link(torch.cat(list(tiles), dim=1).mT).mT


class _Perceptron(Model):
    _takes_sparse = True
    _batched: ClassVar[tuple[str, ...]] = ("alpha", "learning_rate_init")
    coefs_: list[Any]
    intercepts_: list[Any]
    _activation: str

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
        self._check_fitted()
        layers: list[nn.Module] = []
        for weight, bias in zip(self.coefs_, self.intercepts_, strict=True):
            layers += [linear_layer(weight.T, bias), _MODULES[self._activation]()]
        return Layers(*layers[:-1], is_vector=len(self.intercepts_[-1]) == 1)

    def _check_options(self) -> None:
        self._hidden()
        check_choice("activation", self.activation, ACTIVATIONS)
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

    def _hidden(self) -> tuple[int, ...]:
        sizes = self.hidden_layer_sizes
        sizes = list(sizes) if isinstance(sizes, list | tuple | range | np.ndarray) else [sizes]
        for size in sizes:
            check_integer("Each of hidden_layer_sizes", size, 1)
        return tuple(map(int, sizes))

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        sizes = [width, *self._hidden(), outputs]
        weights = sum((inputs + 1) * size for inputs, size in pairwise(sizes))
        return 160 * weights + 32 * -(-rows // self._steps(rows)) * sum(sizes) + 16 * rows

    def _steps(self, rows: int) -> int:
        """The batches in an epoch. With "auto", folds of about one size have equally many."""
        if self.batch_size != "auto":
            return -(-rows // int(self.batch_size))
        steps = min(_MOST_STEPS, max(_LEAST_STEPS, 2 ** (rows // _BATCH_ROWS).bit_length() // 2))
        return min(rows, max(steps, 2 ** (rows // 2048).bit_length()))

    def _feed(self, rows: Rows, classes: int, key: int) -> Feed:
        is_auto = self.early_stopping == "auto"
        checks = len(rows) >= _LEAST_ROWS_TO_HOLD_OUT if is_auto else self.early_stopping
        feed = Feed.of(rows, classes, self.validation_fraction if checks else 0, key)
        if checks and not is_auto and not len(feed.checking):
            raise InputError(
                f"early_stopping has no rows to hold out of these {len(rows)} "
                f"(n_samples={len(rows)}). Raise validation_fraction, or turn it off."
            )
        return feed

    def _penalty(self, feed: Feed) -> float:
        """The L2 strength beside the mean loss."""
        if self.alpha == "auto":
            return 1 / max(_PENALTY_ROWS, len(feed.training))
        rows = _PENALTY_ROWS if self.batch_size == "auto" else self.batch_size
        return self.alpha / (min(rows, len(feed.training)) * float(feed.rows.weights.mean()))

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> NetworkFits:
        key, count = resolve_seed(self.random_state), len(candidates)
        feeds = [self._feed(rows, classes, draw(key, 0)) for rows in folds]
        forms = [(self._steps(len(feed.training)), len(feed.checking) > 0) for feed in feeds]
        networks: dict[int, Network] = {}
        histories: dict[int, list[History]] = {}
        for steps, checks in dict.fromkeys(forms):
            numbers = [number for number, form in enumerate(forms) if form == (steps, checks)]
            own = [feeds[number] for number in numbers]
            settings = [
                (model._penalty(feed), model.learning_rate_init)
                for feed in own
                for model in candidates
            ]
            plan = Plan(self._hidden(), self.activation, classes, steps, draw(key, 1))
            cohort = Cohort(own, plan, *to_tensor(settings, own[0].target.device).T)
            rule = Stopping(self.max_iter, self.n_iter_no_change, self.tol, checks)
            share = portion(progress, len(networks) / len(folds), len(own) / len(folds))
            parts, stories = train_to_rest(cohort, rule, share)
            for place, number in enumerate(numbers):
                members, depth = slice(place * count, (place + 1) * count), len(parts) // 2
                some = [part[members] for part in parts]
                layers, biases = feeds[number].in_own_units(some[:depth], some[depth:])
                networks[number] = Network([], layers, biases, self.activation)
                histories[number] = stories[members]
        order = range(len(folds))
        return NetworkFits([networks[n] for n in order], [histories[n] for n in order], classes)

    def _adopt(self, fits: Fits, rows: Rows, X: Any) -> None:
        super()._adopt(fits, rows, X)
        self.coefs_ = [like_input(layer, X) for layer in self.coefs_]
        self.intercepts_ = [like_input(bias, X) for bias in self.intercepts_]

    def _predict(self, features: Matrix) -> Tensor:
        layers, biases = (
            [torch.atleast_2d(to_tensor(t, features.device, torch.float64))[None] for t in own]
            for own in (self.coefs_, self.intercepts_)
        )
        network = Network([], layers, biases, self._activation)
        return _predictions(network, features, self._class_count())[0]

    def _is_sound(self) -> bool:
        sizes = [self.n_features_in_, *map(len, self.intercepts_)]
        shapes = [tuple(layer.shape) for layer in self.coefs_]
        return self._activation in ACTIVATIONS and shapes == list(pairwise(sizes))


class MLPRegressor(Regressor, _Perceptron):
    """A neural network of dense layers, trained by Adam on the squared error.

    Features and targets need no scaling: it standardises both, and then gives ``coefs_`` and
    ``intercepts_`` in their own units. ``alpha``, ``tol`` and ``loss_curve_`` refer to the
    standardised values.

    Parameters
    ----------
    activation : "relu", "tanh", "logistic" or "identity"
    alpha : float or "auto"
        The L2 penalty. As in scikit-learn it is divided by ``batch_size``, which for this purpose
        is 200 if "auto". "auto" is 1 up to 200 rows, and then 200 over their number.
    batch_size : int or "auto"
        The most rows in a step. "auto" grows with the table.
    max_iter : int
        The most passes over the rows.
    early_stopping : bool or "auto"
        Hold out ``validation_fraction`` of the rows, and keep the pass with the least loss on
        them. "auto" does so from 200 rows.
    n_iter_no_change, tol
        Training ends after more than this many passes in which the loss has not fallen by ``tol``.

    Examples
    --------
    >>> rows = [[x] for x in range(-50, 51)]
    >>> prices = [1e6 + 1000 * abs(x) for (x,) in rows]
    >>> MLPRegressor().fit(rows, prices).score(rows, prices) > 0.99
    True
    """

    _takes_targets = True


class MLPClassifier(Classifier, _Perceptron):
    """A neural network trained on the log loss. The parameters are ``MLPRegressor``'s.

    Examples
    --------
    >>> rows, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> MLPClassifier().fit(rows, labels).predict([[1, 0]])
    array(['odd'], dtype='<U4')
    """

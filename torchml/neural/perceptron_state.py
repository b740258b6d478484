"""Fitted perceptrons: the state of one, and those of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from torchml.base.estimators.batch import FittedBatch
from torchml.base.estimators.state import State, fitted_state
from torchml.core.sparse import Matrix, dense_tiles
from torchml.losses import default_loss
from torchml.neural.early_stopping import History
from torchml.neural.network import Inputs, Network

MODULES = {"relu": nn.ReLU, "tanh": nn.Tanh, "logistic": nn.Sigmoid, "identity": nn.Identity}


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
        return self.activation in MODULES and shapes == list(pairwise(sizes))


@dataclass(frozen=True)
class FittedNetworks(FittedBatch):
    """The perceptrons of a batch, by fold."""

    networks: Mapping[int, Network]  # whose members are the candidates, in the units of the input
    histories: Mapping[int, Sequence[History]]
    class_count: int

    def predict(self, fold: int, features: Matrix) -> Tensor:
        return predictions(self.networks[fold], features, self.class_count)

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


def predictions(network: Network, features: Matrix, classes: int) -> Tensor:
    tiles = (network.outputs(Inputs([], tile.double())) for _, tile in dense_tiles(features))
    return default_loss(classes).link(torch.cat(list(tiles), dim=1).mT).mT

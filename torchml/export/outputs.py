"""What a model gives in a graph, and the last steps that several kinds of model share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchml.core.tensors import to_numpy
from torchml.export.graph import Value, side_by_side
from torchml.export.table import Table

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda values: values.then("Max", 0.0),
    "silu": lambda values: values * values.sigmoid(),
    "tanh": lambda values: values.then("Tanh"),
    "logistic": Value.sigmoid,
    "identity": lambda values: values,
}


@dataclass(frozen=True)
class Output:
    """The values in a graph that stand for a model's answers."""

    values: Value  # (N, width): the predictions, or a probability for each class
    width: int
    classes: np.ndarray | None = None
    scores: Table | None = None  # what ``decision_function`` gives
    choice: Value | None = None  # (N,) where a threshold, not the likeliest class, decides
    exposure: str | None = None  # the name of the input that the values are a rate of
    targets: tuple[str, ...] = ()  # the name of each value, if several targets had names
    quantiles: tuple[float, ...] = ()  # the level of each value, if they are a list of quantiles

    def chosen(self) -> Value:
        """The index (N,) of each row's predicted class."""
        return self.choice or self.values.then("ArgMax", axis=1, keepdims=0)


def through_layers(
    table: Table, layers: Sequence[Any], biases: Sequence[Any], activation: str
) -> Value:
    """What comes out of the last of ``layers``, each (inputs, outputs)."""
    first, *others = (np.ravel(to_numpy(bias)).astype(np.float64) for bias in biases)
    values = table.times(layers[0]) + first
    for layer, bias in zip(layers[1:], others, strict=True):
        values = _ACTIVATIONS[activation](values).times(layer) + bias
    return values


def linked(raw: Value, width: int, classes: np.ndarray | None, is_log: bool = False) -> Output:
    """Predictions from raw scores (N, width)."""
    if classes is None:
        return Output(raw.then("Exp") if is_log else raw, width)
    if width == 1:
        chances = side_by_side([raw.then("Neg"), raw]).sigmoid()
    else:
        chances = raw.then("Softmax", axis=1)
    return Output(chances, len(classes), classes, Table.dense(raw, width))

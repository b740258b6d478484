"""Single models as parts of a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from torchml.base.model import Model
from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.export.graph import Value, side_by_side
from torchml.export.table import Table
from torchml.export.trees import quantiles, tree_totals
from torchml.linear.model import LinearModel
from torchml.linear.ordinal import OrdinalRegression
from torchml.linear.poisson import PoissonRegressor
from torchml.linear.polynomial import Basis, PolynomialRegression
from torchml.neural.mlp import MLPClassifier, MLPRegressor
from torchml.trees.averaging import AveragedTrees
from torchml.trees.boosted import BoostedTrees
from torchml.trees.quantiles import QuantileForestRegressor

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda values: values.then("Max", 0.0),
    "tanh": lambda values: values.then("Tanh"),
    "logistic": Value.sigmoid,
    "identity": lambda values: values,
}


@dataclass(frozen=True)
class Output:
    values: Value  # (N, width): the predictions, or a probability for each class
    width: int
    classes: np.ndarray | None = None
    scores: Table | None = None  # what ``decision_function`` gives
    choice: Value | None = None  # (N,) where a threshold, not the likeliest class, decides

    def chosen(self) -> Value:
        """The place (N,) of each row's predicted class."""
        return self.choice or self.values.then("ArgMax", axis=1, keepdims=0)


def predicted(model: Model, table: Table) -> Output:
    table, classes = table.read_by(model), getattr(model, "classes_", None)
    match model:
        case QuantileForestRegressor():
            return Output(quantiles(model, table), len(model._levels_wanted()))
        case BoostedTrees():
            is_log = getattr(model, "_log_link", False)
            return _linked(tree_totals(model, table), len(model._baseline), classes, is_log)
        case AveragedTrees():
            mean, width = (
                tree_totals(model, table) / float(len(model._forest)),
                len(model._baseline),
            )
            if classes is not None and len(classes) == 2:
                return Output(side_by_side([1.0 - mean, mean]), 2, classes)
            return Output(mean, width, classes)
        case OrdinalRegression():
            return _ordinal(model, table)
        case PolynomialRegression():
            return _polynomial(model, table)
        case LinearModel():
            coef = to_numpy(model.coef_).reshape(-1, len(table))
            raw = through_layers(table, [coef.T], [model.intercept_], "identity")
            return _linked(raw, len(coef), classes, isinstance(model, PoissonRegressor))
        case MLPRegressor() | MLPClassifier():
            raw = through_layers(table, model.coefs_, model.intercepts_, model._activation)
            return _linked(raw, len(model.intercepts_[-1]), classes)
    raise refusal(model)


def refusal(model: Any) -> InputError:
    return InputError(
        f"Cannot export a {type(model).__name__}. Export takes torchml's linear models, trees, "
        "forests, boosting and networks, and ensembles of them. Fit again with only those, as in "
        "--models ridge,forest,boosting."
    )


def through_layers(
    table: Table, layers: Sequence[Any], biases: Sequence[Any], activation: str
) -> Value:
    """What comes out of the last of ``layers``, each (inputs, outputs)."""
    first, *others = (np.ravel(to_numpy(bias)).astype(np.float64) for bias in biases)
    values = table.times(layers[0]) + first
    for layer, bias in zip(layers[1:], others, strict=True):
        values = _ACTIVATIONS[activation](values).times(layer) + bias
    return values


def _linked(raw: Value, width: int, classes: np.ndarray | None, is_log: bool = False) -> Output:
    if classes is None:
        return Output(raw.then("Exp") if is_log else raw, width)
    if width == 1:
        chances = side_by_side([raw.then("Neg"), raw]).sigmoid()
    else:
        chances = raw.then("Softmax", axis=1)
    return Output(chances, len(classes), classes, Table.dense(raw, width))


def _ordinal(model: OrdinalRegression, table: Table) -> Output:
    score, cuts = table.times(to_numpy(model.coef_)[:, None]), to_numpy(model.thresholds_)
    ranks = np.argsort(model.order_)
    upper, lower = np.r_[cuts, np.inf][ranks], np.r_[-np.inf, cuts][ranks]
    chances = (upper - score).sigmoid() * (score - lower).sigmoid() * -np.expm1(lower - upper)
    return Output(chances, len(ranks), model.classes_)


def _polynomial(model: PolynomialRegression, table: Table) -> Output:
    origin, unit, coef, intercept = map(to_numpy, model._basis)
    terms = (table.numbers() - origin) / unit
    basis = Basis(torch.tensor(origin), torch.tensor(unit), int(model.powers_.max()))
    for lower, last in map(to_numpy, basis._factors):
        terms = side_by_side([terms, terms.columns(lower) * terms.columns(last)])
    return Output(terms.times(coef.T) + intercept, len(coef))

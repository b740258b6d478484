"""Single models as parts of a graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from torchml.base.estimators.model import Model
from torchml.core.errors import InputError
from torchml.export.graph import side_by_side
from torchml.export.linear import linear_output
from torchml.export.outputs import Output, linked, through_layers
from torchml.export.table import Table
from torchml.export.tabular_network import raw_predictions
from torchml.export.trees import quantiles, tree_totals
from torchml.linear.estimators.base import LinearModel
from torchml.neural.perceptron import Perceptron
from torchml.neural.tabular_model import TabularNet
from torchml.trees.boosting.base import BoostedTrees
from torchml.trees.forest.base import AveragedTrees
from torchml.trees.forest.quantile import QuantileForestRegressor


def predicted(model: Model, table: Table) -> Output:
    """What the fitted ``model`` gives for the rows of ``table``."""
    state, output = model.state_, _values(model, table.read_by(model))
    names = state.target_names
    are_named = len(names) > 1 and names != tuple(f"y{index}" for index in range(len(names)))
    exposure = "exposure" if state.has_exposure else None
    return replace(output, exposure=exposure, targets=names if are_named else ())


def _values(model: Model, table: Table) -> Output:
    classes = model.state_.classes
    match model:
        case QuantileForestRegressor():
            levels = np.ravel(model.quantiles)
            listed = tuple(levels.tolist()) if np.ndim(model.quantiles) else ()
            return Output(quantiles(model.state_, levels, table), len(levels), quantiles=listed)
        case BoostedTrees():
            raw, width = tree_totals(model.state_, table), len(model.state_.baseline)
            if listed := model.state_.quantiles:
                return Output(raw.in_order(width), width, quantiles=listed)
            return linked(raw, width, classes, model.state_.log_link)
        case AveragedTrees():
            mean = tree_totals(model.state_, table) / float(len(model.state_.forest))
            if model.state_.class_count == 2:
                return Output(side_by_side([1.0 - mean, mean]), 2, classes)
            return Output(mean, len(model.state_.baseline), classes)
        case LinearModel():
            return linear_output(model, table)
        case Perceptron():
            raw = through_layers(table, model.coefs_, model.intercepts_, model.state_.activation)
            return linked(raw, model.n_outputs_, classes)
        case TabularNet():
            width = model.state_.network.dense.layers[-1].shape[2]
            return linked(raw_predictions(model.state_, table), width, classes)
    raise refusal(model)


def refusal(model: Any) -> InputError:
    """The error for a model that has no ONNX form."""
    return InputError(
        f"Cannot export a {type(model).__name__}. Export takes torchml's linear models, trees, "
        "forests, boosting and networks, and ensembles of them. Fit again with only those, as in "
        "--models ridge,forest,boosting."
    )

"""Single models as parts of a graph."""

from typing import Any

from torchml.base.estimators.model import Model
from torchml.core.errors import InputError
from torchml.export.graph import side_by_side
from torchml.export.linear import linear_output
from torchml.export.outputs import Output, linked, through_layers
from torchml.export.table import Table
from torchml.export.trees import quantiles, tree_totals
from torchml.linear.estimators.base import LinearModel
from torchml.neural.mlp import MLPClassifier, MLPRegressor
from torchml.trees.boosting.base import BoostedTrees
from torchml.trees.forest.base import AveragedTrees
from torchml.trees.forest.quantile import QuantileForestRegressor


def predicted(model: Model, table: Table) -> Output:
    table, classes = table.read_by(model), getattr(model, "classes_", None)
    match model:
        case QuantileForestRegressor():
            return Output(quantiles(model, table), len(model._levels_wanted()))
        case BoostedTrees():
            is_log = getattr(model, "_log_link", False)
            return linked(tree_totals(model, table), len(model._baseline), classes, is_log)
        case AveragedTrees():
            mean, width = (
                tree_totals(model, table) / float(len(model._forest)),
                len(model._baseline),
            )
            if classes is not None and len(classes) == 2:
                return Output(side_by_side([1.0 - mean, mean]), 2, classes)
            return Output(mean, width, classes)
        case LinearModel():
            return linear_output(model, table)
        case MLPRegressor() | MLPClassifier():
            raw = through_layers(table, model.coefs_, model.intercepts_, model._activation)
            return linked(raw, len(model.intercepts_[-1]), classes)
    raise refusal(model)


def refusal(model: Any) -> InputError:
    return InputError(
        f"Cannot export a {type(model).__name__}. Export takes torchml's linear models, trees, "
        "forests, boosting and networks, and ensembles of them. Fit again with only those, as in "
        "--models ridge,forest,boosting."
    )

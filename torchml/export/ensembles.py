"""Estimators that are built from others: pipelines, searches, ensembles and the workflow."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from torchml.auto.ensemble.blend import Blend
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.link import LARGEST_LOG, Link
from torchml.auto.model import AutoModel
from torchml.base.estimators.model import Model
from torchml.core.errors import InputError
from torchml.export.encoders import encoded
from torchml.export.features import built, cleaned
from torchml.export.graph import Value, total
from torchml.export.models import predicted, refusal
from torchml.export.outputs import Output
from torchml.export.table import Table
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.encoders.transformer import Transformer
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.selection.bagging import BaggingClassifier, BaggingRegressor
from torchml.selection.conformal import ConformalRegressor
from torchml.selection.search import GridSearchCV, RandomizedSearchCV
from torchml.selection.stacking import StackingClassifier, StackingRegressor


def output_of(model: Any, table: Table) -> Output:
    """The predictions of any fitted ``model`` for ``table``."""
    match _ours(model):
        case Predictor():
            link, output = model.link, output_of(model[:], table)
            return replace(
                _linked(link, output), exposure=link.exposure, targets=link.targets or ()
            )
        case Pipeline():
            return output_of(model.steps[-1][1], _through(model.steps[:-1], table))
        case Model():
            return predicted(model, table)
        case AutoModel():
            return output_of(model.best_estimator_, table)
        case GridSearchCV() | RandomizedSearchCV():
            return output_of(_best(model), table)
        case ConformalRegressor():
            return output_of(model.estimator_, table)
        case Blend():
            outputs = [output_of(member, table) for member in model.estimators_]
            parts = [own.values * float(w) for own, w in zip(outputs, model.weights, strict=True)]
            return replace(outputs[0], values=_tempered(total(parts), model), scores=None)
        case BaggingRegressor() | BaggingClassifier():
            return _bagged(model, table)
        case StackingRegressor() | StackingClassifier():
            return output_of(model.final_estimator_, _stacked(model, table))
    raise refusal(model)


def _ours(step: Any) -> Any:
    """``step``, unless it may compute something else than this package's class does."""
    is_ours = type(step) is Pipeline or type(step).__module__.startswith("torchml.")
    return step if is_ours else None


def _best(search: Any) -> Any:
    if not hasattr(search, "best_estimator_"):
        raise InputError("Cannot export a search that holds no best estimator. Fit it with refit.")
    return search.best_estimator_


def _through(steps: list[tuple[str, Any]], table: Table) -> Table:
    for _, step in steps:
        match _ours(step):
            case Pipeline():
                table = _through(step.steps, table)
            case TableCleaner():
                table = cleaned(step, table)
            case FeatureBuilder():
                table = built(step, table)
            case Transformer():
                table = encoded(step, table)
            case _ if step not in (None, "passthrough"):
                raise InputError(
                    f"Cannot export the step {type(step).__name__}. Export takes torchml's "
                    "cleaner, feature builder, scaler and encoders of categories."
                )
    return table


def _linked(link: Link, output: Output) -> Output:
    """``output`` after the link's threshold, or back from its logarithm."""
    if link.threshold is not None:
        probability = output.values.columns([link.positive]).as_vector()
        passes = probability.then("GreaterOrEqual", float(link.threshold)).long()
        return replace(output, choice=passes if link.positive else 1 - passes)
    if link.log_shift is None:
        return output
    logs = output.values.filled(output.values.then("Greater", LARGEST_LOG), LARGEST_LOG)
    return replace(output, values=logs.then("Exp") - float(link.log_shift))


def _tempered(probabilities: Value, blend: Blend) -> Value:
    if blend.temperature == 1:
        return probabilities
    powers = probabilities.then("Pow", 1 / float(blend.temperature))
    return powers / powers.then("ReduceSum", [1])


def _for_all(output: Output, classes: np.ndarray | None) -> Value:
    """The values, with a probability of zero for the ``classes`` that the model never saw."""
    if classes is None or output.classes is None or len(classes) == len(output.classes):
        return output.values
    return output.values.times(output.classes[:, None] == classes)


def _bagged(model: Any, table: Table) -> Output:
    classes = getattr(model, "classes_", None)
    if hasattr(model, "feature_names_in_"):
        table = table.matched(model.feature_names_in_.tolist())
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    outputs = [output_of(member, table.select(indices)) for member, indices in pairs]
    mean = total([_for_all(own, classes) for own in outputs]) / float(len(outputs))
    return Output(mean, outputs[0].width if classes is None else len(classes), classes)


def _stacked(model: Any, table: Table) -> Table:
    """What the final estimator reads."""
    parts, classes = [], model.state_.classes
    for member, method in zip(model.estimators_, model.stack_method_, strict=True):
        output = output_of(member, table)
        if classes is None:
            parts.append(Table.dense(output.values, output.width))
        elif method == "predict":
            indices = np.searchsorted(classes, member.classes_).astype(np.float64)
            parts.append(Table.dense(output.chosen().rows_of(indices[:, None]), 1))
        elif method == "decision_function":
            assert output.scores is not None
            parts.append(output.scores)
        else:
            probabilities = Table.dense(_for_all(output, classes), len(classes))
            parts.append(probabilities.select([1]) if len(classes) == 2 else probabilities)
    return Table.joined([*parts, table] if model.passthrough else parts)

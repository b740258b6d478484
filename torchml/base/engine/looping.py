"""Predicting and scoring with one fitted estimator, of any library."""

import inspect
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from torch import Tensor

from torchml.base.data.inputs import Target, row_count, take
from torchml.base.engine.dataset import Dataset
from torchml.base.engine.jobs import Outputs, Result, Scorer, Split
from torchml.base.engine.planning import final_step
from torchml.base.engine.scoring import score_batch
from torchml.base.estimators.model import r2_of
from torchml.core.errors import InputError
from torchml.core.tensors import like_input, to_float64, to_numpy, to_tensor
from torchml.metrics.scoring import Metric


class _WithArguments:
    """A fitted estimator that gives ``predict`` and ``score`` further arguments of some rows."""

    def __init__(self, estimator: Any, arguments: dict[str, Any]) -> None:
        self._estimator, self._arguments = estimator, arguments

    def __getattr__(self, name: str) -> Any:
        return getattr(self._estimator, name)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._estimator)

    def predict(self, X: Any, **given: Any) -> Any:
        arguments, model = self._arguments | given, final_step(self._estimator)
        if "exposure" not in arguments or "exposure" in inspect.signature(model.predict).parameters:
            return self._estimator.predict(X, **arguments)
        exposure = arguments.pop("exposure")
        rates = self._estimator.predict(X, **arguments)
        return rates * like_input(to_float64(exposure), rates)

    def score(self, X: Any, y: Any, **given: Any) -> Any:
        model = self._estimator
        taken = inspect.signature(final_step(model).score).parameters
        if "exposure" in self._arguments and "exposure" not in taken:  # it would score the rates
            return r2_of(y, self.predict(X), given.get("sample_weight"))
        while isinstance(model, Pipeline):  # whose own ``score`` passes on nothing but weights
            X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
        return model.score(X, y, **{k: v for k, v in self._arguments.items() if k in taken} | given)


def for_rows(estimator: Any, dataset: Dataset, rows: np.ndarray | None) -> Any:
    """``estimator``, set to predict the dataset's ``rows`` with their exposure or the like."""
    arguments = dataset.predict_arguments(estimator, rows)
    return _WithArguments(estimator, arguments) if arguments else estimator


def score_rows(
    estimator: Any, scorer: Scorer, X: Any, dataset: Dataset, rows: np.ndarray | None = None
) -> float:
    """The signed score of a fitted ``estimator`` on ``X``, which holds the dataset's ``rows``."""
    weights, estimator = take(dataset.weights, rows), for_rows(estimator, dataset, rows)
    if not isinstance(scorer, Metric):
        extra = {} if weights is None else {"sample_weight": weights}
        y = take(dataset.y, rows)
        score = scorer(estimator, X, y, **extra) if scorer else estimator.score(X, y, **extra)
        if isinstance(score, dict):
            raise InputError(
                "A function in scoring must return one number, not a dict. For several scores, "
                "pass a dict of functions as scoring."
            )
        return float(score)
    assert dataset.target is not None
    output = _output(estimator, X, scorer, dataset.target)
    truth = to_tensor(take(dataset.target.values, rows), output.device)
    weights = output.new_ones(len(truth)) if weights is None else to_tensor(weights, output.device)
    if dataset.target.classes is None and truth[0].numel() != output.shape[1]:
        raise InputError(
            f"{scorer.name} cannot score {output.shape[1]} columns of predictions against "
            f"{truth[0].numel()} of targets. Pass a function as scoring."
        )
    exposure = take(dataset.exposure_on(output.device), rows)
    return float(score_batch(scorer, truth, output, weights, exposure))


def evaluate(
    estimator: Any, dataset: Dataset, table: Any, split: Split, outputs: Outputs
) -> Result:
    """The ``outputs`` of an estimator that was fitted on ``table``, a form of the dataset's."""
    given = dataset.X if split.columns is None else table  # what a user's function expects

    def scores(rows: np.ndarray | None) -> np.ndarray:
        tables = (table if isinstance(own, Metric | None) else given for own in outputs.scorers)
        pairs = zip(outputs.scorers, tables, strict=True)
        return np.array(
            [score_rows(estimator, own, take(X, rows), dataset, rows) for own, X in pairs]
        )

    result = Result(scores(split.test), scores(split.train) if outputs.train_scores else None)
    if outputs.predictions:
        classes = dataset.target.classes if dataset.target else None
        result.predictions = predict_rows(
            for_rows(estimator, dataset, split.test), take(table, split.test), classes
        )
    return result


def predict_rows(estimator: Any, X: Any, classes: np.ndarray | None, hard: bool = False) -> Tensor:
    """Values (N, targets) in float64, or a probability for each of ``classes``.

    Those are 0 or 1 if they are to be ``hard``, or if the estimator gives only labels.
    """
    if classes is None:
        return to_float64(estimator.predict(X)).reshape(row_count(X), -1)
    if hard or not hasattr(estimator, "predict_proba"):
        return to_float64(to_numpy(estimator.predict(X))[:, None] == classes)
    return _for_all(to_float64(estimator.predict_proba(X)), estimator, classes)


def _for_all(known: Tensor, estimator: Any, classes: np.ndarray) -> Tensor:
    """``known``, with zeros for the ``classes`` that the estimator never saw."""
    output = known.new_zeros(len(known), len(classes))
    output[:, np.searchsorted(classes, estimator.classes_).tolist()] = known
    return output


def _output(estimator: Any, X: Any, metric: Metric, target: Target) -> Tensor:
    """What ``metric`` reads, as (N, targets), or with a column for every class of ``target``."""
    hard = metric.reads == "class"
    if target.classes is None or hard or hasattr(estimator, "predict_proba"):
        return predict_rows(estimator, X, target.classes, hard)
    if metric.reads == "rank":
        known = to_float64(estimator.decision_function(X))
        if len(target.classes) == 2:
            return known[:, None]
        known = known if known.ndim == 2 else torch.stack([-known, known], 1)
        return _for_all(known, estimator, target.classes)
    raise InputError(f"{metric.name} needs probabilities, which {type(estimator).__name__} lacks.")

"""Predictions for the rows that each fold holds out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.inputs import take
from torchml.base.engine import (
    Candidate,
    Dataset,
    Job,
    Outputs,
    Result,
    Run,
    Split,
    for_rows,
    is_batchable,
    predict_rows,
)
from torchml.base.estimators.running import current_progress
from torchml.core.errors import InputError
from torchml.core.progress import portion
from torchml.core.tensors import to_float64, to_numpy, to_tensor

METHODS = ("predict_proba", "decision_function", "predict")


def response(fitted: Any, X: Any, method: str, classes: np.ndarray | None) -> Tensor:
    """The result (N, K) of ``method`` in float64. A label comes as its index in ``classes``.

    Probabilities have a column for each of ``classes``, and are 0 or 1 if it gives only labels.
    """
    if classes is not None and method == "predict_proba":
        return predict_rows(fitted, X, classes)
    result = getattr(fitted, method)(X)
    if classes is not None and method == "predict":
        result = np.searchsorted(classes, to_numpy(result))
    elif classes is not None and len(fitted.classes_) < len(classes):
        raise InputError(
            f"A fold lacks a class, for which {method} then has no score. Use stratified folds, "
            "or predict_proba."
        )
    return to_float64(result).reshape(len(result), -1)


def fold_responses(
    dataset: Dataset, splits: Sequence[Split], estimators: Sequence[Any], methods: Sequence[str]
) -> list[Tensor]:
    """Each estimator's ``response`` for the test rows of all ``splits``, one after another."""
    classes = dataset.target.classes if dataset.target else None
    asked = {Candidate(own): method for own, method in zip(estimators, methods, strict=True)}
    found: dict[tuple[Candidate, Split], Tensor] = {}

    def is_predicted(candidate: Candidate) -> bool:
        """Whether a run's own predictions tell the response, with no fitted estimator."""
        is_known = dataset.target is not None and asked[candidate] != "decision_function"
        return is_known and is_batchable(candidate.estimator)

    def collect(job: Job, result: Result) -> None:
        method, output = asked[job.candidate], result.predictions
        if output is None:
            X = take(dataset.table(result.estimator, is_kept=True), job.split.test)
            output = response(
                for_rows(result.estimator, dataset, job.split.test), X, method, classes
            )
        elif classes is not None and method == "predict":
            output = output.argmax(1, keepdim=True).double()
        found[job.candidate, job.split] = output

    for predicts in (True, False):
        some = [candidate for candidate in asked if is_predicted(candidate) == predicts]
        jobs = [Job(split, own, keep_estimator=not predicts) for own in some for split in splits]
        done = len(found) / (len(asked) * len(splits))
        progress = portion(current_progress(), done, len(some) / len(asked))
        Run(dataset, jobs, Outputs(predictions=predicts), collect=collect).finish(progress)
    by_fold = ([found[candidate, split] for split in splits] for candidate in asked)
    return [torch.cat([part.to(parts[0].device) for part in parts]) for parts in by_fold]


def out_of_fold_responses(
    dataset: Dataset, splits: Sequence[Split], estimators: Sequence[Any], methods: Sequence[str]
) -> list[Tensor]:
    """Each estimator's ``response`` by row of the table, for splits that hold each out once."""
    rows = np.concatenate([split.test for split in splits])
    counts = np.bincount(rows, minlength=len(dataset))
    if (counts != 1).any():
        row = int((counts != 1).argmax())
        raise InputError(
            f"cv must hold out every row once, as KFold does, but it holds out row {row} "
            f"{counts[row]} times."
        )
    outputs = fold_responses(dataset, splits, estimators, methods)
    return [output[to_tensor(rows.argsort(), output.device)] for output in outputs]

"""What fitted estimators say of rows, and of the rows that each fold holds out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from torchml.base.batches import Search, ends_batchable
from torchml.base.data.inputs import Target, row_count, take
from torchml.base.looping import fit_rows, predict_rows
from torchml.base.problem import Problem
from torchml.base.runner import Runner
from torchml.core.errors import InputError
from torchml.core.tensors import to_float64, to_numpy, to_tensor

METHODS = ("predict_proba", "decision_function", "predict")


def response(fitted: Any, X: Any, method: str, classes: np.ndarray | None) -> Tensor:
    """The result (N, K) of ``method`` in float64. A label comes as its place in ``classes``.

    Probabilities have a column for each of ``classes``, and are 0 or 1 if it gives only labels.
    """
    if classes is not None and method == "predict_proba":
        return predict_rows(fitted, Problem(X, None, Target(np.empty(0), classes), None, []), None)
    result = getattr(fitted, method)(X)
    if classes is not None and method == "predict":
        result = np.searchsorted(classes, to_numpy(result))
    elif classes is not None and len(fitted.classes_) < len(classes):
        raise InputError(
            f"A fold lacks a class, for which {method} then has no score. Use stratified folds, "
            "or predict_proba."
        )
    return to_float64(result).reshape(len(result), -1)


class HeldOut:
    """Predictions for the held-out rows of a problem's folds."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._runner = problem, Runner(problem, [], keep_outputs=True)
        self._classes = problem.target.classes if problem.target else None
        self.rows = np.concatenate([test for _, test in problem.splits])
        self.refit = self._runner.refit

    def outputs(self, estimators: Sequence[Any], methods: Sequence[str]) -> list[Tensor]:
        """Each estimator's ``response`` for ``rows``."""
        pairs = list(zip(estimators, methods, strict=True))
        batched = [place for place, pair in enumerate(pairs) if self._is_batched(*pair)]
        outputs = {}
        if batched:  # in one run, so that pipelines with the same earlier steps share them
            searches = [Search(estimators[place], [{}]) for place in batched]
            for place, folds in zip(batched, self._runner.run(searches).outputs, strict=True):
                outputs[place] = torch.cat([part.to(folds[0].device) for part in folds])
                if self._classes is not None and methods[place] == "predict":
                    outputs[place] = outputs[place].argmax(1, keepdim=True).double()
        return [outputs[p] if p in outputs else self._loop(*pair) for p, pair in enumerate(pairs)]

    def by_row(self, estimators: Sequence[Any], methods: Sequence[str]) -> list[Tensor]:
        """The same in the order of the table, for folds that hold out every row once."""
        counts = np.bincount(self.rows, minlength=row_count(self._problem.X))
        if (counts != 1).any():
            row = int((counts != 1).argmax())
            raise InputError(
                f"cv must hold out every row once, as KFold does, but it holds out row {row} "
                f"{counts[row]} times."
            )
        order = self.rows.argsort()
        return [out[to_tensor(order, out.device)] for out in self.outputs(estimators, methods)]

    def _is_batched(self, estimator: Any, method: str) -> bool:
        is_known = self._problem.target is not None and method != "decision_function"
        return is_known and ends_batchable(estimator)

    def _loop(self, estimator: Any, method: str) -> Tensor:
        problem, parts = self._problem.placed(estimator), []
        for train, test in problem.splits:
            fitted = fit_rows(clone(estimator), problem, train)
            parts.append(response(fitted, take(problem.X, test), method, self._classes))
        return torch.cat(parts)

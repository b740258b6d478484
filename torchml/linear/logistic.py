"""Logistic regression."""

import math
from collections.abc import Sequence
from typing import Any

from torchml.base.estimator import as_output
from torchml.base.model import Classifier
from torchml.base.rows import Rows
from torchml.core.devices import DeviceLike, device_name, float32_device
from torchml.core.errors import check_number
from torchml.core.progress import Progress
from torchml.linear.model import MAX_ITER, TOL, LinearFits, LinearModel, raw_scores
from torchml.linear.sparse import SparseTerm, dense_if_small
from torchml.linear.terms import RowTerm
from torchml.losses import default_loss


class LogisticRegression(Classifier, LinearModel):
    """Binary or multinomial logistic regression.

    Minimises ``C * sum(log loss) + l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2``.
    ``C=inf`` means no penalty. ``tol`` bounds how far the objective may end above its minimum, as
    a share of it.

    Examples
    --------
    >>> LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).predict([[3]])
    array(['yes'], dtype='<U3')
    """

    _batched = ("C", "l1_ratio")

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.device = device

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class (N,), or a score for each of many (N, classes)."""
        raw = self._apply(lambda rows: raw_scores(rows, *self._parameters(rows))[0].T, X)
        return as_output(raw.squeeze(1).contiguous(), X)

    def _check_options(self) -> None:
        super()._check_options()
        check_number("C", self.C, 0, math.inf, "(]")
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        strength = 1 / (float(self.C) * total_weight)
        return strength * float(self.l1_ratio), strength * (1 - float(self.l1_ratio))

    def _fold_bytes(self, rows: int, width: int) -> int:
        # Away from the CPU, all folds are copied into one tensor, and perhaps into float32.
        return (8 if device_name(self.device) == "cpu" else 20) * rows * (width + 1)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        folds, loss = dense_if_small(folds), default_loss(classes)
        term = (
            SparseTerm(folds, loss, self.fit_intercept)
            if folds[0].is_sparse
            else RowTerm(folds, loss, self.fit_intercept, float32_device(self.device))
        )
        return self._solve(term, folds, candidates, classes, progress)

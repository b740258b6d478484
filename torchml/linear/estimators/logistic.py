"""Logistic regression."""

import math
from collections.abc import Sequence
from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from torchml.base.data.rows import Rows
from torchml.base.estimators.class_weights import class_weighted
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_number
from torchml.core.progress import Progress
from torchml.core.random import RandomState
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearModel
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.estimators.gradient_descent import SteppedModel, is_stochastic


class LinearClassifier(Classifier, LinearModel):
    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class (N,), or a score for each of many (N, classes)."""
        return as_output(self._apply(lambda rows: self._raw(rows).T, X).squeeze(1).contiguous(), X)


class LogisticRegression(LinearClassifier, SteppedModel):
    """Binary or multinomial logistic regression.

    Minimises ``C * sum(log loss) + l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2``.
    ``C=inf`` means no penalty. ``tol`` bounds how far the objective may end above its minimum, as
    a share of it. ``class_weight`` is "balanced", or a weight for each label. For ``solver`` and
    its options, see ``LinearRegression``.

    Examples
    --------
    >>> LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).predict([[3]])
    array(['yes'], dtype='<U3')
    """

    _batched = ("C", "l1_ratio")
    C: float
    l1_ratio: float
    class_weight: Any

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        class_weight: Any = None,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """With ``solver="sgd"``, go on learning from one pass through more rows.

        The first call lists all the ``classes``.
        """
        if self.class_weight == "balanced":
            raise InputError("partial_fit cannot balance classes. Give class_weight as a dict.")
        self._fitting(lambda: self._take_chunk(X, y, sample_weight, classes), X)
        return self

    def _check_options(self) -> None:
        super()._check_options()
        check_number("C", self.C, 0, math.inf, "(]")
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        strength = 1 / (float(self.C) * total_weight)
        return strength * float(self.l1_ratio), strength * (1 - float(self.l1_ratio))

    def _weighted(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        return rows.changed(weights=class_weighted(self.class_weight, rows))

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        return super()._fit_batch(list(map(self._weighted, folds)), candidates, classes, progress)

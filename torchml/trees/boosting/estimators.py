"""Gradient boosting."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.random import RandomState
from torchml.losses import (
    CustomLoss,
    HuberLoss,
    Loss,
    QuantileLoss,
    SquaredLoss,
    TweedieLoss,
    default_loss,
)
from torchml.trees.boosting.base import BoostedTrees

_LOG_LOSSES = ("poisson", "gamma", "tweedie")


class GradientBoostingRegressor(Regressor, BoostedTrees):
    """Histogram gradient boosting for numbers. docs/trees.md describes the options.

    Parameters
    ----------
    loss : str or function
        "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie";
        or ``loss(raw, y)``, in torch, giving one value per row. The model then predicts ``raw``.
    quantile : float
        The level of the quantile loss.
    power : float
        Of the Tweedie loss, from 1 (Poisson) to 2 (gamma).
    huber_delta : float, optional
        Where the Huber loss turns linear. By default, twice the median residual of each round.

    Examples
    --------
    >>> rows, y = [[x] for x in range(100)], [0] * 50 + [10] * 50
    >>> model = GradientBoostingRegressor(loss=lambda raw, y: (raw - y).cosh().log())
    >>> model.fit(rows, y).predict([[70]]).round(2)
    array([10.])
    """

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | None = None,
        power: float = 1.5,
        huber_delta: float | None = None,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = 7,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 3,
        l2_regularization: float | None = None,
        max_features: float | str | None = "auto",
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 40,
        tol: float = 0.0,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    quantile: float | None
    power: float
    huber_delta: float | None

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """The predictions after each round."""
        for raw in self._stages(X):
            yield as_output(self._linked(raw)[:, 0], X)

    def _check_options(self) -> None:
        super()._check_options()
        self._loss(0)

    def _loss(self, classes: int) -> Loss:
        if callable(self.loss):
            return CustomLoss(self.loss, SquaredLoss(), 0)
        check_choice(
            "loss",
            self.loss,
            ("squared_error", "absolute_error", "huber", "quantile", *_LOG_LOSSES),
        )
        if self.loss in _LOG_LOSSES:
            check_number("power", self.power, 1, 2, "[]")
            return TweedieLoss({"poisson": 1, "gamma": 2}.get(self.loss, self.power))
        if self.loss == "huber":
            if self.huber_delta is not None:
                check_number("huber_delta", self.huber_delta, 0, ends="()")
            return HuberLoss(self.huber_delta)
        if self.loss == "quantile":
            check_number("quantile", self.quantile, 0, 1, "()")
            return QuantileLoss(float(self.quantile or 0))
        return QuantileLoss(0.5) if self.loss == "absolute_error" else SquaredLoss()

    def _fit_rows(self, rows: Rows, X: Any, learned: int | None = None) -> None:
        if self._is_warm() and self._log_link != (self.loss in _LOG_LOSSES):
            raise InputError("A warm start cannot change between a loss on logarithms and another.")
        super()._fit_rows(rows, X, learned)
        self._log_link: bool = self.loss in _LOG_LOSSES

    def _finish(self, totals: Tensor, trees: int, classes: int) -> Tensor:
        return self._loss(0).link(totals)

    def _linked(self, raw: Tensor) -> Tensor:
        return raw.exp() if self._log_link else raw

    def _predict(self, features: Any) -> Tensor:
        return self._linked(self._totals(features))


class GradientBoostingClassifier(Classifier, BoostedTrees):
    """Histogram gradient boosting for classes. docs/trees.md describes the options.

    Parameters
    ----------
    loss : "log_loss" or function
        ``loss(raw, y)``, in torch, gives one value per row. For two classes ``raw`` is the log
        odds and ``y`` is 0.0 or 1.0; for more, they are as ``cross_entropy`` takes them.

    Examples
    --------
    >>> rows = [[x] for x in range(90)]
    >>> GradientBoostingClassifier().fit(rows, [2] * 30 + [7] * 30 + [40] * 30).predict([[45]])
    array([7])
    """

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        class_weight: Any = None,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = 7,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 3,
        l2_regularization: float | None = None,
        max_features: float | str | None = "auto",
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 40,
        tol: float = 0.0,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class (N,), or a score for each of many (N, classes)."""
        return as_output(self._apply(self._totals, X).squeeze(1), X)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """``decision_function`` after each round."""
        for raw in self._stages(X):
            yield as_output(raw.squeeze(1), X)

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """``predict_proba`` after each round."""
        for raw in self._stages(X):
            yield as_output(self._finish(raw, 0, self._class_count()).contiguous(), X)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """``predict`` after each round."""
        for raw in self._stages(X):
            yield self._labels(self._finish(raw, 0, self._class_count()).argmax(1), X)

    def _check_options(self) -> None:
        super()._check_options()
        if not callable(self.loss):
            check_choice("loss", self.loss, ["log_loss"])

    def _loss(self, classes: int) -> Loss:
        usual = default_loss(classes)
        return CustomLoss(self.loss, usual, classes) if callable(self.loss) else usual

    def _finish(self, totals: Tensor, trees: int, classes: int) -> Tensor:
        return default_loss(classes).link(totals.T).T

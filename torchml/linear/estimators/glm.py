"""What the generalised linear models of counts and amounts share."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from torchml.base.data.exposure import exposed_weights, read_exposure
from torchml.base.data.inputs import Target, read_target, row_count
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.exposed import ExposureRegressor
from torchml.base.estimators.modules import Exp, Layers, linear_layer
from torchml.base.estimators.state import state_of
from torchml.core import processes
from torchml.core.devices import CPU
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.core.vectors import read_weights, row_label
from torchml.linear.datafits.base import Datafit
from torchml.linear.datafits.deviance import DevianceLoss
from torchml.linear.datafits.linear_predictor import scores_by_tile
from torchml.linear.estimators.base import LinearModel, LinearRegressor, SummarisedModel
from torchml.linear.estimators.fitted import LinearFits
from torchml.losses import Loss


class GeneralizedLinearModel(ExposureRegressor, LinearRegressor, SummarisedModel):
    """Half the mean deviance of a subclass's ``_loss``, plus an elastic-net penalty."""

    _batched = ("alpha", "l1_ratio")
    _ignored = ("solver",)
    alpha: float
    l1_ratio: float
    solver: str
    balance = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Fit to the table ``X`` and the counts or amounts ``y``.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """

        def fit() -> None:
            self._check_options()
            self._checked_target(y, row_count(self._table(X)), sample_weight)
            self._fit_rows(self._training_rows(X, y, sample_weight, exposure=exposure), X)

        self._fitting(fit, X)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """D², the share of the deviance that the model explains.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        raw, loss = self._apply(lambda rows: self._raw_scores(rows).T, X).T, self._loss(0)
        count = raw.shape[1]
        target = self._checked_target(y, count, sample_weight)
        exposed = read_exposure(exposure, count)
        weights = read_weights(exposed_weights(sample_weight, exposed, target, y), count)
        rates = target.values
        if exposed is not None:
            self._check_exposure()
            rates, weights = rates / (exposed + (exposed == 0)), weights * exposed
        kept = weights > 0
        truth, shares = (to_tensor(values[kept], raw.device) for values in (rates, weights))
        raw = raw[:, to_tensor(kept, raw.device)]
        null = loss.baseline(truth, shares)[:, None].expand_as(raw)
        deviance, null_deviance = (float(loss.value(own, truth) @ shares) for own in (raw, null))
        if (truth == truth[0]).all():  # as for R², there is nothing to explain
            return float(torch.allclose(loss.link(raw), truth, rtol=1e-6, atol=0))
        return 1 - deviance / null_deviance

    def to_module(self) -> nn.Module:
        """A trainable copy that gives the rates that ``predict`` does."""
        if not has_log_link(self):
            return super().to_module()
        coef, intercept = state_of(self).parameters(CPU)
        return Layers(linear_layer(coef[0], intercept[0]), Exp(), is_vector=True)

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")
        check_choice("solver", self.solver, ("auto", "lbfgs", "newton-cholesky"))
        check_choice("balance", self.balance, (True, False))
        if self.balance and not self.fit_intercept:
            raise InputError("balance=True moves the intercept, so it needs fit_intercept=True.")

    def _check_exposure(self) -> None:
        if not has_log_link(self):
            raise InputError("exposure needs a log link. Set power to 1 or more, or link='log'.")

    def _checked_target(self, y: Any, rows: int, sample_weight: Any) -> Target:
        """The target, if the model's distribution can give every value that has a weight."""
        target, loss = read_target(y, rows, False), self._loss(0)
        if isinstance(loss, DevianceLoss):
            wrong = loss.is_outside(target.values) & (read_weights(sample_weight, rows) > 0)
            if wrong.any():
                value = target.values[row := int(wrong.argmax())]
                hint = "" if value else " For amounts with zeros, use TweedieRegressor(power=1.5)."
                raise InputError(
                    f"{type(self).__name__} needs targets {loss.domain}, but the one in "
                    f"{row_label(row, y)}, {value:g}, is {'negative' if value else 'not'}.{hint}"
                )
        return target

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha * self.l1_ratio), float(self.alpha * (1 - self.l1_ratio))

    def _datafit(self, folds: Sequence[Rows], loss: Loss) -> Datafit:
        for rows in folds:
            loss.check_target(rows.target)
        return super()._datafit(folds, loss)

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        fits = yield from super()._fit_batch(batch.as_rates())
        if self.balance and has_log_link(self):
            for fold, rows in enumerate(fits.folds):
                fits.intercept[fold] += _log_shortfall(rows, *fits.parameters(fold))
        return fits

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = has_log_link(self)
        return tags


def has_log_link(model: LinearModel) -> bool:
    """Whether the model predicts the exponential of ``X @ coef + intercept``."""
    return isinstance(model, GeneralizedLinearModel) and model._loss(0).has_log_link


def _log_shortfall(rows: Rows, coef: Tensor, intercept: Tensor) -> Tensor:
    """The logarithm (H, 1) of the actual total of ``rows`` over each predicted one."""
    predicted = torch.zeros_like(intercept)
    for tile, raw in scores_by_tile(rows, coef, intercept):
        predicted += raw.exp_() @ rows.weights[tile]
    return (processes.total(rows.target @ rows.weights) / processes.total(predicted)).log()

"""Regression of counts and rates."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import nn

from torchml.base.data.inputs import read_target, row_count
from torchml.base.data.rows import Rows
from torchml.base.estimators.modules import Exp, Layers, linear_layer
from torchml.base.estimators.state import state_of
from torchml.base.estimators.table import as_output
from torchml.core.devices import CPU, DeviceLike
from torchml.core.errors import InputError, check_number
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.vectors import read_weights, row_label
from torchml.linear.datafits.base import Datafit
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearRegressor
from torchml.losses import Loss, PoissonLoss


class PoissonRegressor(LinearRegressor):
    """Poisson regression, for counts whose mean is ``exposure * exp(X @ coef + intercept)``.

    It minimises half the mean Poisson deviance plus ``alpha * sum(coef**2) / 2``. With an exposure,
    that is the deviance of ``y / exposure``, weighted by the exposure.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the L2 penalty. 0 gives the plain maximum likelihood.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficient of each feature in the logarithm of the rate.
    intercept_ : float
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> model = PoissonRegressor(alpha=0).fit([[0], [1]], [10, 10], exposure=[5, 1])
    >>> model.predict([[0], [1]]).round(3), model.predict([[1]], exposure=[3]).round(3)
    (array([ 2., 10.]), array([30.]))
    """

    _batched = ("alpha",)
    _scoring = "d2_poisson"
    alpha: float

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Fit to the table ``X`` and the counts ``y``.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        return super().fit(X, *_rates(y, row_count(self._table(X)), sample_weight, exposure))

    def predict(self, X: Any, exposure: Any = None) -> Any:
        """The expected count of each row over its exposure.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        rates = self._apply(self._predict, X)[:, 0]
        if exposure is None:
            return as_output(rates, X)
        given = to_numpy(exposure)
        if given.shape in ((), rates.shape) and np.all(given == 0):  # which weights may not be
            return as_output(0 * rates, X)
        exposed = to_tensor(read_weights(exposure, len(rates), "exposure"), rates.device)
        return as_output(rates * exposed, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """D², the share of the Poisson deviance that the model explains.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        raw, loss = self._apply(lambda rows: self._raw_scores(rows).T, X).T, PoissonLoss()
        target, weights = (
            to_tensor(v, raw.device) for v in _rates(y, raw.shape[1], sample_weight, exposure)
        )
        null = loss.baseline(target, weights)[:, None].expand_as(raw)
        deviance, null_deviance = (float(loss.value(s, target) @ weights) for s in (raw, null))
        if len(target[weights > 0].unique()) == 1:  # as for R², there is nothing to explain
            return float(deviance <= 1e-12 * float(target @ weights))
        return 1 - deviance / null_deviance

    def to_module(self) -> nn.Module:
        """A trainable copy that gives the rates that ``predict`` does."""
        coef, intercept = state_of(self).parameters(CPU)
        return Layers(linear_layer(coef[0], intercept[0]), Exp(), is_vector=True)

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self.alpha)

    def _loss(self, class_count: int) -> Loss:
        return PoissonLoss()

    def _datafit(self, folds: Sequence[Rows], loss: Loss) -> Datafit:
        for rows in folds:
            loss.check_target(rows.target)
        return super()._datafit(folds, loss)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _rates(y: Any, rows: int, sample_weight: Any, exposure: Any) -> tuple[np.ndarray, np.ndarray]:
    """The counts per unit of exposure, and their weights."""
    counts, weights = read_target(y, rows, False).values, read_weights(sample_weight, rows)
    exposed = read_weights(exposure, rows, "exposure")
    for wrong, fault in (
        (counts < 0, "is negative"),
        ((counts > 0) & (exposed == 0), "has no exposure"),
    ):
        if (wrong := wrong & (weights > 0)).any():
            row = int(wrong.argmax())
            raise InputError(f"The count in {row_label(row, y)}, {counts[row]:g}, {fault}.")
    return counts / np.where(exposed > 0, exposed, 1), weights * exposed

"""Standardising numbers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.inputs import as_table
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.base.estimators.table import weighed_rows
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.preprocess.encoders.transformer import Transformer


@fitted_state
class ScalerState(State):
    """The moments (D,) of the columns, as tensors if the fit was on one."""

    mean: np.ndarray | Tensor
    var: np.ndarray | Tensor
    scale: np.ndarray | Tensor
    seen: np.ndarray | None = None  # the weight of the rows that had a value

    @property
    def n_samples_seen(self) -> Any:
        if self.seen is None:
            return None
        seen = self.seen if (self.seen % 1).any() else self.seen.astype(np.int64)
        return seen[0] if (seen == seen[0]).all() else seen


class StandardScaler(Transformer):
    """Gives each column a mean of 0 and a standard deviation of 1. NaN stays NaN.

    A model that is fitted on its output takes the names of the columns, for plots and summaries.

    Parameters
    ----------
    copy : bool, default=True
        Has no effect: the input is never changed.
    with_mean : bool, default=True
        Whether to subtract each column's mean. A sparse matrix needs False.
    with_std : bool, default=True
        Whether to divide by each column's standard deviation.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    mean_ : array of shape (n_features,)
        The weighted mean of each column, without its missing values.
    var_ : array of shape (n_features,)
        The variance about that mean.
    scale_ : array of shape (n_features,)
        The standard deviation, or 1 for a constant column.
    n_samples_seen_ : number or array of shape (n_features,)
        The weight of the rows that had a value: one number, if all columns agree.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 0.7], [3, 0.7]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    state_: ScalerState
    mean_ = Learned[Any]()
    var_ = Learned[Any]()
    scale_ = Learned[Any]()
    n_samples_seen_ = Learned[Any]()

    _ignored = ("copy",)
    _takes_sparse = True

    def __init__(
        self,
        *,
        copy: bool = True,
        with_mean: bool = True,
        with_std: bool = True,
        device: DeviceLike = "auto",
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the table ``X``. Rows of weight zero are left out, and ``y`` is ignored."""
        return self._fit(X, sample_weight, None)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the table ``X`` as well as from the rows that it has seen."""
        return self._fit(X, sample_weight, vars(self).get("state_"))

    def _fit(self, X: Any, sample_weight: Any, before: ScalerState | None) -> Self:
        table, _, weights = weighed_rows(as_table(X), sample_weight)

        def fit() -> None:
            if before is None:
                self._learn_columns(table)
            values = self._read(table)
            shares = to_tensor(weights, values.device)
            mean, variance = mean_and_variance(values, shares)
            seen = np.full(len(mean), weights.sum())
            if isinstance(values, Tensor) and (missing := values.isnan()).any():
                seen = to_numpy(shares @ (~missing).double())
            if before is not None:
                mean, variance, seen = _pooled(before, mean, variance, seen)
            mean, var, scale = (like_input(v, X) for v in (mean, variance, scale_of(variance)))
            self._store(ScalerState(mean=mean, var=var, scale=scale, seen=seen))

        self._fitting(fit, table)
        return self

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Standardise the columns of ``X``.

        Parameters
        ----------
        copy : bool, default=None
            Has no effect.
        """
        return self._mapped(lambda values, mean, scale: (values - mean).div_(scale), X)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return standardised columns to their original units.

        Parameters
        ----------
        copy : bool, default=None
            Has no effect.
        """
        return self._mapped(lambda values, mean, scale: (values * scale).add_(mean), X)

    def _read(self, table: Any) -> Any:
        if isinstance(table, Sparse) and self.with_mean:
            raise InputError("To centre a sparse matrix would make it dense. Pass with_mean=False.")
        if isinstance(table, Sparse) and table.values.isnan().any():
            raise InputError("A sparse matrix to scale cannot hold a missing value (NaN).")
        return super()._read(table)

    def _mapped(self, formula: Callable[[Tensor, Tensor, Tensor], Tensor], X: Any) -> Any:
        def transform() -> Matrix:
            values = self._read_fitted(X)
            mean, scale = (
                to_tensor(own, values.device, torch.float64) for own in (self.mean_, self.scale_)
            )
            mean, scale = mean * bool(self.with_mean), scale ** bool(self.with_std)
            if isinstance(values, Sparse):
                at = values.columns.long()
                return values.with_values(formula(values.values, mean[at], scale[at]))
            return formula(values, mean, scale)

        return self._transformed(transform, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags

    def _output_names(self, names: list[str]) -> list[str]:
        return names


def _pooled(
    before: ScalerState, mean: Tensor, variance: Tensor, seen: np.ndarray
) -> tuple[Tensor, Tensor, np.ndarray]:
    """The moments and the weight of the earlier rows and of new ones together."""
    if before.seen is None:
        raise InputError("This scaler was saved without its count of rows. Fit it again.")
    total = before.seen + seen
    share, old_mean, old_variance = (
        to_tensor(own, mean.device, torch.float64)
        for own in (seen / np.where(total > 0, total, 1), before.mean, before.var)
    )
    shift = mean - old_mean
    variance = old_variance.lerp(variance, share) + share * (1 - share) * shift.square()
    return old_mean + share * shift, variance, total

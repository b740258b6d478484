"""Least squares on features that are chosen one at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.grouped import GroupedModel
from torchml.base.estimators.state import Learned, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.progress import Steps, finish, rescaled
from torchml.linear.datafits.moments import moments_of
from torchml.linear.datafits.transformed_rows import TransformedRows
from torchml.linear.estimators.base import LinearRegressor
from torchml.linear.estimators.fitted import LinearFits, LinearState
from torchml.linear.solvers.least_squares import least_squares
from torchml.linear.solvers.stepwise import Step, StepwiseOptions, select_features

_MAX_FEATURES = 2000  # since every step rewrites a square matrix of this size for each fold


@fitted_state
class StepwiseState(LinearState):
    """Least squares on the chosen features, and how they were chosen."""

    support: Any  # (D,) bool
    history: pd.DataFrame

    def named(self, names: Sequence[str]) -> Self:
        renamed = {column.name: name for column, name in zip(self.columns, names, strict=True)}
        features = [renamed.get(name, name) for name in self.history["feature"]]
        return replace(super().named(names), history=self.history.assign(feature=features))


class StepwiseRegression(LinearRegressor, GroupedModel):
    """Least squares on the features that a stepwise search keeps.

    Each step makes the one change that most lowers the criterion, until none does.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}, default="both"
        "forward" adds to an empty model, "both" may also drop from it, and "backward" drops from
        the full one.
    criterion : {"aic", "bic", "cv"}, default="aic"
        What to minimise. "cv" is the cross-validated mean squared error.
    cv : int, default=5
        For ``criterion="cv"``, the number of folds: blocks of neighbouring rows, or whole groups.
    max_features : int, default=None
        The most features to keep. None allows any number short of an exact fit.
    fit_intercept : bool, default=True
        Whether every model has an intercept.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficient of each feature, which is zero for those left out.
    intercept_ : float
        The constant term, which is 0 without ``fit_intercept``.
    support_ : ndarray of bool of shape (n_features,)
        Whether each feature is kept.
    history_ : DataFrame
        The start and each step: its ``action``, its ``feature`` and the ``criterion`` after it.
    n_iter_ : int
        The number of features that were added or dropped.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> X = [[1, 5], [2, 3], [3, 8], [4, 1], [5, 6], [6, 2]]
    >>> StepwiseRegression().fit(X, [2, 4, 6, 8, 10, 12]).support_
    array([ True, False])
    """

    _takes_sparse = False
    direction: str
    criterion: str
    cv: int
    max_features: int | None
    state_: StepwiseState
    support_ = Learned[Any]()
    history_ = Learned[pd.DataFrame]()

    def __init__(
        self,
        direction: str = "both",
        *,
        criterion: str = "aic",
        cv: int = 5,
        max_features: int | None = None,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("direction", self.direction, ("forward", "backward", "both"))
        check_choice("criterion", self.criterion, ("aic", "bic", "cv"))
        check_integer("cv", self.cv, 2)
        if self.max_features is not None:
            check_integer("max_features", self.max_features, 1)

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        fits, share = [], 1 / len(batch.folds)
        for fold, rows in enumerate(batch.folds):
            search = select_features(rows, self._search_options(rows))
            support, history = yield from rescaled(search, fold * share, share)
            state = partial(StepwiseState, support=support, history=_as_frame(history, rows))
            fits.append((*self._refit(rows, support), len(history) - 1, state))
            yield (fold + 1) * share
        return LinearFits.of_single_fits(batch, fits)

    def _search_options(self, rows: Rows) -> StepwiseOptions:
        """The options of a search on ``rows``, which are refused if they do not suit it."""
        count, width, folds = len(rows), rows.width, self.cv * (self.criterion == "cv")
        limit = count - self.fit_intercept - 1  # an exact fit would win by any criterion
        if width > _MAX_FEATURES:
            raise InputError(
                f"X has {width:,} features, and the limit is {_MAX_FEATURES:,}. Use Lasso."
            )
        if folds > count:
            raise InputError(f"cv is {folds}, but there are only n_samples={count} rows.")
        if self.direction == "backward" and width > limit:
            raise InputError(
                f"A backward search needs more rows than features, but n_samples={count} and there "
                f"are {width}. Use direction='forward'."
            )
        limit = min(limit, self.max_features or limit)
        return StepwiseOptions(self.direction, self.criterion, folds, limit, self.fit_intercept)

    def _refit(self, rows: Rows, support: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (1, D) and an intercept (1,) from the rows, since sweeps gather rounding."""
        with_target = torch.nn.functional.pad(support, (0, 1), value=True).nonzero()[:, 0]
        chosen, moments = with_target[:-1], moments_of(rows)
        coef = moments.mean.new_zeros(1, rows.width)
        if not len(chosen):
            return coef, moments.mean[-1:] * self.fit_intercept
        narrow = TransformedRows.of(
            rows, partial(torch.index_select, dim=1, index=chosen), len(chosen)
        )
        narrow.remember("moments", partial(moments.select, with_target))
        (fit,) = finish(least_squares([narrow], self.fit_intercept))
        coef[:, chosen] = fit.coef
        return coef, fit.intercept


def _as_frame(history: list[Step], rows: Rows) -> pd.DataFrame:
    names = [column.name for column in rows.columns] or [f"x{d}" for d in range(rows.width)]
    steps = [(action, "" if at is None else names[at], score) for action, at, score in history]
    return pd.DataFrame(steps, columns=["action", "feature", "criterion"])

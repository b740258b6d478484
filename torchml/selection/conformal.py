"""Prediction intervals from the errors on rows that a model did not see."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import KFold
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.data.groups import read_groups
from torchml.base.data.inputs import read_target, row_count, take
from torchml.base.engine import (
    Candidate,
    fit_one,
)
from torchml.base.estimators.state import Learned, fitted_state
from torchml.base.estimators.table import as_output
from torchml.core.errors import InputError, check_integer, check_number
from torchml.core.random import RandomState
from torchml.core.tensors import like_input, to_float64, to_numpy, to_tensor
from torchml.core.vectors import as_vector, read_weights
from torchml.selection.arguments import read_rows, splits_to_predict
from torchml.selection.columns import plain_table, with_columns_first
from torchml.selection.meta_estimators import (
    Combination,
    CombinedRegressor,
    EnsembleState,
    inputs_of,
    like_table,
    suits,
)
from torchml.selection.out_of_fold import fold_responses, out_of_fold_responses, response
from torchml.trees.forest import RandomForestRegressor

_FOLDS = 5
_LEAST_LEAF = 15  # rows, whose mean error is then known to about a fifth
# No row's error is taken to be under this share of the mean, lest a lucky low one be trusted.
_FLOOR = 0.1
_ROUNDING = 1e-12  # 0.9 * 10 / 9 must not come out above 1


def conformal_margin(residuals: Any, level: float, weights: Any = None) -> float:
    """The size that a new row's residual stays within, with a probability of at least ``level``.

    Of n absolute residuals it is the ``ceil((n + 1) * level)``-th smallest. Only the proportions
    of ``weights`` count: n is then the effective number of rows, ``sum(w)**2 / sum(w**2)``.

    Examples
    --------
    >>> conformal_margin([1, -2, 3, -4, 5, -6, 7, -8, 9], 0.8)
    8.0
    """
    check_number("level", level, 0, 1, "()")
    sizes = np.abs(to_numpy(as_vector("residuals", residuals)).astype(np.float64))
    if np.isnan(sizes).any():
        raise InputError(f"residuals holds NaN in row {int(np.isnan(sizes).argmax())}.")
    shares = read_weights(weights, len(sizes), "weights")
    shares = shares / shares.max(initial=0)
    rows = shares.sum() ** 2 / np.square(shares).sum() if len(sizes) else 0
    needed = level / (1 - level) * (1 - _ROUNDING)
    if rows < needed:
        counted = "" if weights is None else ", allowing for their weights"
        raise InputError(
            f"An interval at level {level:g} needs at least {math.ceil(needed):,} calibration "
            f"rows, but there are {int(rows):,}{counted}. Lower the level, or give more rows."
        )
    order = sizes.argsort()
    below = shares[order].cumsum()
    wanted = below[-1] * min(1, level * (1 + 1 / rows)) * (1 - _ROUNDING)
    return float(sizes[order[np.searchsorted(below, wanted)]])


@fitted_state
class ConformalState(EnsembleState):
    estimator: Any
    residuals: Any  # (N,)
    weights: np.ndarray | None  # (N,)
    error_model: Any = None  # of the size of a row's residual, if intervals are adaptive
    error_floor: float = 0.0  # the least size that is believed
    expected_errors: np.ndarray | None = None  # (N,) the sizes, by fits that did not see the row
    is_never_negative: bool = False


class ConformalRegressor(CombinedRegressor, Combination):
    """Gives any regressor prediction intervals that hold a stated share of new rows.

    An interval is the prediction plus and minus a margin, cut off at zero if no target was
    negative. The share holds on average over rows drawn like the training rows.

    Parameters
    ----------
    estimator : regressor
        The model whose predictions are the centres, of any library.
    cv : int, splitter, list of splits or "prefit", default=5
        The folds whose held-out errors set the margin; the estimator is then fitted on all rows.
        A number gives shuffled folds, or folds of whole ``groups``. With "prefit" the estimator
        is used as it is, and ``fit`` takes rows that it has not seen.
    adaptive : bool or regressor, default=False
        Whether the margin is wider where errors are larger, or one for all rows. A random forest,
        or this regressor, then learns the size of the errors from the prediction and from ``X``.
    random_state : int, RandomState or None, default=0
        The seed of the shuffled folds and of that forest.

    Attributes
    ----------
    estimator_ : regressor
        The fitted estimator.
    residuals_ : ndarray or tensor
        The target minus the prediction, for each held-out row.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.

    Examples
    --------
    >>> from torchml import LinearRegression
    >>> rows, y = [[x] for x in range(100)], [x + (-1) ** x for x in range(100)]
    >>> ConformalRegressor(LinearRegression()).fit(rows, y).predict_interval([[50]]).round()
    array([[49., 51.]])
    """

    state_: ConformalState
    estimator_ = Learned[Any]()
    residuals_ = Learned[Any]()

    def __init__(
        self, estimator: Any, *, cv: Any = 5, adaptive: Any = False, random_state: RandomState = 0
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.adaptive = adaptive
        self.random_state = random_state

    def _members(self) -> list[Any]:
        return [self.estimator]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit and calibrate. With ``sample_weight``, a level is a share of the weight.

        Parameters
        ----------
        groups : array-like of shape (N,), default=None
            Rows of one group stay in one fold.
        """
        if not suits(self, self.estimator):
            raise InputError(f"estimator must be a regressor, not {self.estimator!r}.")
        if not isinstance(self.adaptive, bool) and not suits(self, self.adaptive):
            raise InputError(f"adaptive must be True, False or a regressor, not {self.adaptive!r}.")
        dataset = read_rows(self.estimator, X, y, sample_weight, None)
        target = read_target(dataset.y, row_count(dataset.X), classify=False)
        if isinstance(self.cv, str) and self.cv == "prefit":
            check_is_fitted(fitted := self.estimator)
            rows, output = np.arange(len(target.values)), response(fitted, X, "predict", None)
        else:
            dataset = replace(dataset, target=target)
            dataset, splits = splits_to_predict(
                dataset, self._splitter(groups), groups, stratify=False
            )
            rows = np.concatenate([split.test for split in splits])
            (output,) = fold_responses(dataset, splits, [self.estimator], ["predict"])
            # A row that repeated folds hold out again is no further evidence.
            first = np.sort(np.unique(rows, return_index=True)[1])
            rows, output = rows[first], output[to_tensor(first, output.device)]
            fitted = fit_one(dataset, Candidate(self.estimator))
        if output.shape[1] != 1:
            raise InputError(f"estimator must predict one column, not {output.shape[1]}.")
        residuals = to_tensor(target.values[rows], output.device) - output[:, 0]
        weights = None if dataset.weights is None else dataset.weights[rows]
        is_seen = np.ones(len(dataset), bool) if dataset.weights is None else dataset.weights > 0
        state = ConformalState(
            is_never_negative=bool((target.values[is_seen] >= 0).all()),
            estimator=fitted,
            residuals=like_input(residuals, X),
            weights=weights,
            **inputs_of(fitted),
        )
        if self.adaptive is not False:
            table = _with_predictions(output, take(dataset.X, rows), self.estimator)
            given = dataset.groups or read_groups(groups, len(dataset))
            state = self._with_error_model(state, table, take(given, rows))
        self.state_ = state
        return self

    def _with_error_model(self, state: ConformalState, table: Any, groups: Any) -> ConformalState:
        """Learn the size of the residuals from the held-out rows, which ``table`` holds."""
        model, sizes = self.adaptive, np.abs(to_numpy(state.residuals))
        if model is True:
            leaf = max(_LEAST_LEAF, round(len(sizes) ** 0.5 / 2))
            model = RandomForestRegressor(
                min_samples_leaf=leaf, max_features=0.5, random_state=self.random_state
            )
        dataset = read_rows(model, table, sizes, state.weights, False)
        count = min(_FOLDS, groups.count if groups else len(sizes))
        cv = count if groups else KFold(count, shuffle=True, random_state=self.random_state)
        dataset, splits = splits_to_predict(dataset, cv, groups, stratify=False)
        (expected,) = out_of_fold_responses(dataset, splits, [model], ["predict"])
        floor = _FLOOR * float(np.average(sizes, weights=state.weights)) or 1.0
        return replace(
            state,
            error_model=fit_one(dataset, Candidate(model)),
            error_floor=floor,
            expected_errors=to_numpy(expected)[:, 0].clip(floor),
        )

    def _splitter(self, groups: Any) -> Any:
        folds = _FOLDS if self.cv is None else self.cv
        if not isinstance(folds, Integral | str):
            return folds
        check_integer('cv, unless it is "prefit" or gives splits,', folds, 2)
        if groups is not None:
            return folds
        return KFold(folds, shuffle=True, random_state=self.random_state)

    def predict(self, X: Any) -> Any:
        """The estimator's predictions."""
        check_is_fitted(self)
        return like_table(self.estimator_.predict(X), X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """The lower and upper end (N, 2) of intervals that hold a share ``level`` of new rows.

        Parameters
        ----------
        level : float, default=0.9
            The share, between 0 and 1.
        """
        check_is_fitted(self)
        state, centre = self.state_, to_float64(self.predict(X)).reshape(-1, 1)
        residuals, expected = to_numpy(state.residuals), torch.ones_like(centre)
        if state.error_model is not None:
            table = _with_predictions(centre, X, state.estimator)
            expected = response(state.error_model, table, "predict", None).to(centre.device)
            expected = expected.clamp(min=state.error_floor)
            residuals = residuals / state.expected_errors
        margin = expected * conformal_margin(residuals, level, state.weights)
        ends = torch.cat([centre - margin, centre + margin], 1)
        return as_output(ends.clamp(min=0) if state.is_never_negative else ends, X)


def _with_predictions(predictions: Tensor, X: Any, estimator: Any) -> Any:
    """The table from which the size of an error is learned."""
    table = plain_table(X, estimator)
    if isinstance(table, pd.DataFrame) and table.shape[1] == 1:  # a list of texts has no name
        table = table.set_axis(["column"], axis=1)
    return with_columns_first(predictions, ["prediction"], table)

"""Gradient boosting for numbers."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.exposed import ExposureRegressor
from torchml.base.estimators.table import as_output
from torchml.base.estimators.unused import refuse_unused
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_number
from torchml.core.random import RandomState
from torchml.losses import (
    CustomLoss,
    Loss,
    LossOptions,
    SquaredLoss,
    StackedLoss,
    regression_loss,
)
from torchml.trees.boosting.base import BoostedTrees, Given

_OPTION_LOSSES = {"quantile": "quantile", "power": "tweedie", "huber_delta": "huber"}
_USUAL_QUANTILE = 0.9  # as in scikit-learn


class GradientBoostingRegressor(ExposureRegressor, BoostedTrees):
    """Histogram gradient boosting for one numeric target or several.

    It takes numbers, text, categories, dates and missing values as they are, and by default finds
    its own number of rounds.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        One of "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" and
        "tweedie"; or a function ``loss(raw, y)``, in torch, that gives one value per row. With a
        function the model predicts ``raw``.
    quantile : float or array-like, default=None
        The level of the quantile loss, between 0 and 1. With a list of rising levels, ``predict``
        gives a column for each, and they never cross. None takes ``alpha``, or else 0.9.
    alpha : float, default=None
        As in scikit-learn: the level of the quantile loss, or the quantile of each round's absolute
        residuals at which the Huber loss turns linear. Other losses pass over it.
    power : float, default=1.5
        The power of the Tweedie loss, from 1 (Poisson) to 2 (gamma).
    huber_delta : float, default=None
        Where the Huber loss turns linear. None takes twice each round's median residual.
    multi_strategy : "auto", "one_output_per_tree" or "multi_output_tree", default="auto"
        With several targets or quantiles, whether a round grows a tree for each, or one tree with
        a value for every one in each leaf. "auto" takes the second.
    n_estimators : int, default=None
        The number of rounds. None finds it, up to 2,000, from trial fits that each hold out a fifth
        of the rows; with fewer than 100 rows, or with ``early_stopping=False``, None is 200.
    max_iter : int, default=None
        The same as ``n_estimators``, as scikit-learn's histogram boosting calls it.
    learning_rate : float, default=None
        What each tree's values are multiplied by. None is 0.05 if ``n_estimators`` is None and
        there are fewer than 100,000 rows, and else 0.1.
    max_depth : int, None or "auto", default="auto"
        The most splits from a root to a leaf. None sets no limit. "auto" is 7; but with no
        ``n_estimators``, no ``max_leaf_nodes`` and fewer than 100,000 rows it limits the leaves
        instead, to 16 or more by the size of the table. Where a leaf has one value, the trial fits
        also try 4 leaves, by default at a rate of 0.08, and the lower loss decides.
    max_leaf_nodes : int, default=None
        The most leaves of a tree, which then splits its best leaf first. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split, as a count or a share of all.
    min_samples_leaf : int or float, default=3
        The fewest rows in a leaf, whatever their weights, as a count or a share of all.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a round's total weight in any leaf, up to 0.5. With uneven weights it
        needs the squared, absolute or quantile loss.
    min_impurity_decrease : float, default=0.0
        The least that a split must gain, for each unit of a round's total weight. The gain is twice
        the fall in the loss that a Newton step expects: for squared error, the fall in that error.
    l2_regularization : float, default=None
        Added to each leaf's Hessian. None is 1, or one row's worth where the weights or the
        target's units make that far less.
    max_features : int, float, str or None, default="auto"
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    extra_trees : bool, default=False
        Whether each node tries only one cut of each column, drawn at random.
    random_strength : float, default=None
        How far a column's best cut must beat one drawn at random, in units of the gain that a cut
        brings by chance. With 0 the best cut is always taken. None is 4 if ``n_estimators`` is
        None and there are fewer than 100,000 rows, and else 0. Under 5,000 rows, the 4 is 8 where a
        leaf has one value, except in the trials of 4 leaves. ``extra_trees`` overrules it.
    subsample : float, default=1.0
        The share of the rows, drawn afresh, that each round learns from.
    max_bins : int, default=255
        The most bins that a column's values are sorted into, from 2 to 255.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Further columns to split as categories, by name, index or mask. Columns of text or
        categories always are.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the prediction may only rise with it, -1 if it may only
        fall, and else 0. It needs one numeric target, or two classes.
    interaction_cst : "pairwise", "no_interactions" or list of lists, default=None
        The sets of columns, by name or index, that may meet on a path from a root to a leaf. The
        columns that are not listed make one more set.
    warm_start : bool, default=False
        Whether another ``fit`` keeps the trees and adds to them, up to ``n_estimators``.
    early_stopping : "auto" or bool, default="auto"
        True holds out ``validation_fraction`` of the rows for good, and keeps the rounds up to the
        best. "auto" stops early in the trial fits or by ``X_val``, and acts as True if
        ``validation_fraction`` is set, or both ``n_estimators`` and ``n_iter_no_change`` are.
        False never stops early.
    validation_fraction : float, default=0.1
        The share of the rows that ``early_stopping=True`` holds out.
    n_iter_no_change : int, default=None
        The rounds without a better validation loss after which to stop. None is 40.
    tol : float, default=0.0
        How far the validation loss must fall to count as better.
    random_state : int, RandomState or None, default=0
        Seeds the choice of columns, of each round's rows, and of the validation rows.
    criterion : str, default="squared_error"
        Only this and "friedman_mse", which ranks splits alike, are offered.
    scoring : "loss", default="loss"
        What early stopping follows. No other value is offered.
    init : None, default=None
        The rounds start from the best constant. No other value is offered.
    ccp_alpha : float, default=0.0
        Boosted trees are not pruned, so no other value is offered.
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    n_iter_ : int
        The number of rounds that the model keeps.
    n_estimators_ : int
        The same as ``n_iter_``.
    train_score_ : ndarray of shape (n_iter_,)
        After ``fit``, the mean loss after each round on up to 2,000 evenly spaced training rows.
    validation_score_ : ndarray of shape (n_rounds,)
        After ``fit``, minus the mean loss of the validation rows after each round that was tried.
        It is empty if none were held out for good.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the loss that all splits removed.
    expected_value_ : float or ndarray
        The raw prediction when no column is known, to which ``shap_values`` add.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows, y = [[x] for x in range(100)], [0] * 50 + [10] * 50
    >>> model = GradientBoostingRegressor(lambda raw, y: (raw - y).cosh().log(), n_estimators=60)
    >>> model.fit(rows, y).predict([[70]]).round(1)
    array([10.])
    """

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: Any = None,
        alpha: float | None = None,
        power: float = 1.5,
        huber_delta: float | None = None,
        multi_strategy: str = "auto",
        n_estimators: int | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        l2_regularization: float | None = None,
        max_features: float | str | None = "auto",
        extra_trees: bool = False,
        random_strength: float | None = None,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 0.0,
        random_state: RandomState = 0,
        criterion: str = "squared_error",
        scoring: str = "loss",
        init: None = None,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    _takes_targets = _batches_targets = True
    quantile: Any
    alpha: float | None
    power: float
    huber_delta: float | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        exposure: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        exposure_val: Any = None,
    ) -> Self:
        """Fit to ``X`` and ``y``. With ``X_val`` and ``y_val``, those rows decide when to stop.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            Each row's group, which any split within the fit keeps whole. Without it, the copies
            of a row stay together.
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row was counted, for the Poisson, gamma and Tweedie
            losses. The model learns ``y / exposure``, weighted by the exposure.
        X_val : table, default=None
            Validation rows, with the columns of ``X``. The trees learn nothing from them.
        y_val : array-like of shape (n_validation_rows,), default=None
            Their target, or their targets.
        sample_weight_val : array-like of shape (n_validation_rows,), default=None
            Their weights in the validation loss.
        exposure_val : float or array-like of shape (n_validation_rows,), default=None
            Their exposure, if the training rows have one.
        """
        validation = Given(X_val, y_val, sample_weight_val, exposure_val)
        return self._fit_given(Given(X, y, sample_weight, exposure), groups, validation)

    def predict(self, X: Any, exposure: Any = None) -> Any:
        """Each row's value over its exposure; a column for each of several targets or quantiles.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        values = super().predict(X, exposure)
        return values[:, None] if len(self.state_.quantiles) == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² for ``X``: the mean over several targets, or that of the quantile nearest the median.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        values = self.predict(X, exposure)
        if levels := self.state_.quantiles:
            values = values[:, int(np.abs(np.subtract(levels, 0.5)).argmin())]
        return self._r2(y, values, sample_weight)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the predictions after each round, per unit of any exposure."""
        for raw in self._staged_raw(X):
            values = self.state_.predictions(raw)
            yield as_output(values if self.state_.quantiles else values.squeeze(1), X)

    def _check_options(self) -> None:
        super()._check_options()
        if self.alpha is not None:
            check_number("alpha", self.alpha, 0, 1, "()")
        self._loss(0)
        plain = self._variant({"quantile": self._quantiles() or self.quantile})  # no array
        has_alpha = self.alpha not in (None, _USUAL_QUANTILE)
        for name, loss in _OPTION_LOSSES.items():
            if self.loss != loss:
                refuse_unused(plain, name, needs=f"loss={loss!r}")
            elif has_alpha and name != "power" and getattr(self, name) is not None:
                raise InputError(f"alpha and {name} both set the {loss} loss. Give one.")

    def _check_exposure(self) -> None:
        if not self._loss(0).has_log_link:
            raise InputError(
                "exposure needs a loss whose predictions multiply: loss='poisson' for counts, or "
                "'gamma' or 'tweedie' for amounts."
            )

    def _can_batch(self) -> bool:
        return super()._can_batch() and not self._quantiles()  # a metric takes one column for y

    def _quantiles(self) -> tuple[float, ...]:
        return tuple(np.ravel(self.quantile).tolist()) if np.ndim(self.quantile) else ()

    def _output_count(self, rows: Rows) -> int:
        return len(self._quantiles()) or super()._output_count(rows)

    def _output_names(self, outputs: int) -> list[str]:
        names = [f"quantile_{level}" for level in self.state_.quantiles]
        return names or super()._output_names(outputs)

    def _shap_values(self, features: Any) -> Tensor:
        values = super()._shap_values(features)
        if len(self.state_.quantiles) > 1:  # the columns share out what sorting moves a quantile by
            raw, sizes = self.state_.totals(features), values.abs()
            shares = (sizes / sizes.sum(1, keepdim=True)).nan_to_num_(1 / values.shape[1])
            values += shares * (self.state_.predictions(raw) - raw)[:, None]
        return values

    def _loss(self, classes: int, targets: int = 1) -> Loss:
        if targets > 1 and self._quantiles():
            raise InputError("Several quantiles need one target. Fit a model for each target.")
        if targets > 1:
            return StackedLoss([self._loss(classes)] * targets)
        if callable(self.loss):
            return CustomLoss(self.loss, SquaredLoss(), 0)
        level = (self.alpha or _USUAL_QUANTILE) if self.quantile is None else self.quantile
        options = LossOptions(level, self.power, self.huber_delta, self.alpha)
        return regression_loss(self.loss, options)

"""Gradient boosting for classes."""

from collections.abc import Iterator
from typing import Any

from torchml.base.estimators.model import Classifier
from torchml.base.estimators.state import Learned, state_of
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice
from torchml.core.random import RandomState
from torchml.losses import (
    CustomLoss,
    Loss,
    default_loss,
)
from torchml.trees.boosting.base import BoostedTrees


class GradientBoostingClassifier(Classifier, BoostedTrees):
    """Histogram gradient boosting for classes.

    It takes numbers, text, categories, dates and missing values as they are, and by default finds
    its own number of rounds.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        A function ``loss(raw, y)``, in torch, gives one value per row. For two classes ``raw`` is
        the log odds and ``y`` is 0.0 or 1.0; for more, they are as ``cross_entropy`` takes them.
    class_weight : "balanced" or dict, default=None
        Factors on the rows' weights, by label. "balanced" gives all classes the same total.
    multi_strategy : "auto", "one_output_per_tree" or "multi_output_tree", default="auto"
        With more than two classes, whether a round grows a tree for each class, or one tree with
        a value for every class in each leaf. "auto" takes the second.
    n_estimators : int, default=None
        The number of rounds. None finds it, up to 2,000, from trial fits that each hold out a fifth
        of the rows; with fewer than 100 rows, or with ``early_stopping=False``, None is 200.
    max_iter : int, default=None
        The same as ``n_estimators``, as scikit-learn's histogram boosting calls it.
    learning_rate : float, default=None
        What each tree's values are multiplied by. None is 0.05 if ``n_estimators`` is None and
        there are fewer than 100,000 rows, and else 0.1. With a value for every class in each leaf,
        the 0.05 rises with the classes, to 0.1 for eight.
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
        target's units make that far less. With a value for every class in each leaf, it falls to
        0.3 for ten classes.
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
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows = [[x] for x in range(90)]
    >>> GradientBoostingClassifier().fit(rows, [2] * 30 + [7] * 30 + [40] * 30).predict([[45]])
    array([7])
    """

    n_classes_ = Learned[int]("class_count")

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        class_weight: Any = None,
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

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class (N,), or a score for each of many (N, classes)."""
        return as_output(self._apply(state_of(self).totals, X).squeeze(1), X)

    def apply(self, X: Any) -> Any:
        """The leaf that each row ends in, as rows x rounds x the trees of a round."""
        leaves = super().apply(X)
        return leaves.reshape(len(leaves), self.n_iter_, -1)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """Yield ``decision_function`` after each round."""
        for raw in self._staged_raw(X):
            yield as_output(raw.squeeze(1), X)

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield ``predict_proba`` after each round."""
        for raw in self._staged_raw(X):
            yield as_output(self.state_.predictions(raw).contiguous(), X)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield ``predict`` after each round."""
        for raw in self._staged_raw(X):
            yield self._labels(self.state_.predictions(raw).argmax(1), X)

    def _check_options(self) -> None:
        super()._check_options()
        if self.loss == "exponential":
            raise InputError(
                "GradientBoostingClassifier does not offer loss='exponential'. Use 'log_loss', or "
                "the function lambda raw, y: (raw * (0.5 - y)).exp()."
            )
        if not callable(self.loss):
            check_choice("loss", self.loss, ["log_loss"])

    def _loss(self, classes: int, targets: int = 1) -> Loss:
        usual = default_loss(classes, portable=True)
        return CustomLoss(self.loss, usual, classes) if callable(self.loss) else usual

"""Single decision trees."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.utils import Bunch

from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.state import Learned, state_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_choice
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.ops.layout import ENTROPY, POISSON
from torchml.trees.forest.base import AveragedTrees
from torchml.trees.forest.pruning import pruning_path
from torchml.trees.inspection.structure import node_arrays, paths_to


class _DecisionTree(AveragedTrees):
    """One tree, grown on all rows."""

    _batched = (*AveragedTrees._batched, "splitter")
    splitter: str

    @property
    def tree_(self) -> Bunch:
        """The nodes as arrays, under scikit-learn's names. They are numbered breadth first."""
        return node_arrays(state_of(self))

    def get_depth(self) -> int:
        """The most splits from the root to a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Any:
        """The index in ``tree_`` of the leaf that each row ends in."""
        return super().apply(X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix, rows x nodes, with a 1 for each node of ``tree_`` that a row passes."""
        return paths_to(to_numpy(super().apply(X)), self.state_.forest)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The ``ccp_alphas`` at which the full tree loses a branch, and its ``impurities`` then."""
        full = clone(self).set_params(ccp_alpha=0.0)
        root = full._impurity(X, y, sample_weight)
        alphas, gains = pruning_path(full.fit(X, y, sample_weight).state_.forest)
        return Bunch(ccp_alphas=alphas, impurities=(root - gains).clip(min=0))

    def _impurity(self, X: Any, y: Any, sample_weight: Any) -> float:
        rows = self._training_rows(X, y, sample_weight)
        target, weights = to_numpy(rows.target), to_numpy(self._weights(rows))
        if rows.class_count:
            shares = np.bincount(target.astype(int), weights) / weights.sum()
            is_entropy = self._criterion() == ENTROPY
            return -xlogy(shares, shares).sum() / math.log(2) if is_entropy else 1 - shares @ shares
        mean = np.average(target, 0, weights)
        errors = (
            xlogy(target, target / mean) if self._criterion() == POISSON else (target - mean) ** 2
        )
        return np.average(errors, 0, weights).mean()

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("splitter", self.splitter, ("best", "random"))

    def _cut_cost(self) -> float:
        return math.inf if self.splitter == "random" else 0.0


class DecisionTreeRegressor(Regressor, _DecisionTree):
    """A regression tree, whose splits by default lower the squared error.

    Parameters
    ----------
    criterion : "squared_error" or "poisson", default="squared_error"
        The impurity that splits lower. "friedman_mse" ranks them as the first does.
    splitter : "best" or "random", default="best"
        Whether a node tries every cut of each column, or only one, drawn at random.
    max_depth : int or None, default=None
        The most splits from a root to a leaf. None sets no limit.
    max_leaf_nodes : int, default=None
        The most leaves of a tree, which then splits its best leaf first. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split, as a count or a share of all.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf, whatever their weights, as a count or a share of all.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a tree's total weight in any leaf, up to 0.5.
    min_impurity_decrease : float, default=0.0
        The least by which a split must lower the impurity, times its node's share of the weight.
    ccp_alpha : float, default=0.0
        After growth, a branch is pruned unless it lowers the impurity by more for each added leaf.
    max_features : int, float, str or None, default=None
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    max_bins : int, default=255
        The most bins that a column's values are sorted into, from 2 to 255.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Further columns to split as categories, by name, index or mask. Columns of text or
        categories always are.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the prediction may only rise with it, -1 if it may only
        fall, and else 0. It needs one numeric target, or two classes.
    random_state : int, RandomState or None, default=0
        Seeds the order in which each node tries the columns, and any random cuts.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the loss that all splits removed.
    expected_value_ : float or ndarray
        The raw prediction when no column is known, to which ``shap_values`` add.
    n_outputs_ : int
        The number of targets.
    tree_ : object
        The nodes as arrays, under scikit-learn's names. They are numbered breadth first.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> DecisionTreeRegressor().fit([[1], [2], [float("nan")]], [10, 20, 30]).predict([[2]])
    array([20.])
    """

    _takes_targets = True

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())


class DecisionTreeClassifier(Classifier, _DecisionTree):
    """A classification tree, whose splits by default lower the Gini impurity.

    Parameters
    ----------
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The impurity that splits lower. The last two are the same.
    splitter : "best" or "random", default="best"
        Whether a node tries every cut of each column, or only one, drawn at random.
    max_depth : int or None, default=None
        The most splits from a root to a leaf. None sets no limit.
    max_leaf_nodes : int, default=None
        The most leaves of a tree, which then splits its best leaf first. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split, as a count or a share of all.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf, whatever their weights, as a count or a share of all.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a tree's total weight in any leaf, up to 0.5.
    min_impurity_decrease : float, default=0.0
        The least by which a split must lower the impurity, times its node's share of the weight.
    ccp_alpha : float, default=0.0
        After growth, a branch is pruned unless it lowers the impurity by more for each added leaf.
    max_features : int, float, str or None, default=None
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    class_weight : "balanced" or dict, default=None
        Factors on the rows' weights, by label. "balanced" gives all classes the same total.
    max_bins : int, default=255
        The most bins that a column's values are sorted into, from 2 to 255.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Further columns to split as categories, by name, index or mask. Columns of text or
        categories always are.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the prediction may only rise with it, -1 if it may only
        fall, and else 0. It needs one numeric target, or two classes.
    random_state : int, RandomState or None, default=0
        Seeds the order in which each node tries the columns, and any random cuts.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the loss that all splits removed.
    expected_value_ : float or ndarray
        The raw prediction when no column is known, to which ``shap_values`` add.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    n_outputs_ : int
        The number of targets.
    n_classes_ : int
        The number of classes.
    tree_ : object
        The nodes as arrays, under scikit-learn's names. They are numbered breadth first.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> DecisionTreeClassifier().fit([["red"], ["green"]], [2, 7]).predict([["green"]])
    array([7])
    """

    n_classes_ = Learned[int]("class_count")

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = None,
        class_weight: Any = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

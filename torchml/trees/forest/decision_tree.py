"""Single decision trees."""

from typing import Any

from torchml.base.estimators.model import Classifier, Regressor
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState
from torchml.trees.forest.base import AveragedTrees


class DecisionTreeRegressor(Regressor, AveragedTrees):
    """A regression tree, whose splits lower the squared error.

    Parameters
    ----------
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
        Seeds the order in which each node tries the columns.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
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
    >>> DecisionTreeRegressor().fit([[1], [2], [float("nan")]], [10, 20, 30]).predict([[2]])
    array([20.])
    """

    _takes_targets = True

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())


class DecisionTreeClassifier(Classifier, AveragedTrees):
    """A classification tree, whose splits lower the Gini impurity.

    Parameters
    ----------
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
        Seeds the order in which each node tries the columns.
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
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> DecisionTreeClassifier().fit([["red"], ["green"]], [2, 7]).predict([["green"]])
    array([7])
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        class_weight: Any = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

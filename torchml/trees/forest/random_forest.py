"""Random forests."""

from typing import Any

from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.state import Learned
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState
from torchml.trees.forest.base import BaggedTrees


class RandomForestRegressor(Regressor, BaggedTrees):
    """A random forest: the mean of regression trees, each grown on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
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
    max_features : int, float, str or None, default=1.0
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    extra_trees : bool, default=False
        Whether each node tries only one cut of each column, drawn at random.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement. If not, it takes every row once.
    max_samples : int or float, default=None
        The size of each bootstrap sample, as a count or a share of the rows. None is all.
    oob_score : bool, default=False
        Whether to predict and score each training row by the trees that did not draw it.
    warm_start : bool, default=False
        Whether another ``fit`` keeps the trees and adds to them, up to ``n_estimators``.
    max_bins : int, default=255
        The most bins that a column's values are sorted into, from 2 to 255.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Further columns to split as categories, by name, index or mask. Columns of text or
        categories always are.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the prediction may only rise with it, -1 if it may only
        fall, and else 0. It needs one numeric target, or two classes.
    random_state : int, RandomState or None, default=0
        Seeds the bootstrap samples, and the choice of columns at each node.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the loss that all splits removed.
    expected_value_ : float or ndarray
        The raw prediction when no column is known, to which ``shap_values`` add.
    oob_score_ : float
        With ``oob_score``, the R² of the out-of-bag predictions.
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        With ``oob_score``, each row's prediction by the trees that did not draw it, or NaN.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> RandomForestRegressor().fit(rows, range(100)).predict([[40]]).round()
    array([40.])
    """

    _takes_targets = True
    oob_score_ = Learned[float]()
    oob_prediction_ = Learned[Any]()

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        extra_trees: bool = False,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        warm_start: bool = False,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())


class RandomForestClassifier(Classifier, BaggedTrees):
    """A random forest: the mean class shares of trees, each grown on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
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
    max_features : int, float, str or None, default="sqrt"
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    extra_trees : bool, default=False
        Whether each node tries only one cut of each column, drawn at random.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement. If not, it takes every row once.
    max_samples : int or float, default=None
        The size of each bootstrap sample, as a count or a share of the rows. None is all.
    oob_score : bool, default=False
        Whether to predict and score each training row by the trees that did not draw it.
    warm_start : bool, default=False
        Whether another ``fit`` keeps the trees and adds to them, up to ``n_estimators``.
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
        Seeds the bootstrap samples, and the choice of columns at each node.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the loss that all splits removed.
    expected_value_ : float or ndarray
        The raw prediction when no column is known, to which ``shap_values`` add.
    oob_score_ : float
        With ``oob_score``, the accuracy of the out-of-bag predictions.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With ``oob_score``, each row's probabilities by the trees that did not draw it, or NaN.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> RandomForestClassifier().fit(rows, [x > 50 for x in range(100)]).predict([[80]])
    array([ True])
    """

    oob_score_ = Learned[float]()
    oob_decision_function_ = Learned[Any]()

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        extra_trees: bool = False,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        warm_start: bool = False,
        class_weight: Any = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

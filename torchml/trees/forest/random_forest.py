"""Random forests."""

from dataclasses import fields, replace
from typing import Any

from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.state import Learned, state_of
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.trees.forest.base import BaggedTrees
from torchml.trees.forest.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from torchml.trees.inspection.structure import paths_to
from torchml.trees.nodes import tree_at
from torchml.trees.state import TreeState


class _RandomForest(BaggedTrees):
    """A forest whose trees each predict what it does."""

    @property
    def estimators_(self) -> list[Any]:
        """Each of the trees, as a fitted decision tree."""
        state = state_of(self)
        kind = DecisionTreeClassifier if state.class_count else DecisionTreeRegressor
        names = kind().get_params().keys() & self.get_params().keys()
        options = {name: getattr(self, name) for name in names}
        shared = TreeState(**{own.name: getattr(state, own.name) for own in fields(TreeState)})
        trees = [kind(**options) for _ in range(len(state.forest))]
        for index, tree in enumerate(trees):
            tree.state_ = replace(shared, forest=tree_at(state.forest, index))
        return trees

    def decision_path(self, X: Any) -> tuple[Any, Any]:
        """A sparse matrix with a 1 for each node that a row passes, and where each tree starts."""
        leaves, forest = to_numpy(self.apply(X)), self.state_.forest
        return paths_to(leaves, forest), to_numpy(forest.starts).copy()


class RandomForestRegressor(Regressor, _RandomForest):
    """A random forest: the mean of regression trees, each grown on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : "squared_error" or "poisson", default="squared_error"
        The impurity that splits lower. "friedman_mse" ranks them as the first does.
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
    max_features : int, float, str or None, default=1.0
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    extra_trees : bool, default=False
        Whether each node tries only one cut of each column, drawn at random.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement. If not, it takes every row once.
    max_samples : int or float, default=None
        The size of each bootstrap sample, as a count or a share of the rows. None is all.
    oob_score : bool or callable, default=False
        Whether to predict and score each training row by the trees that did not draw it. A
        function ``metric(y_true, y_pred)`` gives the score.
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
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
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
    n_outputs_ : int
        The number of targets.
    estimators_ : list
        Each of the trees, as a fitted decision tree.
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
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = 1.0,
        extra_trees: bool = False,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())


class RandomForestClassifier(Classifier, _RandomForest):
    """A random forest: the mean class shares of trees, each grown on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The impurity that splits lower. The last two are the same.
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
    max_features : int, float, str or None, default="sqrt"
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    extra_trees : bool, default=False
        Whether each node tries only one cut of each column, drawn at random.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement. If not, it takes every row once.
    max_samples : int or float, default=None
        The size of each bootstrap sample, as a count or a share of the rows. None is all.
    oob_score : bool or callable, default=False
        Whether to predict and score each training row by the trees that did not draw it. A
        function ``metric(y_true, y_pred)`` gives the score.
    warm_start : bool, default=False
        Whether another ``fit`` keeps the trees and adds to them, up to ``n_estimators``.
    class_weight : "balanced", "balanced_subsample" or dict, default=None
        Factors on the rows' weights, by label. "balanced" gives all classes the same total. Rows
        are drawn in proportion to their weights, so "balanced_subsample" is the same.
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
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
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
    n_outputs_ : int
        The number of targets.
    n_classes_ : int
        The number of classes.
    estimators_ : list
        Each of the trees, as a fitted decision tree.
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
    n_classes_ = Learned[int]("class_count")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = "sqrt",
        extra_trees: bool = False,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        class_weight: Any = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

"""Decision trees and random forests."""

from typing import Any

from torchml.base.estimators.model import Classifier, Regressor
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState
from torchml.trees.forest.base import AveragedTrees, BaggedTrees


class DecisionTreeRegressor(Regressor, AveragedTrees):
    """A tree that splits to lower the squared error.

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
    """A tree that splits to lower the Gini impurity.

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


class RandomForestRegressor(Regressor, BaggedTrees):
    """The mean of regression trees, each grown on a bootstrap sample.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> RandomForestRegressor().fit(rows, range(100)).predict([[40]]).round()
    array([40.])
    """

    _takes_targets = True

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
    """The mean class shares of trees, each grown on a bootstrap sample.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> RandomForestClassifier().fit(rows, [x > 50 for x in range(100)]).predict([[80]])
    array([ True])
    """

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

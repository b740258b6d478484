"""Decision trees and random forests. A single tree is a forest of one, with no bootstrap."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from torchml.base.batches import shared_runs
from torchml.base.model import Classifier, Fits, Regressor
from torchml.base.rows import Rows
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_choice, check_integer
from torchml.core.progress import Progress
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.trees.bagging import grow_independent_trees
from torchml.trees.binning import bin_folds
from torchml.trees.fits import Ensemble
from torchml.trees.model import TreeModel, check_count_or_share


class _Tree(TreeModel):
    _batched: ClassVar[tuple[str, ...]] = (
        "max_depth",
        "min_samples_split",
        "min_samples_leaf",
        "max_features",
    )

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        max_bins: int = 255,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.random_state = random_state
        self.device = device

    def _tree_count(self) -> int:
        return 1

    def _bootstraps(self) -> bool:
        return False

    def _check_options(self) -> None:
        super()._check_options()
        check_count_or_share("min_samples_split", self.min_samples_split, 2)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return self._tree_count() * self._most_nodes(rows) * 2 * (28 + 8 * outputs)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> Fits:
        binned, device = bin_folds(folds, self.max_bins), folds[0].source.device
        runs = shared_runs(candidates)
        longest = [candidates[run[-1]] for run in runs]
        limits = [
            model._limits(fold, len(rows), rows.width, model.min_samples_split)
            for fold, rows in enumerate(folds)
            for model in longest
        ]
        counts = [model._tree_count() for model in longest] * len(folds)
        repeats = torch.tensor(counts, device=device)
        each_tree = torch.tensor(limits, device=device).repeat_interleave(repeats, dim=0)
        numbers = torch.cat([torch.arange(count, device=device) for count in counts])
        keys = draw(resolve_seed(self.random_state), numbers)
        trees = grow_independent_trees(
            folds, binned.bins, each_tree, keys, classes, self._bootstraps(), progress
        )
        own = iter(torch.arange(len(keys), device=device).split(counts))
        zeros = trees.value.new_zeros(trees.value.shape[1])
        lengths = [{place: candidates[place]._tree_count() for place in run} for run in runs]
        ensembles = [
            [Ensemble(trees, next(own), edges, zeros, run) for run in lengths]
            for edges in binned.edges
        ]
        return self._fits(ensembles, folds, classes)

    def _finish(self, totals: Tensor, trees: int, classes: int) -> Tensor:
        mean = totals / trees
        return torch.cat([1 - mean, mean], dim=1) if classes == 2 else mean


class _Forest(_Tree):
    _batched = (*_Tree._batched, "n_estimators")
    _prefix = "n_estimators"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        max_bins: int = 255,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        super().__init__(
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            max_bins=max_bins,
            random_state=random_state,
            device=device,
        )
        self.n_estimators = n_estimators
        self.bootstrap = bootstrap

    def _tree_count(self) -> int:
        return int(self.n_estimators)

    def _bootstraps(self) -> bool:
        return self.bootstrap

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("n_estimators", self.n_estimators, 1)
        check_choice("bootstrap", self.bootstrap, (True, False))


class DecisionTreeRegressor(Regressor, _Tree):
    """A tree that splits to lower the squared error.

    Examples
    --------
    >>> DecisionTreeRegressor().fit([[1], [2], [float("nan")]], [10, 20, 30]).predict([[2]])
    array([20.])
    """


class DecisionTreeClassifier(Classifier, _Tree):
    """A tree that splits to lower the Gini impurity.

    Examples
    --------
    >>> DecisionTreeClassifier().fit([["red"], ["green"]], [2, 7]).predict([["green"]])
    array([7])
    """


class RandomForestRegressor(Regressor, _Forest):
    """The mean of regression trees, each grown on a bootstrap sample.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> RandomForestRegressor().fit(rows, range(100)).predict([[40]]).round()
    array([40.])
    """


class RandomForestClassifier(Classifier, _Forest):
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
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = "sqrt",
        bootstrap: bool = True,
        max_bins: int = 255,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        # Only the default of max_features differs, and scikit-learn reads it from the signature.
        super().__init__(
            **{name: v for name, v in locals().items() if name not in ("self", "__class__")}
        )

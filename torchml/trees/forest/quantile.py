"""Quantile regression forests (Meinshausen, 2006), calibrated out of bag."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike, slices, tile_bytes
from torchml.core.errors import InputError, check_number
from torchml.core.random import RandomState, draw
from torchml.core.sparse import Matrix
from torchml.core.tensors import to_numpy, to_tensor, whole_weights
from torchml.metrics import r2_score
from torchml.ops.layout import Forest
from torchml.trees.forest.base import BaggedTrees
from torchml.trees.predictor import add_trees, with_leaf_numbers
from torchml.trees.state import QuantileForestState

_KEPT_PER_LEAF = 6  # a hundred trees then pool 600 targets for a row
# Fewer rows would add more noise than they correct, and more only cost time.
_LEAST_CALIBRATION_ROWS, _MOST_CALIBRATION_ROWS = 100, 10_000
_CALIBRATION_STEPS = 1001
_MOST_ALWAYS_DRAWN = 0.05  # of the weight; leaving out more would bias the levels


class QuantileForestRegressor(Regressor, BaggedTrees):
    """A random forest that predicts quantiles of the target: a column for each of ``quantiles``.

    Each leaf keeps a few of its targets, and a row's quantiles are those of all that its leaves
    keep, so they never cross. The levels are corrected until they cover what they claim of the
    out-of-bag rows. One number for ``quantiles`` gives one value per row. ``score`` is the R² of
    the median, and SHAP values explain the forest's mean.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    quantiles : float or array-like, default=0.5
        The levels to predict, between 0 and 1. They can be changed without fitting again.
    criterion : "squared_error" or "poisson", default="squared_error"
        The impurity that splits lower. "friedman_mse" ranks them as the first does.
    max_depth : int or None, default=None
        The most splits from a root to a leaf. None sets no limit.
    max_leaf_nodes : int, default=None
        The most leaves of a tree, which then splits its best leaf first. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split, as a count or a share of all.
    min_samples_leaf : int or float, default=5
        The fewest rows in a leaf, whatever their weights, as a count or a share of all.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a tree's total weight in any leaf, up to 0.5.
    min_impurity_decrease : float, default=0.0
        The least by which a split must lower the impurity, times its node's share of the weight.
    ccp_alpha : float, default=0.0
        After growth, a branch is pruned unless it lowers the impurity by more for each added leaf.
    max_features : int, float, str or None, default=0.7
        The columns that each node tries: a count, a share, "sqrt", "log2", "auto" for 40% and at
        least 4, or None for all.
    extra_trees : bool, default=False
        Whether each node tries only one cut of each column, drawn at random.
    max_samples : int or float, default=None
        The size of each bootstrap sample, as a count or a share of the rows. None is all.
    max_bins : int, default=255
        The most bins that a column's values are sorted into, from 2 to 255.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Further columns to split as categories, by name, index or mask. Columns of text or
        categories always are.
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
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> X = np.random.RandomState(0).rand(3000, 1)
    >>> y = np.random.RandomState(1).rand(3000)
    >>> forest = QuantileForestRegressor(quantiles=[0.1, 0.9], min_samples_leaf=200).fit(X, y)
    >>> forest.predict([[0.5]]).round(1)
    array([[0.1, 0.9]])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        quantiles: Any = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 5,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = 0.7,
        extra_trees: bool = False,
        max_samples: float | None = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    state_: QuantileForestState
    quantiles: Any

    def predict(self, X: Any) -> Any:
        """The quantiles (rows, quantiles) of each row; one value a row for a single number."""
        result = self._apply(self._predict, X)
        return as_output(result if np.ndim(self.quantiles) else result[:, 0], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predicted median."""
        median = self._variant({"quantiles": 0.5}).predict(X)
        return float(r2_score(y, median, sample_weight=sample_weight))

    def _can_batch(self) -> bool:
        return False  # a batch predicts the forest's mean

    def _quantile_levels(self) -> list[float]:
        levels = np.ravel(self.quantiles).tolist()
        if not levels:
            raise InputError("quantiles is empty.")
        for level in levels:
            check_number("Each of quantiles", level, 0, 1, "()")
        return levels

    def _check_options(self) -> None:
        super()._check_options()
        self._quantile_levels()

    def _output_names(self, outputs: int) -> list[str]:
        return [f"quantile_{level}" for level in self._quantile_levels()]

    def _adopt(self, state: Any, rows: Rows, X: Any) -> None:
        features, numbered = self._as_trained(rows), with_leaf_numbers(state.forest)
        targets, order = rows.target.sort(stable=True)
        calibrating = slice(None, None, -(-len(rows) // _MOST_CALIBRATION_ROWS))
        kept, leaves, unseen = [], [], []
        for tree, sample in enumerate(self._samples(state, rows)):
            leaf = _leaves(features, numbered, tree)
            weights = whole_weights(sample.weights)
            kept.append(_keep_targets(leaf[order], weights[order], draw(state.seed, tree)))
            leaves.append(leaf[calibrating])
            unseen.append(sample.is_unseen[calibrating])
        ranks, is_unseen = torch.cat(kept), torch.stack(unseen, 1)
        if rows.inner_groups or self._row_weights(rows).chances is not None:
            # Heavy rows and large groups are seldom out of bag, and the rest are no fair sample.
            shares = rows.weights[calibrating] / rows.weights[calibrating].sum()
            is_unseen &= (shares * ~is_unseen.any(1)).sum() <= _MOST_ALWAYS_DRAWN
        calibration = _calibration(
            targets[ranks],
            torch.stack(leaves, 1),
            is_unseen,
            rows.target[calibrating],
            rows.weights[calibrating],
        )
        state = QuantileForestState(
            **vars(state),
            targets=to_numpy(targets),
            leaf_ranks=to_numpy(ranks.int()),
            calibration=calibration,
        )
        super()._adopt(state, rows, X)

    def _predict(self, features: Matrix) -> Tensor:
        state, device = self.state_, features.device
        features, forest = state.prepared(features)
        numbered = with_leaf_numbers(forest)
        targets, kept = to_tensor(state.targets, device), to_tensor(state.leaf_ranks, device)
        position = to_tensor(state.positions(self._quantile_levels()), device)
        ends, parts = (position.floor().long(), position.ceil().long()), []
        for rows in slices(len(features), 4 * len(forest) * kept.shape[1], 4 * tile_bytes(device)):
            leaves = targets.new_zeros(rows.stop - rows.start, len(forest))
            add_trees(features[rows], numbered, range(len(forest)), leaves)  # a column each
            ranks = ops.sort_columns(kept[leaves.long()].flatten(1).T)
            low, high = (targets[ranks[:, end]] for end in ends)
            parts.append(torch.minimum(low + (high - low) * position.frac(), high))
        return torch.cat(parts)


def _leaves(features: Matrix, numbered: Forest, tree: int) -> Tensor:
    """The number (N,) of the leaf that each row reaches in one tree."""
    numbers = numbered.value.new_zeros(len(features), 1)
    add_trees(features, numbered, range(tree, tree + 1), numbers)
    return numbers[:, 0].long()


def _keep_targets(leaf: Tensor, weights: Tensor, key: int) -> Tensor:
    """The ranks of evenly spaced quantiles of each leaf. Rows come sorted by target."""
    leaf = leaf - leaf.min()
    order = leaf.argsort(stable=True)
    totals = weights.new_zeros(int(leaf.max()) + 1).index_add_(0, leaf, weights)
    # A random offset for each leaf, so that together the leaves reach into the tails.
    offset = draw(key, torch.arange(len(totals), device=leaf.device)).double() / 2**32
    shares = (torch.arange(_KEPT_PER_LEAF, device=leaf.device) + offset[:, None]) / _KEPT_PER_LEAF
    wanted = (totals.cumsum(0) - totals)[:, None] + (shares * totals[:, None]).long() + 1
    return order[torch.searchsorted(weights[order].cumsum(0), wanted).clamp(max=len(order) - 1)]


def _calibration(
    values: Tensor, leaves: Tensor, unseen: Tensor, target: Tensor, weights: Tensor
) -> np.ndarray:
    """The level to ask of the leaves for each true level from 0 to 1, in even steps."""
    below, equal = [], []
    for rows in slices(
        len(target), 8 * values.shape[1] * leaves.shape[1], tile_bytes(target.device)
    ):
        pooled, own = values[leaves[rows]], target[rows, None, None]
        below.append(((pooled < own).sum(2) * unseen[rows]).sum(1))
        equal.append(((pooled == own).sum(2) * unseen[rows]).sum(1))
    # A target that ties with others falls anywhere among them.
    among = draw(0, torch.arange(len(target), device=target.device)).double() / 2**32
    reached = (torch.cat(below) + among * torch.cat(equal)) / (unseen.sum(1) * values.shape[1])
    known, steps = ~reached.isnan(), np.linspace(0, 1, _CALIBRATION_STEPS)
    if known.sum() < _LEAST_CALIBRATION_ROWS:
        return steps
    return np.quantile(
        to_numpy(reached[known]), steps, weights=to_numpy(weights[known]), method="inverted_cdf"
    )

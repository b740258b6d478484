"""Quantile regression forests (Meinshausen, 2006), calibrated out of bag."""

from dataclasses import replace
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
from torchml.trees.predictor import add_trees

_KEPT_PER_LEAF = 6
_MOST_CALIBRATION_ROWS = 10_000
_LEAST_CALIBRATION_ROWS = 100


class QuantileForestRegressor(Regressor, BaggedTrees):
    """A random forest that predicts quantiles of the target: a column for each of ``quantiles``.

    Each leaf keeps a few of its targets, and a row's quantiles are those of all that its leaves
    keep, so they never cross. The levels are corrected until they cover what they claim of the
    out-of-bag rows. One number for ``quantiles`` gives one value per row. ``score`` is the R² of
    the median, and SHAP values explain the forest's mean.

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
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 5,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 0.7,
        max_samples: float | None = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    monotonic_cst = None

    def predict(self, X: Any) -> Any:
        """The quantiles (N, Q) of each row."""
        result = self._apply(self._predict, X)
        return as_output(result if np.ndim(self.quantiles) else result[:, 0], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predicted median."""
        median = self._variant({"quantiles": 0.5}).predict(X)
        return float(r2_score(y, median, sample_weight=sample_weight))

    def _can_batch(self) -> bool:
        return False

    def _levels_wanted(self) -> list[float]:
        levels = np.ravel(self.quantiles).tolist()
        if not levels:
            raise InputError("quantiles is empty.")
        for level in levels:
            check_number("Each of quantiles", level, 0, 1, "()")
        return levels

    def _check_options(self) -> None:
        super()._check_options()
        self._levels_wanted()

    def _output_names(self, outputs: int) -> list[str]:
        return [f"quantile_{level}" for level in self._levels_wanted()]

    def _fit_rows(self, rows: Rows, X: Any) -> None:
        super()._fit_rows(rows, X)
        features, numbered = self._as_trained(rows), with_leaf_numbers(self._forest)
        targets, order = rows.target.sort(stable=True)
        stride = -(-len(rows) // _MOST_CALIBRATION_ROWS)
        kept, leaves, unseen = [], [], []
        for tree, counts in enumerate(self._samples(rows)):
            leaf = _leaves(features, numbered, tree)
            weights = whole_weights(counts * rows.weights)
            kept.append(_keep_targets(leaf[order], weights[order], draw(self._key, tree)))
            leaves.append(leaf[::stride])
            unseen.append(counts[::stride] == 0)
        self._targets, self._kept = to_numpy(targets), to_numpy(torch.cat(kept).int())
        values = targets[torch.cat(kept)]
        self._calibration = _calibration(
            values,
            torch.stack(leaves, 1),
            torch.stack(unseen, 1),
            rows.target[::stride],
            rows.weights[::stride],
        )

    def _predict(self, features: Matrix) -> Tensor:
        features, forest = self._for_trees(features)
        numbered, device = with_leaf_numbers(forest), features.device
        targets, kept = to_tensor(self._targets, device), to_tensor(self._kept, device)
        size, known = len(forest) * kept.shape[1], self._calibration
        levels = np.interp(self._levels_wanted(), np.linspace(0, 1, len(known)), known)
        place = to_tensor(levels * size - 0.5, device).clamp(0, size - 1)
        parts = []
        for rows in slices(len(features), 4 * size, 4 * tile_bytes(device)):
            leaves = targets.new_zeros(rows.stop - rows.start, len(forest))
            add_trees(features[rows], numbered, range(len(forest)), leaves)  # a column each
            ranks = ops.sort_columns(kept[leaves.long()].flatten(1).T)
            low, high = (targets[ranks[:, end.long()]] for end in (place.floor(), place.ceil()))
            parts.append(torch.minimum(low + (high - low) * place.frac(), high))
        return torch.cat(parts)


def with_leaf_numbers(forest: Forest) -> Forest:
    """The same trees, with each leaf's place among all leaves as its value."""
    return replace(forest, value=((forest.feature < 0).cumsum(0) - 1).double()[:, None])


def _leaves(features: Matrix, numbered: Forest, tree: int) -> Tensor:
    place = numbered.value.new_zeros(len(features), 1)
    add_trees(features, numbered, range(tree, tree + 1), place)
    return place[:, 0].long()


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
    known, steps = ~reached.isnan(), np.linspace(0, 1, 1001)
    if known.sum() < _LEAST_CALIBRATION_ROWS:
        return steps
    return np.quantile(
        to_numpy(reached[known]), steps, weights=to_numpy(weights[known]), method="inverted_cdf"
    )

"""The methods by which every tree estimator explains itself."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.estimators.columns import column_index
from torchml.base.estimators.state import state_of
from torchml.base.estimators.table import as_output
from torchml.core.errors import InputError, check_integer
from torchml.core.sparse import Matrix, dense_tiles
from torchml.core.tensors import like_input, to_numpy
from torchml.table.schema import Column
from torchml.trees.base import TreeModel
from torchml.trees.inspection.structure import leaves_of
from torchml.trees.inspection.text import tree_as_text, value_name
from torchml.trees.inspection.tree_shap import expected_total, tree_shap_values


class ExplainableTrees(TreeModel):
    """A tree estimator with importances, SHAP values, partial dependence and printed rules."""

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the loss that all splits removed."""
        forest = state_of(self).forest
        feature, gain = to_numpy(forest.feature), to_numpy(forest.gain)
        totals = np.bincount(feature.clip(min=0), gain, self.n_features_in_)
        return totals / (totals.sum() or 1)

    @property
    def expected_value_(self) -> Any:
        """The raw prediction when no column is known: a number, or one per class or target."""
        state = state_of(self)
        totals = to_numpy(expected_total(state.forest, len(state.baseline)))
        expected = totals * state.tree_weight + state.baseline
        return float(expected[0]) if len(expected) == 1 else expected

    def shap_values(self, X: Any) -> Any:
        """Exact TreeSHAP values: rows x columns, with a third axis for many classes or targets.

        With ``expected_value_`` they sum to the raw prediction: for a tree or a forest the value
        or the probability, and for boosting the score before its link. With two classes they
        explain the second.

        Examples
        --------
        >>> from torchml import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8])
        >>> tree.expected_value_, tree.shap_values([[1, 1]])
        (2.0, array([[3., 3.]]))
        """
        return as_output(self._apply(self._shap_values, X).squeeze(2).contiguous(), X)

    def _shap_values(self, features: Matrix) -> Tensor:
        values = tree_shap_values(*self.state_.prepared(features), len(self.state_.baseline))
        return values.mul_(self.state_.tree_weight)

    def apply(self, X: Any) -> Any:
        """The leaf that each row ends in, as rows x trees. Nodes are numbered breadth first."""
        return like_input(self._apply(lambda rows: leaves_of(*self.state_.prepared(rows)), X), X)

    def partial_dependence(self, X: Any, column: str | int, points: int = 20) -> pd.DataFrame:
        """The mean prediction over ``X`` when ``column`` is set to each of some values.

        The values, at most ``points`` of them, are the index: quantiles of the column in ``X``, or
        its commonest categories. The columns are ``prediction`` or ``probability_<class>``.

        Parameters
        ----------
        column : str or int
            The name or the index of the column to vary.
        points : int, default=20
            The most values to try.

        Examples
        --------
        >>> from torchml import DecisionTreeRegressor
        >>> rows = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> tree = DecisionTreeRegressor().fit(rows, [0, 0, 0, 8])
        >>> tree.partial_dependence(rows, 0)["prediction"].to_dict()
        {0.0: 0.0, 1.0: 4.0}
        """
        check_integer("points", points, 2)
        features = self._read_fitted(X)
        names = [known.name for known in self.state_.columns]
        index = column_index("column", column, names, len(names))
        seen = np.concatenate([to_numpy(t[:, index]).copy() for _, t in dense_tiles(features)])
        is_category = any(level.column == index for level in self.state_.levels)
        grid = _grid(seen[~np.isnan(seen)], points, is_category, self.state_.columns[index])
        sums: Any = 0
        for _, tile in dense_tiles(features):
            changed, means = tile.clone(), []
            for value in grid.tolist():
                changed[:, index] = value
                means.append(self._predict(changed).sum(0) / len(features))
            sums = sums + torch.stack(means)
        labels = [value_name(self.state_.columns[index], value) for value in grid.tolist()]
        values = pd.Index(labels, name=names[index])
        return pd.DataFrame(to_numpy(sums), values, self._output_names(sums.shape[1]))

    def _output_names(self, outputs: int) -> list[str]:
        if self.state_.classes is not None:
            return [f"probability_{label}" for label in self.state_.classes.tolist()]
        names = self.state_.target_names or range(outputs)
        return ["prediction"] if outputs == 1 else [f"prediction_{name}" for name in names]

    def export_text(self, tree: int = 0, max_depth: int | None = None) -> str:
        """One tree as indented rules, down to ``max_depth``.

        Parameters
        ----------
        tree : int, default=0
            The index of the tree. Boosting has one for each round, or for each class and round.
        max_depth : int, default=None
            The deepest level to print. None prints all.

        Examples
        --------
        >>> import pandas as pd
        >>> from torchml import DecisionTreeRegressor
        >>> roofs = pd.DataFrame({"roof": ["tile", "reed", "slate"]})
        >>> print(DecisionTreeRegressor().fit(roofs, [5, 1, 5]).export_text())
        roof in {reed}: 1 (1 row)
        roof not in {reed} or missing: 5 (2 rows)
        """
        self._check_fitted()
        check_integer("tree", tree, 0, len(self.state_.forest) - 1)
        if max_depth is not None:
            check_integer("max_depth", max_depth, 1)
        return tree_as_text(
            self.state_.forest, tree, self.state_.columns, self.state_.levels, max_depth
        )


def _grid(values: np.ndarray, points: int, is_category: bool, column: Column) -> np.ndarray:
    """The values to try: the commonest, or quantiles that leave out the far tails."""
    distinct, counts = np.unique(values, return_counts=True)
    if not len(distinct):
        raise InputError(f"Column {column.name!r} has no known values in these rows.")
    if is_category or len(distinct) <= points:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:points]])
    return np.unique(np.quantile(values, np.linspace(0.025, 0.975, points), method="nearest"))

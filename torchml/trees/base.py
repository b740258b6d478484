"""What the tree estimators share in fitting and predicting."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.class_weights import class_weighted
from torchml.base.estimators.model import Model
from torchml.core import processes
from torchml.core.errors import InputError, check_choice, check_integer, listing
from torchml.core.random import RandomState
from torchml.core.sparse import Matrix, Sparse
from torchml.ops.layout import LAST_BIN, Bins, Forest, Levels
from torchml.trees import options
from torchml.trees.binning.bins import Binned, bin_rows, stack_bins
from torchml.trees.binning.categories import read_levels
from torchml.trees.nodes import extended, on_device
from torchml.trees.predictor import Ensemble, TreeFits, add_trees


class TreeModel(Model):
    _takes_text = _takes_gaps = _takes_sparse = True

    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    max_features: float | str | None
    max_bins: int
    categorical_features: Any
    monotonic_cst: Any
    random_state: RandomState
    _forest: Forest
    _baseline: list[float]
    _levels: tuple[Levels, ...]

    @abstractmethod
    def _finish(self, totals: Tensor, trees: int, classes: int) -> Tensor:
        """Predictions from ``totals`` (N, K), the sum of the baseline and so many ``trees``."""

    def _takes_infinity(self) -> bool:
        return True

    def _check_options(self) -> None:
        for name, least in {"max_depth": 1, "max_leaf_nodes": 2}.items():
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), least, options.UNLIMITED)
        options.check_count_or_share("min_samples_leaf", self.min_samples_leaf, 1)
        if isinstance(self.max_features, str):
            check_choice("max_features", self.max_features, options.FEATURE_RULES)
        elif self.max_features is not None:
            options.check_count_or_share("max_features", self.max_features, 1)
        check_integer("max_bins", self.max_bins, 2, LAST_BIN)

    def _fold_bytes(self, rows: int, width: int) -> int:
        return min(3 * width, 4096) * rows + 80 * rows + 256 * width

    def _limits(self, fold: int, rows: int, width: int, min_split: float = 2) -> list[int]:
        """A row of ``TreeJobs.limits``."""
        leaf, split = (options.as_count(n, rows) for n in (self.min_samples_leaf, min_split))
        depth = self.max_depth or options.UNLIMITED
        drawn = options.features_drawn(self.max_features, width)
        prime, leaves = options.prime_from(width), self.max_leaf_nodes or 0
        return [fold, int(depth), leaf, split, width, drawn, prime, int(leaves)]

    def _most_nodes(self, rows: int) -> int:
        _, depth, leaf, *_, leaves = self._limits(0, rows, 1)
        return 2 * min(2 ** min(depth, 40), rows // leaf + 1, leaves or rows)

    def _bin(
        self, folds: Sequence[Rows], sign: int, learned: int | None = None
    ) -> tuple[list[Binned], Bins]:
        """Each fold's bins, and all in one batch. Leaves are ``sign`` times gradient / Hessian."""
        binned, monotonic = [], []
        fixed = self._levels_on(folds[0].target.device) if self._is_warm() else None
        for rows in folds:
            columns = options.categorical_columns(self.categorical_features, rows)
            if fixed is not None and columns != tuple(level.column for level in fixed):
                raise InputError("categorical_features cannot change in a warm start.")
            build = partial(bin_rows, rows, columns, self.max_bins, learned, fixed)
            key = "bins", columns, self.max_bins, processes.count()
            # The bins of a table too large to hold must not outlive their fit.
            binned.append(build() if rows.is_chunked else rows.remember(key, build))
            directions = options.monotonic_directions(self.monotonic_cst, rows, columns)
            monotonic.append([sign * direction for direction in directions])
        return binned, stack_bins(binned, monotonic)

    def _weights(self, rows: Rows, learned: int | None = None) -> Tensor:
        return class_weighted(getattr(self, "class_weight", None), rows, learned)

    def _fits(
        self, ensembles: list[list[Ensemble]], binned: list[Binned], classes: int
    ) -> TreeFits:
        edges, levels = [fold.edges for fold in binned], [fold.levels for fold in binned]
        return TreeFits(ensembles, edges, levels, partial(self._finish, classes=classes))

    def _is_warm(self) -> bool:
        """Whether the next fit adds to the trees that are there."""
        return getattr(self, "warm_start", False) and hasattr(self, "_forest")

    def _learn_columns(self, table: Any) -> None:
        if not self._is_warm():
            super()._learn_columns(table)

    def _still_to_grow(self, wanted: int, grown: int, rows: Rows) -> int:
        """How many more trees or rounds a warm start has to grow."""
        if wanted < grown:
            raise InputError(f"A warm start cannot go from {grown} down to n_estimators={wanted}.")
        if rows.classes is not None and not np.array_equal(rows.classes, self.classes_):
            raise InputError(f"A warm start needs the classes it had: {listing(self.classes_)}.")
        if rows.classes is None and rows.target[0].numel() != len(self._baseline):
            raise InputError("A warm start needs as many targets as it had.")
        return wanted - grown

    def _adopt(self, fits: Any, rows: Rows, X: Any) -> None:
        before = on_device(self._forest, rows.target.device) if self._is_warm() else None
        super()._adopt(fits, rows, X)
        if before is not None:
            self._forest = extended(before, self._forest)

    def _levels_on(self, device: torch.device) -> list[Levels]:
        return [on_device(level, device) for level in self._levels]

    def _for_trees(self, features: Matrix) -> tuple[Matrix, Forest]:
        """``features`` as the trees read them, and the trees on their device."""
        if not isinstance(features, Sparse):
            features = read_levels(features, self._levels_on(features.device))
        elif self._levels:
            raise InputError("A model with categorical columns does not take sparse input.")
        return features, on_device(self._forest, features.device)

    def _totals(self, features: Matrix) -> Tensor:
        features, forest = self._for_trees(features)
        totals = forest.value.new_tensor(self._baseline).repeat(len(features), 1)
        add_trees(features, forest, range(len(forest)), totals)
        return totals

    def _predict(self, features: Matrix) -> Tensor:
        return self._finish(self._totals(features), len(self._forest), self._class_count())

    def _is_sound(self) -> bool:
        width = len(self._columns())
        return width == self.n_features_in_ and self._forest.is_sound(width, len(self._baseline))

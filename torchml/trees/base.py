"""What all tree estimators share: the limits on growth, binning, and warm starts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.class_weights import class_weighted
from torchml.base.estimators.columns import categorical_columns
from torchml.base.estimators.grouped import GroupedModel
from torchml.base.estimators.running import finish_shown
from torchml.base.estimators.table import count_or
from torchml.core import processes
from torchml.core.devices import CPU
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.progress import Steps
from torchml.core.random import RandomState
from torchml.core.sparse import Matrix
from torchml.core.tensors import stack_padded, to_tensor
from torchml.ops.layout import LAST_BIN, MAX_DEPTH, MAX_LEAVES, MIN_LEAF, Bins, on_device
from torchml.table.schema import UNSEEN
from torchml.trees import options
from torchml.trees.binning.bins import BinnedFold, bin_rows, new_levels_error, stack_bins
from torchml.trees.nodes import extended
from torchml.trees.state import TreeState

# With subtraction, a tree's histograms read each value about so often; trials take so many rounds.
_PASSES_PER_TREE, _USUAL_ROUNDS = 3, 1000


class TreeModel(GroupedModel):
    """An estimator whose trees come from the histogram grower."""

    _takes_text = _takes_missing = _takes_sparse = True
    state_: TreeState

    max_depth: Any
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_features: float | str | None
    max_bins: int
    categorical_features: Any
    random_state: RandomState
    # What these options are for the estimators that do not take them.
    n_estimators: Any = 1
    monotonic_cst: Any = None
    interaction_cst: Any = None
    class_weight: Any = None
    warm_start: bool = False
    extra_trees: bool = False
    random_strength: Any = 0.0

    def _takes_infinity(self) -> bool:
        return True

    def _check_options(self) -> None:
        self._check_depth()
        if self.max_leaf_nodes is not None:
            check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, options.UNLIMITED)
        options.check_count_or_share("min_samples_leaf", self.min_samples_leaf, 1)
        options.check_count_or_share("min_samples_split", self.min_samples_split, 2)
        check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5, "[]")
        check_number("min_impurity_decrease", self.min_impurity_decrease, 0)
        if isinstance(self.max_features, str):
            check_choice("max_features", self.max_features, options.FEATURE_RULES)
        elif self.max_features is not None:
            options.check_count_or_share("max_features", self.max_features, 1)
        check_integer("max_bins", self.max_bins, 2, LAST_BIN)
        check_choice("extra_trees", self.extra_trees, (True, False))

    def _check_depth(self) -> None:
        if self.max_depth is not None:
            check_integer("max_depth", self.max_depth, 1, options.UNLIMITED)

    def _passes(self, rows: int, width: int) -> float:
        return _PASSES_PER_TREE * count_or(self._length(), _USUAL_ROUNDS)

    def _passes_to_apply(self) -> float:
        return len(self.state_.forest)

    def _fold_bytes(self, rows: int, width: int) -> int:
        # Three copies of the bins (a wider table is taken to be sparse), ten numbers for each row,
        # and each column's edges.
        return min(3 * width, 4096) * rows + 80 * rows + 256 * width

    def _limits(self, fold: int, rows: int, width: int) -> list[int]:
        """The limits on one tree's growth, as a row of ``TreeJobs.limits``."""
        leaf = options.as_count(self.min_samples_leaf, rows)
        split = options.as_count(self.min_samples_split, rows)
        depth = self.max_depth or options.UNLIMITED
        drawn = options.features_drawn(self.max_features, width)
        prime, leaves = options.prime_from(width), self.max_leaf_nodes or 0
        return [fold, int(depth), leaf, split, width, drawn, prime, int(leaves)]

    def _cut_cost(self) -> float:
        """How far a cut must beat the random one, in units of the gain that chance brings."""
        return math.inf if self.extra_trees else float(self.random_strength)

    def _most_nodes(self, rows: int) -> int:
        """An upper bound on the nodes of one tree."""
        limits = self._limits(0, rows, 1)
        by_depth = 2 ** min(limits[MAX_DEPTH], rows.bit_length() + 1)
        return 2 * min(by_depth, rows // limits[MIN_LEAF] + 1, limits[MAX_LEAVES] or rows)

    def _bin(
        self, folds: Sequence[Rows], sign: int, train_counts: Sequence[int | None] = ()
    ) -> tuple[list[BinnedFold], Bins]:
        """Bin each fold, and stack them all. Leaves are ``sign`` times gradient / Hessian."""
        binned, monotonic = [], []
        fixed = [on_device(own, CPU) for own in self.state_.levels] if self._is_warm() else None
        for rows, train_count in zip_longest(folds, train_counts):
            columns = categorical_columns(self.categorical_features, rows)
            directions = options.monotonic_directions(self.monotonic_cst, rows)
            columns = options.unconstrained(columns, directions, rows)
            if fixed is not None and columns != tuple(level.column for level in fixed):
                raise InputError(
                    "A warm start cannot change which columns are split as categories."
                )
            build = partial(bin_rows, rows, columns, self.max_bins, train_count, fixed)
            key = "bins", columns, self.max_bins, processes.count()
            # The bins of a table too large to hold must not outlive their fit.
            binned.append(build() if rows.is_chunked else rows.remember(key, build))
            monotonic.append([sign * direction for direction in directions])
        interactions = None
        if self.interaction_cst is not None:
            sets = [options.interaction_sets(self.interaction_cst, rows) for rows in folds]
            interactions = to_tensor(stack_padded(sets), folds[0].target.device)
        return binned, stack_bins(binned, monotonic, interactions)

    def _weights(self, rows: Rows, train_count: int | None = None) -> Tensor:
        return class_weighted(self.class_weight, rows, train_count)

    def _predict(self, features: Matrix) -> Tensor:
        return self.state_.predictions(self.state_.totals(features))

    def _is_warm(self) -> bool:
        """Whether the next fit adds to the trees that are there."""
        return self.warm_start and isinstance(vars(self).get("state_"), TreeState)

    def _length(self) -> Any:
        """The trees or rounds that the options ask for."""
        return self.n_estimators

    def _size(self) -> int:
        """How much of ``n_estimators`` the fitted model has reached."""
        return len(self.state_.forest)

    def _learn_columns(self, table: Any) -> None:
        if not self._is_warm():
            super()._learn_columns(table)
            return
        columns = self.state_.columns
        if indices := [index for index, own in enumerate(columns) if own.kind == "category"]:
            is_new = (self._read_codes(table)[:, indices] == UNSEEN).any(0).tolist()
            if any(is_new):
                raise new_levels_error(columns[indices[is_new.index(True)]].name)

    def _adopt(self, state: Any, rows: Rows, X: Any) -> None:
        directions = options.monotonic_directions(self.monotonic_cst, rows)
        super()._adopt(replace(state, monotonic=tuple(directions)), rows, X)

    def _fit_rows(self, rows: Rows, X: Any) -> None:
        self._fit_by(self._fit_batch(Batch([rows], [self])), rows, X)

    def _fit_by(self, steps: Steps[FittedBatch], rows: Rows, X: Any) -> None:
        """Become the model that ``steps`` fit or, in a warm start, add its trees."""
        if not self._is_warm():
            self._adopt(finish_shown(steps).state(0, 0), rows, X)
            return
        self._check_warm_start(rows)
        state, forest = self.state_, on_device(self.state_.forest, rows.target.device)
        if self._length() > self._size():
            added: Any = finish_shown(steps).state(0, 0)
            state, forest = added, extended(forest, added.forest)
        self._adopt(replace(state, forest=forest), rows, X)

    def _output_count(self, rows: Rows) -> int:
        """The numbers that a regressor predicts for each row."""
        return rows.target.shape[1:].numel()

    def _check_warm_start(self, rows: Rows) -> None:
        state, wanted = self.state_, self._length()
        if wanted < self._size():
            raise InputError(
                f"A warm start cannot go from {self._size()} down to n_estimators={wanted}."
            )
        if state.classes is not None and not np.array_equal(rows.classes, state.classes):
            raise InputError(f"A warm start needs the classes it had: {listing(state.classes)}.")
        if state.classes is None and self._output_count(rows) != len(state.baseline):
            raise InputError("A warm start needs as many targets or quantiles as it had.")
        directions = options.monotonic_directions(self.monotonic_cst, rows)
        kept = directions if state.monotonic is None else state.monotonic
        if any(new and new != old for new, old in zip_longest(directions, kept)):
            raise InputError(
                "A warm start cannot add to monotonic_cst, since the trees that it keeps were "
                "grown without that constraint. Fit again with warm_start=False."
            )

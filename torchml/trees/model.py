"""What the tree estimators share."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

from torch import Tensor

from torchml.base.model import Fits, Model
from torchml.base.rows import Rows
from torchml.core.errors import check_choice, check_integer, check_number
from torchml.core.random import RandomState
from torchml.ops.layout import LAST_BIN, Forest
from torchml.trees.assembly import on_device
from torchml.trees.fits import Ensemble, TreeFits, sum_of_trees

_UNLIMITED = 2**31 - 1
_FEATURE_RULES = {"sqrt": math.sqrt, "log2": math.log2}


class TreeModel(Model):
    _takes_text = True
    _takes_gaps = True

    max_depth: int | None
    min_samples_leaf: float
    max_features: float | str | None
    max_bins: int
    random_state: RandomState
    _forest: Forest
    _baseline: list[float]

    @abstractmethod
    def _finish(self, totals: Tensor, trees: int, classes: int) -> Tensor:
        """Predictions from ``totals`` (N, K), the sum of the baseline and so many ``trees``."""

    def _fits(self, ensembles: list[list[Ensemble]], folds: Sequence[Rows], classes: int) -> Fits:
        widths = [rows.width for rows in folds]
        return TreeFits(ensembles, widths, partial(self._finish, classes=classes))

    def _predict(self, features: Tensor) -> Tensor:
        return self._finish(self._totals(features), len(self._forest), self._class_count())

    def _totals(self, features: Tensor) -> Tensor:
        return sum_of_trees(features, on_device(self._forest, features.device), self._baseline)

    def _is_sound(self) -> bool:
        width = len(self._columns())
        return width == self.n_features_in_ and self._forest.is_sound(width, len(self._baseline))

    def _takes_infinity(self) -> bool:
        return True

    def _check_options(self) -> None:
        if self.max_depth is not None:
            check_integer("max_depth", self.max_depth, 1, _UNLIMITED)
        check_count_or_share("min_samples_leaf", self.min_samples_leaf, 1)
        if isinstance(self.max_features, str):
            check_choice("max_features", self.max_features, _FEATURE_RULES)
        elif self.max_features is not None:
            check_count_or_share("max_features", self.max_features, 1)
        check_integer("max_bins", self.max_bins, 2, LAST_BIN)

    def _fold_bytes(self, rows: int, width: int) -> int:
        return 3 * rows * width + 4096 * width

    def _limits(self, fold: int, rows: int, width: int, min_split: float = 2) -> list[int]:
        """A row of ``TreeJobs.limits``."""
        drawn: Any = width if self.max_features is None else self.max_features
        if isinstance(drawn, str):
            drawn = _FEATURE_RULES[drawn](width)
        elif not isinstance(drawn, Integral):
            drawn *= width
        leaf, split = (
            int(limit) if isinstance(limit, Integral) else math.ceil(limit * rows)
            for limit in (self.min_samples_leaf, min_split)
        )
        depth = int(self.max_depth or _UNLIMITED)
        return [fold, depth, leaf, split, width, min(width, max(1, int(drawn))), _prime_from(width)]

    def _most_nodes(self, rows: int) -> int:
        _, depth, leaf, *_ = self._limits(0, rows, 1)
        return 2 * min(2 ** min(depth, 40), rows // leaf + 1)


def check_count_or_share(name: str, value: Any, least: int) -> None:
    if isinstance(value, Integral):
        check_integer(name, value, least, _UNLIMITED)
    else:
        check_number(name, value, 0, 1, "(]")


def _prime_from(number: int) -> int:
    number = max(2, number)
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number

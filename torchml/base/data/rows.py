"""The numeric rows that a model is fitted on or scored on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from torch import Tensor

from torchml.base.data.chunked import Chunked
from torchml.base.data.copies import find_copies
from torchml.base.data.groups import Groups
from torchml.core import processes
from torchml.core.sparse import Sparse, dense
from torchml.core.tensors import to_numpy
from torchml.table.schema import Column

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table. Folds of one table share its memory."""

    source: Any  # (all rows, D): a float32 or float64 tensor, a ``Sparse`` or a ``Chunked``
    index: Tensor | None  # (N,) rows of the source; None for all, as always if it is chunked
    target: Tensor  # (N,) float64: numbers, or class numbers; (N, K) for several targets
    weights: Tensor  # (N,) float64
    columns: tuple[Column, ...] = ()  # what each feature is, where a frame said so
    classes: Any = None  # the label of each class number
    order: Any = None  # the labels from least to greatest, if the target said so
    groups: Groups | None = None  # those that the caller gave
    # Disjoint pieces that make up these rows and that other folds hold too, so that a sum over
    # rows is taken once per piece.
    parts: tuple["Rows", ...] = ()
    # (N,) float64, positive: the time or size over which each row's target was counted.
    exposure: Tensor | None = None
    target_names: tuple[str, ...] = ()  # as in ``Target.names``
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def count(self) -> int:
        """How many rows these are, with those of any other processes."""
        return processes.span(len(self))[1]

    @property
    def total_weight(self) -> Tensor:
        return processes.total(self.weights.sum())

    @property
    def width(self) -> int:
        return self.source.shape[1]

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.source, Sparse)

    @property
    def is_chunked(self) -> bool:
        """Whether the features must be taken a range of rows at a time."""
        return isinstance(self.source, Chunked)

    @property
    def stored_width(self) -> int:
        """The width of a dense table that would take as much memory."""
        return self.source.nbytes // (8 * len(self.source)) + 1 if self.is_sparse else self.width

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def inner_groups(self) -> Groups | None:
        """What a model's own splits must keep whole: the given groups, or else any copies."""
        if self.groups is not None or self.is_chunked or processes.count() > 1:
            return self.groups
        return find_copies(self.features(), self.target)

    @cached_property
    def _is_stretch(self) -> bool:
        return self.index is not None and bool((self.index.diff() == 1).all())

    def features(self, rows: slice = slice(None)) -> Any:
        """The features (n, D) of ``rows``. They may be the caller's memory: never write to them."""
        if self.index is None:
            return self.source[rows]
        if not isinstance(self.source, Tensor):
            return self.source[self.index[rows]]
        index = self.index[rows]
        if self._is_stretch:
            return self.source[int(index[0]) : int(index[-1]) + 1]
        return self.source.index_select(0, index)

    def changed(self, **fields: Any) -> Self:
        """These rows with another target, other weights or the like, and nothing remembered."""
        fields = {"parts": (), "_memo": {}} | fields
        rows, is_unweighted = replace(self, **fields), vars(self).get("is_weighted") is False
        return rows.known_as_unweighted() if is_unweighted and "weights" not in fields else rows

    def with_target(self, target: Tensor) -> Self:
        """These rows with another target. They share what is remembered, so it must not read it."""
        return self.changed(target=target, _memo=self._memo)

    def known_as_unweighted(self) -> Self:
        """These rows, whose weights the caller knows to be 1, so that no device is asked."""
        vars(self)["is_weighted"] = False
        return self

    def as_rates(self) -> Self:
        """These rows with the target per unit of exposure, and weighted by the exposure."""
        if (exposure := self.exposure) is None:
            return self

        def rates() -> Any:
            target, weights = self.target / exposure, self.weights * exposure
            parts = tuple(part.as_rates() for part in self.parts)
            return self.changed(target=target, weights=weights, exposure=None, parts=parts)

        return self.remember("rates", rates)

    def densified(self) -> Self:
        return self.changed(source=dense(self.features()), index=None) if self.is_sparse else self

    def part(self, rows: Tensor) -> Self:
        index = rows if self.index is None else self.index[rows]
        groups = None if self.groups is None else self.groups[to_numpy(rows)]
        target, weights = self.target[rows], self.weights[rows]
        exposure = None if self.exposure is None else self.exposure[rows]
        return self.changed(
            index=index, target=target, weights=weights, groups=groups, exposure=exposure
        )

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """``compute()``, once for all the models that are fitted on these rows."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

"""Vectors for levels from the company that they keep, and the reduction of a matrix."""

from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.standardising import mean_and_variance
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_integer
from torchml.core.random import RandomState, resolve_seed
from torchml.core.sparse import Matrix, Sparse, side_by_side, stored
from torchml.core.tensors import like_input, sorted_with_order, to_tensor
from torchml.preprocess.encoders.base import Lesson
from torchml.preprocess.encoders.embedder import Columns, Embedder
from torchml.preprocess.encoders.randomized_svd import truncated_svd

_BINS = 16


class SVDEmbedder(Embedder):
    """Gives levels that occur with the same values of the other columns similar vectors.

    The vectors are a truncated SVD of the positive pointwise mutual information between a
    column's levels and those of the others, whose numbers count by their quantile. No target is
    used. An unseen level gets zeros, and a table of one column gives each level its log frequency.

    A table with no categories, or a sparse one, is itself reduced, as by ``TruncatedSVD``.

    Parameters
    ----------
    n_components : int
        The most numbers in a vector.
    columns : list of names or positions, optional
        The columns to embed, such as numeric IDs. By default all of text or categories. Other
        categories inform the vectors but have no output; numbers and date parts follow them.
    n_iter : int
        The passes of the randomized solver.

    Attributes
    ----------
    singular_values_, explained_variance_, explained_variance_ratio_
        One value for each number of the vectors, in the order of the output.
    components_ : (n_components, columns)
        The axes of a reduced matrix.

    Examples
    --------
    >>> import pandas as pd
    >>> sales = pd.DataFrame({"who": ["ann", "ann", "bo", "bo", "cy"], "what": list("xyxyz")})
    >>> SVDEmbedder(2).fit(sales).nearest("who", "ann").index.tolist()
    ['bo', 'cy']
    """

    _takes_sparse = True

    def __init__(
        self,
        n_components: int = 16,
        *,
        columns: Columns = None,
        n_iter: int = 5,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_components: int
    n_iter: int
    random_state: RandomState

    def to_module(self) -> torch.nn.Module:
        """A trainable copy of the vectors or, if a matrix was reduced, of that projection."""
        self._check_fitted()
        if self._embedded:
            return super().to_module()
        return Layers(linear_layer(self.components_), is_vector=False)

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_integer("n_iter", self.n_iter, 0)

    def _allows_gaps(self) -> bool:
        return bool(self._places("category"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False  # in a table of numbers alone
        return tags

    def _learn(self, lesson: Lesson) -> None:
        if isinstance(lesson.cells, Sparse) and self.columns is not None:
            raise InputError("A sparse matrix is reduced as a whole, so columns must be None.")
        self._choose_columns(lesson)
        self._tables, found = [], []
        self.__dict__.pop("components_", None)
        if self._embedded:
            categories = self._places("category")
            slots = [lesson.cells.slots(place) for place in categories]
            slots += [(bins, _BINS + 1) for bins in _quantile_bins(self._numbers(lesson.cells))]
        for place in self._embedded:
            matrix = _mutual_information(slots, categories.index(place), lesson.weights)
            is_held = lesson.slot_weights(place) > 0
            most = max(1, min(self.n_components, int(is_held.sum())))
            axes, figures = self._factorised(matrix, most, None)
            self._tables.append(ops.multiply(matrix, axes.float()))
            found.append(figures)
        if not self._embedded:
            weights = lesson.weights if (lesson.weights != 1).any() else None
            axes, figures = self._factorised(self._matrix(lesson.cells), self.n_components, weights)
            self.components_ = like_input(axes.T.contiguous(), lesson.X)
            found.append(figures)
        self.singular_values_, self.explained_variance_, self.explained_variance_ratio_ = (
            like_input(own, lesson.X) for own in torch.cat(found, dim=1)
        )

    def _factorised(
        self, matrix: Matrix, count: int, weights: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The axes (D, K), and their singular values, variances and shares of it (3, K)."""
        weighted = matrix
        if weights is None:
            weights = torch.ones(len(matrix), dtype=torch.float64, device=matrix.device)
        elif isinstance(matrix, Sparse):
            weighted = matrix.with_values(matrix.values * weights.sqrt()[matrix.row_of_entries()])
        else:
            weighted = matrix * weights.sqrt()[:, None]
        values, axes = truncated_svd(weighted, count, self.n_iter, resolve_seed(self.random_state))
        variance = mean_and_variance(_reduced(matrix, axes), weights)[1]
        share = (variance / mean_and_variance(matrix, weights)[1].sum()).nan_to_num(0, 0)
        return axes, torch.stack([values, variance, share])

    def _matrix(self, cells: Any) -> Matrix:
        if isinstance(cells, Sparse):
            return cells
        return self._numbers(cells) if self._places("date") else cells.values

    def _encode(self, cells: DeviceTable) -> Tensor:
        if self._embedded:
            return super()._encode(cells)
        matrix = self._matrix(cells)
        return _reduced(matrix, to_tensor(self.components_, matrix.device).T).double()

    def _output_names(self, names: list[str]) -> list[str]:
        if self._embedded:
            return super()._output_names(names)
        return [f"svd_{axis}" for axis in range(len(self.components_))]


def _reduced(matrix: Matrix, axes: Tensor) -> Tensor:
    return ops.multiply(matrix, axes.to(stored(matrix).dtype).contiguous())


def _quantile_bins(numbers: Tensor) -> Tensor:
    """For each column, the bin (D, N) of each row. Missing values have the last."""
    values = numbers.T.contiguous()
    ranked = sorted_with_order(values)[0].nan_to_num(torch.inf, torch.inf, -torch.inf)
    present = (~values.isnan()).sum(1, keepdim=True).clamp(min=1)
    bins = torch.searchsorted(ranked, values) * _BINS // present
    return bins.masked_fill_(values.isnan(), _BINS)


def _mutual_information(slots: list[tuple[Tensor, int]], own: int, weights: Tensor) -> Matrix:
    """Between the slots of one column and those of each other, where it is positive."""
    rows, height = slots[own]
    shares = weights / weights.sum()
    row_shares = shares.new_zeros(height).index_add_(0, rows, shares)
    if len(slots) == 1:
        return Sparse.of((row_shares * len(rows)).log1p().float()[:, None])
    blocks = []
    for columns, width in slots[:own] + slots[own + 1 :]:
        joint = Sparse.summed(rows, columns, shares, height, width)
        chance = row_shares[joint.row_of_entries()] * joint.column_sums(joint.values)[joint.columns]
        information = (joint.values / chance).log_()
        blocks.append(joint.with_values(information.where(information > 1e-9, 0).float()))
    return side_by_side(blocks, as_sparse=True)

"""Embedding levels by an SVD of their co-occurrences, and reducing a matrix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.standardising import mean_and_variance
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_integer
from torchml.core.random import RandomState, resolve_seed
from torchml.core.sparse import Matrix, Sparse, side_by_side, stored
from torchml.core.tensors import (
    add_at,
    like_input,
    running_sum,
    sorted_with_order,
    to_numpy,
    to_tensor,
)
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.embedder import Columns, Embedder, EmbedderState
from torchml.preprocess.encoders.numeric import indices_of, numeric_features
from torchml.preprocess.encoders.randomized_svd import truncated_svd

_BINS = 16  # the quantiles that a column of numbers counts as, so that each has many rows
_PERIODS = 5  # that rows in time are cut into, as many as the other encoders have folds


@fitted_state
class SVDEmbedderState(EmbedderState):
    """The vectors or, if nothing is embedded, the ``components``; as tensors after a fit on one."""

    components: np.ndarray | Tensor | None
    singular_values: np.ndarray | Tensor
    explained_variance: np.ndarray | Tensor
    explained_variance_ratio: np.ndarray | Tensor


class SVDEmbedder(Embedder):
    """Gives levels that occur with the same values of the other columns similar vectors.

    The vectors are a truncated SVD of the positive pointwise mutual information between a
    column's levels and those of the others, whose numbers count by their quantile. No target is
    used. An unseen level gets zeros, and a table of one column gives each level its log frequency.
    Given ``groups``, ``fit_transform`` takes a level that only one group holds for unseen.

    A table with no categories, or a sparse one, is itself reduced, as by ``TruncatedSVD``.

    Parameters
    ----------
    n_components : int, default=16
        The most numbers in a vector.
    columns : list of str or int, default=None
        The columns to embed, such as numeric IDs. By default all of text or categories. Other
        categories inform the vectors but have no output; numbers and date parts follow them.
    n_iter : int, default=5
        The power iterations of the randomized solver.
    random_state : int, RandomState or None, default=0
        The seed of the solver's start. None gives another result at each fit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    singular_values_ : array of shape (n_outputs,)
        The singular value of each number of the vectors, in the order of the output.
    explained_variance_ : array of shape (n_outputs,)
        The variance of each of those numbers.
    explained_variance_ratio_ : array of shape (n_outputs,)
        That variance as a share of the variance of the matrix that it came from.
    components_ : array of shape (n_components, n_features)
        The axes of a reduced matrix. A fit that embeds columns has none.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> import pandas as pd
    >>> sales = pd.DataFrame({"who": ["ann", "ann", "bo", "bo", "cy"], "what": list("xyxyz")})
    >>> SVDEmbedder(2).fit(sales).nearest("who", "ann").index.tolist()
    ['bo', 'cy']
    """

    state_: SVDEmbedderState
    singular_values_ = Learned[Any]()
    explained_variance_ = Learned[Any]()
    explained_variance_ratio_ = Learned[Any]()
    components_ = Learned[Any]()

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
        """Return a trainable copy of the vectors or, of a reduced matrix, of the projection."""
        if state_of(self).embedded:
            return super().to_module()
        return Layers(linear_layer(self.components_), is_vector=False)

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_integer("n_iter", self.n_iter, 0)

    def _allows_missing(self) -> bool:
        return bool(indices_of(self.state_, "category"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False  # in a table of numbers alone
        return tags

    def _learn(self, data: TrainingData) -> Tensor | None:
        if isinstance(data.cells, Sparse) and self.columns is not None:
            raise InputError("A sparse matrix is reduced as a whole, so columns must be None.")
        embedded = self._embedded_columns(data)
        tables, found, components = [], [], None
        if embedded:
            categories = indices_of(self.state_, "category")
            slots = [data.cells.slots(index) for index in categories]
            slots += [
                (bins, _BINS + 1)
                for bins in _quantile_bins(numeric_features(self.state_, data.cells), data.weights)
            ]
        for index in embedded:
            matrix = _mutual_information(slots, categories.index(index), data.weights)
            is_present = data.slot_weights(index) > 0
            most = max(1, min(self.n_components, int(is_present.sum())))
            axes, statistics = self._factorised(matrix, most, None)
            tables.append(ops.multiply(matrix, axes.float()))
            found.append(statistics)
        if not embedded:
            weights = data.weights if (data.weights != 1).any() else None
            axes, statistics = self._factorised(
                self._matrix(data.cells), self.n_components, weights
            )
            components = like_input(axes.T.contiguous(), data.X)
            found.append(statistics)
        values, variance, ratio = (like_input(row, data.X) for row in torch.cat(found, dim=1))
        state = SVDEmbedderState(
            embedded=embedded,
            tables=tables,
            slot_weights=[to_numpy(data.slot_weights(index)) for index in embedded],
            components=components,
            singular_values=values,
            explained_variance=variance,
            explained_variance_ratio=ratio,
        )
        self._store(state)
        return self._cross_fitted(data) if embedded and data.groups else None

    def _cross_fitted(self, data: TrainingData) -> Tensor:
        """The output, with zeros for a level that only one group holds, as new groups will get."""
        assert data.groups is not None
        parts = to_tensor(data.groups.codes, data.weights.device)
        if data.groups.is_time:
            parts = data.fold_ids(0, _PERIODS)
        vectors = [
            (table * data.is_shared([index], parts)[:, None])[data.cells.slots(index)[0]]
            for index, table in zip(self.state_.embedded, self.state_.tables, strict=True)
        ]
        return torch.cat([*vectors, numeric_features(self.state_, data.cells)], dim=1)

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
        return (
            numeric_features(self.state_, cells)
            if indices_of(self.state_, "date")
            else cells.values
        )

    def _encode(self, cells: DeviceTable) -> Tensor:
        if self.state_.embedded:
            return super()._encode(cells)
        matrix = self._matrix(cells)
        return _reduced(matrix, to_tensor(self.components_, matrix.device).T).double()

    def _output_names(self, names: list[str]) -> list[str]:
        if self.state_.embedded:
            return super()._output_names(names)
        return [f"svd_{axis}" for axis in range(len(self.components_))]


def _reduced(matrix: Matrix, axes: Tensor) -> Tensor:
    return ops.multiply(matrix, axes.to(stored(matrix).dtype).contiguous())


def _quantile_bins(numbers: Tensor, weights: Tensor) -> Tensor:
    """For each column, the bin (D, N) of each row by the weight below it. The last is for NaN."""
    values = numbers.T.contiguous()
    ranked, order = sorted_with_order(values)
    below = torch.nn.functional.pad(running_sum(weights[order] * ~ranked.isnan()), (1, 0))
    ranks = torch.searchsorted(ranked.nan_to_num(torch.inf, torch.inf, -torch.inf), values)
    bins = (
        (below.gather(1, ranks) * _BINS / below[:, -1:]).nan_to_num_(0).long().clamp_(max=_BINS - 1)
    )
    return bins.masked_fill_(values.isnan(), _BINS)


def _mutual_information(slots: list[tuple[Tensor, int]], index: int, weights: Tensor) -> Matrix:
    """The positive pointwise mutual information of one column's slots with all the others'."""
    rows, height = slots[index]
    shares = weights / weights.sum()
    row_shares = add_at(shares.new_zeros(height), rows, shares)
    if len(slots) == 1:
        return Sparse.of((row_shares * weights.clamp(min=1).sum()).log1p().float()[:, None])
    blocks = []
    for columns, width in slots[:index] + slots[index + 1 :]:
        joint = Sparse.summed(rows, columns, shares, height, width)
        chance = row_shares[joint.row_of_entries()] * joint.column_sums(joint.values)[joint.columns]
        information = (joint.values / chance).log_()
        blocks.append(joint.with_values(information.where(information > 1e-9, 0).float()))
    return side_by_side(blocks, as_sparse=True)

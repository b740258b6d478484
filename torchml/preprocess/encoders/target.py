"""Target encoding: each level as the smoothed mean of its rows' targets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import like_input, to_tensor
from torchml.preprocess.encoders.base import TrainingData, level_labels
from torchml.preprocess.encoders.listed_levels import Categories, ListedLevelsEncoder

USUAL_FOLDS = 5
_UNSEEN_SLOT = FIRST_LEVEL - 1
# Bounds on the estimated weight of the overall mean, which few rows can make anything.
_MIN_PRIOR_ROWS, _MAX_PRIOR_ROWS = 0.1, 1000


@fitted_state
class TargetEncoderState(State):
    """The encoding of each slot of each column."""

    tables: list[Tensor]  # each (slots, K)
    suffixes: list[str]  # of the names of the K outputs
    has_missing: list[bool]
    # These two are tensors if the fit was on one.
    encodings: list[np.ndarray | Tensor]
    target_mean: float | np.ndarray | Tensor
    target_classes: np.ndarray | None = None

    @property
    def target_type(self) -> str:
        if self.target_classes is None:
            return "continuous"
        return "multiclass" if len(self.target_classes) > 2 else "binary"

    @property
    def categories(self) -> list[np.ndarray]:
        return list(map(level_labels, self.columns, self.has_missing))


class TargetEncoder(ListedLevelsEncoder):
    """Gives each level its mean target, drawn towards the overall mean.

    A target of three or more classes gives a column for each class, and a ``y`` of several columns
    one for each of them. With an ``exposure``, a level's mean is its total over its exposure.

    ``fit_transform`` encodes each row from the rows of the other ``cv`` folds, so use it, and not
    ``fit`` and then ``transform``, on the rows that the next model trains on. Missing values are
    a level, and an unseen level gets the overall mean.

    Parameters
    ----------
    categories : "auto", list of lists or dict, default="auto"
        The levels of every column, or of some columns by name. Any other counts as unseen.
    target_type : {"auto", "continuous", "binary", "multiclass"}, default="auto"
        How to read ``y``. "auto" takes text, and up to ten whole numbers that repeat, as classes.
    smooth : "auto" or float, default="auto"
        The weight of the overall mean, in rows. "auto" estimates it for each column, as the
        variance within levels over that between them.
    cv : int, splitter or list of (train, test), default=5
        The number of folds in ``fit_transform``, or splits that test each row once.
    shuffle : bool, default=True
        Whether a number of folds are drawn at random, or are runs of rows in their order.
    random_state : int, RandomState or None, default=0
        The seed of the folds. None gives another result at each fit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    categories_ : list of ndarray
        The levels of each column, and then NaN if it had missing cells.
    encodings_ : list of arrays
        For each output column, the value of each of its ``categories_``.
    target_mean_ : float or array of shape (n_classes,) or (n_targets,)
        The overall mean, which an unseen level gets.
    target_type_ : {"continuous", "binary", "multiclass"}
        How ``y`` was read.
    classes_ : ndarray or None
        Its classes, if it has any.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> encoder = TargetEncoder(smooth=1).fit([["a"], ["a"], ["b"]], [0.5, 2.5, 6.0])
    >>> encoder.transform([["a"], ["b"], ["c"]]).ravel()
    array([2. , 4.5, 3. ])
    """

    state_: TargetEncoderState
    categories_ = Learned[list[np.ndarray]]()
    encodings_ = Learned[list[Any]]()
    target_mean_ = Learned[Any]()
    target_type_ = Learned[str]()
    classes_ = Learned[np.ndarray | None]("target_classes", nullable=True)

    _needs_target = True

    def __init__(
        self,
        categories: Categories = "auto",
        target_type: str = "auto",
        smooth: float | str = "auto",
        cv: Any = USUAL_FOLDS,
        shuffle: bool = True,
        random_state: RandomState = 0,
        *,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    smooth: Any
    cv: Any
    shuffle: bool
    random_state: RandomState

    def _check_options(self) -> None:
        if not (
            self.cv is None or hasattr(self.cv, "split") or isinstance(self.cv, Iterable)
        ) or isinstance(self.cv, str):
            check_integer("cv", self.cv, 2, 100)
        check_choice("shuffle", self.shuffle, (True, False))
        if self.smooth != "auto":
            check_number("smooth", self.smooth, 0)

    def _learn(self, data: TrainingData) -> Tensor:
        targets, weights = data.target_matrix(), data.weights
        fold, folds = self._folds(data)
        mean = (targets * weights[:, None]).sum(0) / weights.sum()
        has_missing = [
            bool(own[MISSING_SLOT]) for own in data.cells.slot_counts(range(self.n_features_in_))
        ]
        tables, cross_fitted, encodings = [], [], []
        for index in range(self.n_features_in_):
            slots, count = data.cells.slots(index)
            table, rows = cross_fitted_means(
                targets, weights, slots, count, fold, folds, data.units, self.smooth,
                data.target_count,
            )  # fmt: skip
            table[_UNSEEN_SLOT] = mean  # which the training rows of unlisted levels have filled
            tables.append(table)
            cross_fitted.append(rows.where(slots[:, None] != _UNSEEN_SLOT, mean))
            listed = torch.cat([table[FIRST_LEVEL:], table[MISSING_SLOT][None]])
            listed = listed if has_missing[index] else listed[:-1]
            encodings += list(like_input(listed.T.contiguous(), data.X))
        state = TargetEncoderState(
            tables=tables,
            suffixes=data.target_suffixes(),
            has_missing=has_missing,
            encodings=encodings,
            target_mean=like_input(mean, data.X) if len(mean) > 1 else float(mean),
            target_classes=data.target.classes if data.target else None,
        )
        self._store(state)
        return torch.cat(cross_fitted, dim=1)

    def _folds(self, data: TrainingData) -> tuple[Tensor, int]:
        """The fold (N,) of each row, and how many folds there are."""
        assert data.target is not None
        rows, device = np.arange(len(data.weights)), data.weights.device
        if hasattr(self.cv, "split") or isinstance(self.cv, Iterable):
            splits = self.cv
            if hasattr(splits, "split"):
                splits = splits.split(
                    rows[:, None], data.target.values, data.groups and data.groups.codes
                )
            tests = [np.asarray(test) for _, test in splits]
            if len(tests) < 2 or not np.array_equal(np.sort(np.concatenate(tests)), rows):
                raise InputError(
                    "cv must test each row that has a weight once, in two or more splits."
                )
            fold = np.repeat(np.arange(len(tests)), list(map(len, tests)))
            return to_tensor(fold[np.argsort(np.concatenate(tests))], device), len(tests)
        count = self.cv or USUAL_FOLDS
        if self.shuffle or data.groups:
            return data.fold_ids(resolve_seed(self.random_state), count), count
        firsts = rows if data.originals is None else data.originals
        return to_tensor(firsts * count // len(rows), device), count

    def _encode(self, cells: DeviceTable) -> Tensor:
        device, tables = cells.values.device, enumerate(self.state_.tables)
        return torch.cat([table.to(device)[cells.slots(index)[0]] for index, table in tables], 1)

    def _output_names(self, names: list[str]) -> list[str]:
        return [name + suffix for name in names for suffix in self.state_.suffixes]


def cross_fitted_means(
    values: Tensor, weights: Tensor, slots: Tensor, count: int, fold: Tensor, folds: int,
    units: np.ndarray | None, prior: Any = "auto", targets: int = 1,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The mean (count, K) of ``values`` (N, K) in each slot, drawn towards the overall mean.

    Also returns each row's mean (N, K) from the other folds. ``prior`` is the weight of the overall
    mean, and the rows of one of ``units`` count as one in estimating it. Each of several
    ``targets`` gets an estimate of its own.
    """
    weights = weights[:, None]
    mean = (values * weights).sum(0) / weights.sum()
    rows = torch.cat([(values - mean) * weights, weights], dim=1)
    sums = rows.new_zeros(count, folds, rows.shape[1])
    ops.add_rows(sums.flatten(0, 1), slots * folds + fold, rows)
    totals = sums.sum(1)
    if prior == "auto":
        prior = _prior_weight(_independent(rows, slots, count, units), totals, targets)
    others = (totals[:, None] - sums)[slots, fold]
    return mean + _shrunk(totals, prior), mean + _shrunk(others, prior)


def _shrunk(sums: Tensor, prior: Tensor | float) -> Tensor:
    return (sums[:, :-1] / (sums[:, -1:] + prior)).where(sums[:, -1:] > 0, 0)


def _independent(rows: Tensor, slots: Tensor, count: int, units: np.ndarray | None) -> Tensor:
    """``rows``, with those of one level summed where they are copies or of one group."""
    if units is None:
        return rows
    cells, cell = torch.unique(to_tensor(units, slots.device) * count + slots, return_inverse=True)
    sums = rows.new_zeros(len(cells), rows.shape[1])
    ops.add_rows(sums, cell, rows)
    return sums


def _prior_weight(rows: Tensor, levels: Tensor, targets: int) -> Tensor:
    """Estimate the weight of the overall mean, as the variance within levels over that between.

    ``rows`` and ``levels`` are sums (·, K + 1) of the weighted, centred target and of the weights.
    The variance between levels is the covariance of two different rows of one level.
    """
    pairs = levels.square().sum(0) - rows.square().sum(0)
    between = pairs[:-1].view(targets, -1).sum(1) / pairs[-1]
    weights = rows[:, -1]
    squares = (rows[:, :-1].square() / weights[:, None]).where(weights[:, None] > 0, 0).sum(0)
    variance = squares.view(targets, -1).sum(1) / weights.sum()
    repeats = pairs[-1] > 1e-9 * weights.square().sum()
    ratio = (variance / between - 1).where(repeats & (between > 0), _MAX_PRIOR_ROWS)
    return ratio.clamp(_MIN_PRIOR_ROWS, _MAX_PRIOR_ROWS) * weights.sum() / (weights > 0).sum()

"""The rows and columns that features are searched on, and a quick booster's errors there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import FIRST_LEVEL
from torchml.core.random import draw, shuffled
from torchml.core.tensors import to_numpy, to_tensor, weighted_quantile
from torchml.losses import Loss, default_loss
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.generation.features import Key, finite, main_directions
from torchml.preprocess.generation.residuals import SCREENING_FOLDS, Residuals
from torchml.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor

_MOST_ROWS = 16_000  # enough to find a feature that takes a hundredth off the loss
_LEAST_FOLD_ROWS = 20
_MOST_LEVELS_OF_NUMBER = 31  # the days of a month
_MOST_CLASSES, _MOST_OUTPUTS = 8, 2  # each class costs a tree a round, and each output two sums
_TARGET_TAIL = 0.1  # see ``_without_outliers``
_QUICK_BOOSTER = {"n_estimators": 80, "learning_rate": 0.2, "max_depth": 5, "max_bins": 64}
_QUICK_BOOSTER |= {"min_samples_leaf": 10, "n_iter_no_change": 8}

_INTERVALS, _ROWS_FOR_EDGES = 32, 256
NUMBER_BINS = _INTERVALS + 1  # with one for missing values
MOST_KEY_BINS = 2039  # a prime, so that the groups beyond it wrap around evenly


@dataclass(frozen=True)
class Sample:
    """Training rows in the order of their folds. The last fold takes no part in any choice."""

    numbers: Tensor  # (D, N) float32, with NaN for what is not finite
    keys: list[Key]
    slots: Tensor  # (keys, N)
    target: Tensor  # (N,) numbers, or classes counted from 0
    class_count: int
    weights: Tensor  # (N,)
    fold: Tensor  # (N,)
    screening: int  # the rows before the last fold
    units: Tensor  # (N,) a number that the rows of a group share, or copies

    @classmethod
    def of(cls, numbers: Tensor, data: TrainingData, seed: int) -> Self | None:
        """A sample of ``data``, or None if its folds are too small or lack a varied target."""
        assert data.target is not None
        device = numbers.device
        rows = shuffled(draw(seed, 1), len(numbers), device)[:_MOST_ROWS]
        fold, order = data.fold_ids(draw(seed, 2), SCREENING_FOLDS + 1)[rows].sort(stable=True)
        sizes = fold.bincount(minlength=SCREENING_FOLDS + 1).tolist()
        if min(sizes) < _LEAST_FOLD_ROWS:
            return None
        rows = rows[order]
        numbers, cells, weights = (
            finite(numbers[rows]),
            data.cells[to_numpy(rows)],
            data.weights[rows],
        )
        target, class_count = to_tensor(data.target.values, device)[rows], 0
        if data.target.class_count:
            target, class_count = _common_classes(target.long(), fold, data.target.class_count)
        else:
            target = _without_outliers(target, weights)
        if target.min() == target.max():
            return None
        keys = [Key(index, cells.slots(index)[1]) for index in cells.categories]
        keys += _numeric_keys(numbers)
        slots = [key.slots(numbers, cells) for key in keys]
        return cls(
            finite(numbers.T.float().contiguous()),
            keys,
            torch.stack(slots) if keys else fold.new_zeros(0, len(rows)),
            target,
            class_count,
            weights / weights.mean(),
            fold,
            sum(sizes[:-1]),
            rows if data.units is None else to_tensor(data.units, device)[rows],
        )

    def binned(self, values: Tensor) -> Tensor:
        """The bins (H, ·) of ``values`` (H, ·). They are narrowest in the tails."""
        stride = max(1, self.screening // _ROWS_FOR_EDGES)
        ordered = ops.sort_columns(values[:, : self.screening : stride].T)
        levels = (1 - np.cos(np.pi * np.arange(1, _INTERVALS) / _INTERVALS)) / 2
        known = (~ordered.isnan()).sum(1, keepdim=True)
        edges = values.new_full((len(values), 256), torch.inf, dtype=torch.float64)
        at = (known * to_tensor(levels, values.device)).long()
        edges[:, : len(levels)] = ordered.gather(1, at).nan_to_num(torch.inf)
        return ops.bin_values(values.T.contiguous(), edges).T.contiguous()

    def residuals_of_constant(self) -> Residuals:
        """The residuals of a model that knows no column."""
        rows = slice(self.screening)
        raw = self._loss.baseline(self.target[rows], self.weights[rows])
        return self._residuals(raw[:, None].expand(-1, len(self.target)))

    def residuals_of_booster(
        self, numbers: list[int], categories: list[int], seed: int
    ) -> tuple[Residuals, Tensor]:
        """A booster's out-of-fold residuals, and the importance of the columns that it gets."""
        features = torch.cat([self.numbers[numbers], self.slots[categories].float()]).T
        kind = GradientBoostingClassifier if self.class_count else GradientBoostingRegressor
        booster = kind(
            **_QUICK_BOOSTER,  # type: ignore[arg-type]
            categorical_features=list(range(len(numbers), features.shape[1])) or "from_dtype",
            random_state=seed,
            device=features.device,
        )
        raw = self.target.new_zeros(self._loss.outputs, len(self.target))
        importance = self.target.new_zeros(features.shape[1])
        is_last = self.fold == SCREENING_FOLDS
        # Each row gets one booster's prediction, so that the errors of all folds are alike.
        turn = torch.arange(len(is_last), device=raw.device) % SCREENING_FOLDS
        predictor = turn.where(is_last, self.fold)
        for fold in range(SCREENING_FOLDS):
            test = self.fold == fold
            train = ~(test | is_last)
            booster.fit(
                features[train],
                self.target[train],
                self.weights[train],
                X_val=features[test],
                y_val=self.target[test],
                sample_weight_val=self.weights[test],
            )
            predict = booster.decision_function if self.class_count else booster.predict
            rows = predictor == fold
            raw[:, rows] = predict(features[rows]).reshape(-1, len(raw)).T.double()
            importance += to_tensor(booster.feature_importances_, raw.device)
        return self._residuals(raw).calibrated(), importance

    @property
    def _loss(self) -> Loss:
        return default_loss(self.class_count)

    def _residuals(self, raw: Tensor) -> Residuals:
        gradient, hessian = self._loss.derivatives(raw, self.target)
        if len(raw) > _MOST_OUTPUTS:
            errors = (gradient * self.weights.sqrt())[:, : self.screening]
            directions = main_directions(errors.T, _MOST_OUTPUTS).T
            raw, gradient = directions @ raw, directions @ gradient
            hessian = directions.square() @ hessian
        curvature = hessian.mean(0) * self.weights
        return Residuals(
            raw, -gradient * self.weights, curvature, self.weights, self.fold, self.screening
        )


def _without_outliers(target: Tensor, weights: Tensor) -> Tensor:
    """``target``, cut one span beyond its bulk, or else a few rows would choose the features."""
    low, high = (weighted_quantile(target, weights, q) for q in (_TARGET_TAIL, 1 - _TARGET_TAIL))
    return target.clamp(2 * low - high, 2 * high - low) if low < high else target


def _common_classes(target: Tensor, fold: Tensor, count: int) -> tuple[Tensor, int]:
    """The classes numbered anew, and how many there are. The rare ones are pooled as the last."""
    folds = SCREENING_FOLDS + 1
    counts = to_numpy((target * folds + fold).bincount(minlength=count * folds))
    least = counts.reshape(count, -1)[:, :SCREENING_FOLDS].min(1)
    common = np.argsort(-least, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(least))]
    numbers = np.full(count, max(len(common) - 1, 0))
    numbers[common] = np.arange(len(common))
    return to_tensor(numbers, target.device)[target].double(), len(common)


def _numeric_keys(numbers: Tensor) -> list[Key]:
    """A key for each of ``numbers`` (N, D) that has a few whole values."""
    is_whole = ((numbers == numbers.round()) | numbers.isnan()).all(0)
    keys = []
    for index in is_whole.nonzero()[:, 0].tolist():
        values = numbers[:, index]
        if 1 < len(levels := torch.unique(values[~values.isnan()])) <= _MOST_LEVELS_OF_NUMBER:
            keys.append(Key(index, FIRST_LEVEL + len(levels), levels))
    return keys

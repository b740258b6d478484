"""Tuning the probability from which the positive one of two classes is predicted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.decisions import THRESHOLDS, WINDOW
from torchml.auto.link import Link
from torchml.core.devices import CPU
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics.formulas.confusion import class_sums
from torchml.metrics.scoring import Metric
from torchml.metrics.user_function import UserFunction

# A user's function is called once for each threshold, fold and candidate.
_USER_GRID = np.r_[0, THRESHOLDS[1::5]]
_USER_CANDIDATE_GRID = 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9


def needs_threshold(metric: Metric, classes: int) -> bool:
    """Whether ``metric`` trades misses against false alarms, at a rate other than accuracy's.

    One that ignores either, as recall and precision do, would be won by an absurd threshold.
    """
    is_accuracy = metric.name.startswith("accuracy") or metric.name.endswith("_micro")
    if classes != 2 or metric.reads != "class" or is_accuracy:
        return False
    truth = to_tensor([0.0, 0, 1, 1], CPU)
    guesses = to_tensor(np.eye(2)[[[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1]]], CPU)
    right, *wrong = metric(truth, guesses, torch.ones_like(truth)).tolist()
    return right > max(wrong)


def candidate_metric(experiment: Experiment) -> Metric:
    """The metric by which candidates and their blends are compared on a fold."""
    thresholds = ThresholdTuner.of(experiment)
    return thresholds.for_candidates() if thresholds else experiment.fold_scorers[0]


@dataclass(frozen=True)
class ThresholdTuner:
    """Scores every threshold of a grid by ``metric``, and chooses among them."""

    metric: Metric
    positive: int

    @classmethod
    def of(cls, experiment: Experiment) -> Self | None:
        """The tuner for the deciding metric, if that needs a threshold."""
        metric = experiment.metrics[0]
        is_needed = needs_threshold(metric, experiment.class_count)
        return cls(metric, experiment.task.link.positive) if is_needed else None

    def for_candidates(self) -> Metric:
        """The metric at each fold's best threshold. That flatters, so it is never reported."""
        grid, window = (
            (np.array(_USER_CANDIDATE_GRID), 1) if self._is_user_function else (THRESHOLDS, WINDOW)
        )

        def formula(truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
            return (
                self._scores(grid, truth, output, weights).unfold(-1, window, 1).mean(-1).amax(-1)
            )

        return Metric(self.metric.name, self.metric.scorer, 1, formula, "probabilities")

    def choose(
        self, truth: Tensor, output: Tensor, weights: Tensor, fold_sets: np.ndarray
    ) -> np.ndarray:
        """The best threshold for ``output`` (F, N, 2) on each of ``fold_sets`` (C, F)."""
        grid = _USER_GRID if self._is_user_function else THRESHOLDS
        scores = to_numpy(self._scores(grid, truth, output, weights))
        order = np.abs(grid - 0.5).argsort(kind="stable")  # a tie goes to the nearest to a half
        totals = np.stack([scores[folds].sum(0) for folds in fold_sets])
        return grid[order[np.nan_to_num(totals[:, order], nan=-np.inf).argmax(1)]]

    @property
    def _is_user_function(self) -> bool:
        return isinstance(self.metric.formula, UserFunction)

    def _scores(self, grid: np.ndarray, truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
        """The signed score (..., T) at each threshold."""
        device = output.device
        passed = torch.searchsorted(
            to_tensor(grid, device), output[..., self.positive].contiguous(), right=True
        )
        if self._is_user_function:
            changes = np.bincount(to_numpy(passed).ravel(), minlength=len(grid)) > 0
            scores: list[Tensor] = []
            for index, threshold in enumerate(grid.tolist()):
                if changes[index] or not index:
                    link = Link(positive=self.positive, threshold=threshold)
                    score = self.metric(truth, link.decide(output), weights)
                scores.append(score)
            return torch.stack(scores, -1)
        # Our metrics see only the confusion matrix, so four weighted rows stand for all.
        sums = class_sums(2 * passed + truth, weights, 2 * len(grid) + 2)
        below = sums.unflatten(-1, (-1, 2)).cumsum(-2)
        cells = torch.cat([below, below[..., -1:, :] - below], -1)[..., :-1, :]
        guesses = np.eye(2)[np.repeat([1 - self.positive, self.positive], 2)]
        return self.metric(to_tensor([0.0, 1, 0, 1], device), to_tensor(guesses, device), cells)
